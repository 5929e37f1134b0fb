/*
 * Tests naming JavaScript frames. SPPERF_TEST_NODE chooses the version of Node. The expected stacks follow from the
 * design of the workloads. The patterns allow native frames between any two functions.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/profile.h"

#define SOURCES "tests/workloads/node"
#define NODE_OPTIONS "--allow-natives-syntax --expose-gc"

/* What may follow a function's name, and any of V8's own frames after it. */
#define CALLS "[^;]*;((Builtins_|v8::|non-virtual|libnode|node[^;]*\\+0x)[^;]*;)*"
#define FAULTY "\\[truncated\\]|\\[unknown function\\]|\\[jit [0-9]+\\]"

static const char *node(void)
{
	const char *program = getenv("SPPERF_TEST_NODE") ?: "node";
	require_root();
	require_program(program);
	return program;
}

/* Attaches to tiers.js, and only then lets it run. All tests share the recording. */
static const char *tiers_recording(void)
{
	static const char *path;
	if (path)
		return path;
	const char *input = scratch_path("input"), *new_path = fresh_recording_path();
	assert_int_equal(mkfifo(input, 0600), 0);
	AUTO_CLOSE int input_fd = open(input, O_RDWR | O_CLOEXEC);
	struct child target = start("%s " NODE_OPTIONS " " SOURCES "/tiers.js <%s", node(), input);
	await_output(&target, "ready\n");
	struct child recorder = start_recording(new_path, "-F 1999 --off-cpu -p %d", target.pid);
	assert_int_equal(write(input_fd, "\n", 1), 1);
	await_output(&target, "done\n");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	stop(&target, SIGKILL);
	return path = new_path;
}

static const char *tiers_stacks(void)
{
	static const char *stacks;
	return stacks = stacks ?: folded(tiers_recording(), "");
}

static bool has_maglev(void)
{
	return strtol(run_ok("%s -p process.versions.node", node()).out, NULL, 10) >= 24;
}

/* The number of the line of tiers.js that has this mark. */
static long marked_line(const char *mark)
{
	return strtol(run_ok("grep -n '// line:%s$' " SOURCES "/tiers.js", mark).out, NULL, 10);
}

/* Checks that most of a function's time is on the line that is marked with its name. */
static void check_line(const char *function)
{
	static yajl_val lines;
	lines = lines ?: json_parse(run_ok("spperf report --by line --json -n 0 %s", tiers_recording()).out);
	const char *name = text_of("tiers.js:%ld %s", marked_line(function), function);
	yajl_val row = json_find(lines, "functions", "name", name);
	if (!row)
		fail_msg("no samples are in %s", name);
	assert_between(json_number_at(row, "total") / weight_of(tiers_stacks(), text_of(";%s[; ]", function)), 0.8,
	               1.1);
}

static void check_tier(const char *outer, const char *inlined)
{
	const char *callers = inlined ? text_of("%s" CALLS "%s", outer, inlined) : outer;
	assert_share(tiers_stacks(), text_of(";%s;.*spin", outer),
	             text_of(";main" CALLS "runTier" CALLS "repeat" CALLS "\\(anonymous\\)" CALLS "%s" CALLS
	                     "work" CALLS "spin",
	                     callers),
	             0.95);
	check_line(outer);
	if (inlined)
		check_line(inlined);
}

TEST(stacks_are_complete_and_named)
{
	assert_between(percent_of(tiers_stacks(), FAULTY), 0, 6);
}

TEST(interpreted_functions_have_names_and_lines)
{
	check_tier("interpreted", NULL);
}

TEST(baseline_functions_have_names_and_lines)
{
	check_tier("baseline", NULL);
}

TEST(optimized_and_inlined_functions_have_names_and_lines)
{
	check_tier("turbofan", "inlinedInTurbofan");
	if (has_maglev())
		check_tier("maglev", "inlinedInMaglev");
}

