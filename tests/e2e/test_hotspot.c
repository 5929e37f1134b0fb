/*
 * Tests Java stacks on a real JVM. $SPPERF_TEST_JAVA names the `java` program, and `javac` and `jstack` are taken from
 * beside it. The patterns allow for frames of libjvm.so, which readers may or may not fold away.
 */
#include <signal.h>
#include <stdio.h>

#include "tests/support/thread_events.h"

#define SOURCES "tests/workloads/hotspot"
#define SHOP "com\\.example\\.Shop\\."
#define LAMBDA "com\\.example\\.Shop\\$\\$Lambda\\.run;"
#define MAIN_THREAD "the main thread after its renaming"
#define MONITOR "\\[waiting for a monitor]"
#define COLLECTION "\\[paused for garbage collection]"
#define SHOP_OPTIONS                                                                                                   \
	"-Xbatch -Xmx64m -XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,*Shop::price' "                       \
	"'-XX:CompileCommand=dontinline,*::hop*' '-XX:CompileCommand=exclude,*Shop::hopB' "                            \
	"'-XX:CompileCommand=exclude,*Shop::interpreted'"

/* The path of a program of the JDK. */
static const char *jdk_program(const char *name)
{
	const char *java = getenv("SPPERF_TEST_JAVA") ?: "java", *slash = strrchr(java, '/');
	const char *path = text_of("%.*s%s", slash ? (int)(slash + 1 - java) : 0, java, name);
	require_program(path);
	return path;
}

static const char *java_command(void)
{
	static const char *command;
	require_root();
	if (!command) {
		const char *classes = scratch_path("classes");
		run_ok("%s -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 11 -d %s " SOURCES "/*.java",
		       jdk_program("javac"), classes);
		command = text_of("%s -cp %s", jdk_program("java"), classes);
	}
	return command;
}

/* One recording of Shop.java, which was made by attaching to it. */
struct shop {
	const char *path;
	const char *samples;
	const char *waits;
	const char *thread_dump;
};

static const struct shop *shop(void)
{
	static struct shop shop;
	if (shop.waits)
		return &shop;
	const char *signal_path = scratch_path("begin");
	struct child java = start("%s " SHOP_OPTIONS " com.example.Shop %s 600000", java_command(), signal_path);
	await_output(&java, "ready");
	shop.path = fresh_recording_path();
	struct child recorder = start_recording(shop.path, "--off-cpu -F 4000 -p %d", java.pid);
	write_whole_file(signal_path, "", 0);
	await_output(&java, "done");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	shop.thread_dump = run_ok("%s -J-XX:TieredStopAtLevel=1 %d", jdk_program("jstack"), java.pid).out;
	stop(&java, SIGTERM);
	shop.samples = folded(shop.path, "");
	shop.waits = folded(shop.path, "--profile off-cpu");
	return &shop;
}

/* The number of the line of Shop.java that ends in this comment. */
static int line_of(const char *comment)
{
	return (int)strtol(run_ok("grep -n '// %s$' " SOURCES "/Shop.java", comment).out, NULL, 10);
}

/* The other threads run while System.gc() frees their code. */
TEST(stacks_are_complete_and_named_without_any_flag)
{
	const char *stacks = folded(shop()->path, "--thread '" MAIN_THREAD "'");
	assert_share(stacks, "", "^[^;]+;[^[]", 0.98);
	assert_true(percent_of(stacks, "\\[unknown function]|\\[jit") < 2);
	assert_share(shop()->waits, "^(" MAIN_THREAD "|auditor|a customer)", "^[^;]+;[^[]", 0.98);
}

TEST(compiled_and_inlined_methods_have_their_callers_and_lines)
{
	assert_share(shop()->samples, SHOP "repeat;" LAMBDA SHOP "lambda.*" SHOP "checkout;.*price",
	             SHOP "main;" SHOP "compute;" SHOP "repeat;" LAMBDA SHOP "lambda[^;]*;" SHOP "checkout;" SHOP
	                  "addTax;" SHOP "price",
	             0.98);
	const char *lines = run_ok("spperf report --by line -n 0 %s", shop()->path).out;
	assert_contains(lines, text_of("Shop.java:%d com.example.Shop.checkout", line_of("calls addTax")));
	assert_contains(lines, text_of("Shop.java:%d com.example.Shop.addTax", line_of("calls price")));
	assert_contains(lines, text_of("Shop.java:%d com.example.Shop.interpreted", line_of("interpreted loop")));
}

TEST(no_caller_is_skipped_while_frames_are_built_or_removed)
{
	static const char *const CALLERS[] = { "relay", "hopA", "hopB", "hopC" };
	const char *path = SHOP "compute;" SHOP "repeat;" LAMBDA SHOP "relay";
	for (size_t i = 1; i < sizeof(CALLERS) / sizeof(*CALLERS); i++) {
		path = text_of("%s;" SHOP "%s", path, CALLERS[i]);
		assert_share(shop()->samples, text_of(SHOP "%s", CALLERS[i]), path, 0.98);
	}
	assert_share(shop()->samples, "Lambda\\.hopD", text_of("%s;[^;]*Lambda\\.hopD", path), 0.98);
	assert_share(shop()->samples, "\\[vtable or itable stub]", text_of("%s;\\[vtable", path), 0.5);
}

TEST(stacks_lead_through_stubs_method_handles_and_native_code)
{
	assert_share(shop()->samples, "\\[stub: (arrayof_)?jlong_disjoint_arraycopy]",
	             SHOP "repeat;" LAMBDA SHOP "copy;\\[stub", 0.9);
	assert_share(shop()->samples, "invokeExact_MT;.*price",
	             SHOP "compute;.*;java\\.lang\\.invoke\\.LambdaForm\\$MH\\.invokeExact_MT;.*" SHOP "addTax;", 0.98);
	assert_share(shop()->samples, "Initialized.*price",
	             SHOP "compute;.*;java\\.lang\\.Class\\.forName0;Java_java_lang_Class_forName0;(.*;)?"
	                  "com\\.example\\.Shop\\$Initialized\\.<clinit>;" SHOP "repeat;",
	             0.98);
}