TEST(inferred_unicode_anonymous_and_builtin_functions_are_told_apart)
{
	assert_share(tiers_stacks(), ";names\\.inferred;.*spin",
	             text_of(";names\\.inferred" CALLS "größe𝒳" CALLS "map" CALLS "\\(anonymous\\):%ld" CALLS
	                     "parse" CALLS "\\(anonymous\\):%ld" CALLS "work",
	                     marked_line("outerArrow"), marked_line("innerArrow")),
	             0.95);
}

TEST(regular_expressions_and_webassembly_have_frames)
{
	assert_share(tiers_stacks(), ";matchText", ";matchText;.*\\[regular expression\\]", 0.5);
	assert_share(tiers_stacks(), ";callWebAssembly", ";callWebAssembly" CALLS "\\[WebAssembly\\]", 0.8);
}

TEST(only_a_collection_is_marked_as_one)
{
	assert_share(tiers_stacks(), ";collect[; ]", ";collect;.*\\[garbage collection\\]", 0.8);
	assert_true(weight_of(tiers_stacks(), ";spin[; ].*\\[garbage collection\\]") <
	            0.1 * weight_of(tiers_stacks(), ";spin[; ]"));
}

TEST(native_code_has_its_javascript_callers)
{
	assert_share(tiers_stacks(), ";hash[; ]", ";repeat" CALLS "hash" CALLS "pbkdf2Sync;.*PBKDF2", 0.8);
}

TEST(a_worker_thread_has_its_own_functions)
{
	assert_share(tiers_stacks(), ";inWorker",
	             ";Module\\._compile;.*repeat" CALLS "inWorker" CALLS "work" CALLS "spin", 0.9);
}

TEST(waits_have_javascript_frames)
{
	assert_share(folded(tiers_recording(), "--profile off-cpu"), ";sleep[; ]", ";sleep" CALLS "wait[; ]", 0.8);
}

/* Checks one folded stack of churn.js, and returns how many functions of a chain it names. */
static int check_chain(const char *stack)
{
	static const char *const links[] = { ";outer_", ";middle_", ";inner_" };
	long chain = -1;
	int count = 0;
	const char *previous = stack;
	for (size_t i = 0; i < COUNT_OF(links); i++) {
		const char *found = strstr(stack, links[i]);
		if (!found)
			continue;
		long number = strtol(found + strlen(links[i]), NULL, 10);
		if ((count++ && number != chain) || found < previous || strstr(found + 1, links[i]) ||
		    strstr(stack, number % 2 ? ";runEven" : ";runOdd"))
			fail_msg("this stack has a wrong name: %s", stack);
		chain = number;
		previous = found;
	}
	return count;
}

TEST(code_that_is_replaced_in_a_container_never_gets_a_wrong_name)
{
	const char *path =
		record("-F 4999 -- unshare --mount --pid --fork --mount-proc %s " NODE_OPTIONS
	               " --max-semi-space-size=1 --stress-compaction --stress-flush-code " SOURCES "/churn.js 800",
	               node());
	AUTO_FREE char *stacks = copy_string(folded(path, ""));
	int whole_chains = 0;
	for (char *rest = stacks, *stack; (stack = strsep(&rest, "\n"));)
		whole_chains += check_chain(stack) == 3;
	assert_true(whole_chains > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_are_complete_and_named),
		cmocka_unit_test(interpreted_functions_have_names_and_lines),
		cmocka_unit_test(baseline_functions_have_names_and_lines),
		cmocka_unit_test(optimized_and_inlined_functions_have_names_and_lines),
		cmocka_unit_test(inferred_unicode_anonymous_and_builtin_functions_are_told_apart),
		cmocka_unit_test(regular_expressions_and_webassembly_have_frames),
		cmocka_unit_test(only_a_collection_is_marked_as_one),
		cmocka_unit_test(native_code_has_its_javascript_callers),
		cmocka_unit_test(a_worker_thread_has_its_own_functions),
		cmocka_unit_test(waits_have_javascript_frames),
		cmocka_unit_test(code_that_is_replaced_in_a_container_never_gets_a_wrong_name),
	};
	return RUN_TESTS(tests);
}