TEST(a_virtual_thread_is_shown_on_its_carrier)
{
	const char *version = run_ok("%s -version 2>&1 | sed -n 's/.* version \"//p'", jdk_program("java")).out;
	if (strtol(version, NULL, 10) < 21)
		assert_lacks(shop()->samples, "onVirtualThread");
	else
		assert_share(shop()->samples, "onVirtualThread",
		             "^ForkJoinPool-1-worker-.*;jdk.internal.vm.Continuation.run;", 0.95);
}

TEST(a_blocked_thread_has_the_frames_that_jstack_shows)
{
	const char *lines =
		run_ok("spperf report --by line -n 0 --profile off-cpu --thread auditor %s", shop()->path).out;
	const char *at = strstr(shop()->thread_dump, "\"auditor\""), *pattern = MONITOR;
	assert_non_null(at);
	size_t count = 0;
	for (const char *end = strstr(at, "\n\n"); (at = strstr(at + 1, "\tat ")) && at < end;) {
		char method[200], location[200];
		assert_int_equal(sscanf(at, "\tat %199[^(](%199[^)])", method, location), 2);
		if (strstr(method, "$$Lambda"))
			continue;
		/* jstack puts the module before the file, and leaves out the frames that the JDK marks as hidden. */
		assert_contains(lines,
		                text_of("%s %s", strchr(location, '/') ? strchr(location, '/') + 1 : location, method));
		for (char *dollar; (dollar = strchr(method, '$'));)
			*dollar = '.';
		pattern = text_of("%s;(.*;)?%s", method, pattern);
		count++;
	}
	assert_true(count >= 3);
	assert_share(shop()->waits, "^auditor;.*" MONITOR, pattern, 1);
}

TEST(waits_for_monitors_and_collections_are_named_and_no_others)
{
	const char *waits = shop()->waits;
	assert_share(waits, "^a customer with a long name é世;.*lookUpStock", SHOP "lookUpStock;" MONITOR, 0.5);
	assert_share(waits, "^a customer.*Inventory\\.count", "Inventory\\.count;" MONITOR, 0.5);
	assert_share(waits, MONITOR, "(lookUpStock|Inventory\\.count);" MONITOR, 0.9);
	assert_share(waits, COLLECTION, "^(" MAIN_THREAD ";.*;java\\.lang\\.Runtime\\.gc|browser;.*);" COLLECTION, 0.5);
	assert_true(weight_of(waits, "java\\.lang\\.Runtime\\.gc;" COLLECTION) > 0);
	assert_true(weight_of(waits, "^browser;.*" COLLECTION) > 0);
	assert_true(weight_of(waits, SHOP "awaitDelivery;java\\.lang\\.Object\\.wait") > 0);
	assert_true(weight_of(waits, SHOP "awaitDelivery;.*Unsafe\\.park") > 0);
	assert_true(weight_of(waits, "(awaitDelivery|Shop\\.pause);.*" MONITOR) == 0);
	assert_true(weight_of(waits, "awaitDelivery;.*\\[paused") < weight_of(waits, "awaitDelivery") / 2);
}

TEST(a_wait_for_a_monitor_has_the_class_of_its_object)
{
	size_t named_count = 0;
	ARRAY(struct named_event) events = read_named_events(shop()->path);
	FOR_EACH(wait, events) {
		if (wait->event.kind != EVENT_WAIT || !*wait->text || !strstr(wait->stack, "lookUpStock"))
			continue;
		assert_string_equal(wait->text, "com.example.Shop$Inventory");
		named_count++;
	}
	assert_true(named_count > 0);
}

TEST(unloaded_classes_never_lend_their_names_to_others_in_a_container)
{
	const char *path =
		record("--off-cpu -F 4000 -- unshare --pid --fork --mount-proc %s -Xmx16m -Xbatch -XX:+UseSerialGC "
	               "-XX:+PerfDisableSharedMem -XX:ReservedCodeCacheSize=3m com.example.Churn 600",
	               java_command());
	const char *stacks = folded(path, "--profile wall");
	assert_true(weight_of(stacks, "^main;.*com\\.example\\.Churn\\.lane0;com\\.example\\.Churn\\$Guest0\\.run") >
	            0);
	for (int lane = 0; lane < 3; lane++) {
		assert_true(weight_of(stacks, text_of("lane%d;.*Guest[^%d]", lane, lane)) == 0);
		assert_true(weight_of(stacks, text_of("Guest%d.*Guest[^%d]", lane, lane)) == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_are_complete_and_named_without_any_flag),
		cmocka_unit_test(compiled_and_inlined_methods_have_their_callers_and_lines),
		cmocka_unit_test(no_caller_is_skipped_while_frames_are_built_or_removed),
		cmocka_unit_test(stacks_lead_through_stubs_method_handles_and_native_code),
		cmocka_unit_test(a_virtual_thread_is_shown_on_its_carrier),
		cmocka_unit_test(a_blocked_thread_has_the_frames_that_jstack_shows),
		cmocka_unit_test(waits_for_monitors_and_collections_are_named_and_no_others),
		cmocka_unit_test(a_wait_for_a_monitor_has_the_class_of_its_object),
		cmocka_unit_test(unloaded_classes_never_lend_their_names_to_others_in_a_container),
	};
	return RUN_TESTS(tests);
}
