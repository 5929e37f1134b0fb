/* Tests unwinding real programs as Debian ships them, and language runtimes. */
#include "tests/support/binaries.h"
#include "tests/support/profile.h"

#define SOURCES "$S/../stacks_in"

static const char *stacks_of(const char *command)
{
	return folded(record("--buffer-size 32M -- %s", command), "");
}

static void check_complete(const char *profile, double least)
{
	assert_true(weight_of(profile, "") > 100);
	/* With an interpreter's frames folded away, a complete stack may start with a frame of its language. */
	assert_share(profile, "", "^[^;]+;([^[]|\\[unknown function\\]|\\[garbage collection\\])", least);
}

TEST(sqlite3_has_complete_stacks)
{
	require_program("sqlite3");
	check_complete(stacks_of("sqlite3 :memory: '.read tests/workloads/queries.sql'"), 0.995);
}

TEST(python_has_complete_stacks_from_exec_to_exit)
{
	require_program("/usr/bin/python3");
	check_complete(stacks_of("sh -c 'for i in $(seq 12); do /usr/bin/python3 -c \"import decimal, json, re; "
	                         "json.dumps([str(decimal.Decimal(i).sqrt()) for i in range(3000)])\"; done'"),
	               0.995);
}

TEST(clang_has_complete_stacks)
{
	require_program("/usr/bin/clang++");
	check_complete(stacks_of("/usr/bin/clang++ -fsyntax-only tests/workloads/templates.cpp"), 0.995);
}

#define GOROUTINE "^[^;]+;runtime.goexit;([^;]+;)?main.work;"

TEST(go_stacks_lead_from_the_system_stack_back_to_the_goroutine)
{
	require_program("go");
	const char *directory = build_in("go", "go build -ldflags=-w -o program " SOURCES "/runtime.go");
	const char *profile = stacks_of(text_of("%s/program", directory));
	check_complete(profile, 0.98);
	assert_share(profile, "main.descend;main.spin", GOROUTINE "main.descend;", 0.98);
	assert_share(profile, "runtime.\\(\\*mheap\\).alloc.func1",
	             "^[^;]+;runtime.goexit;.*;runtime.\\(\\*mheap\\).alloc;runtime.systemstack;", 0.9);
	assert_share(profile, "time.now;", GOROUTINE "main.readClock;", 0.95);
	assert_share(profile, ";spin_in_c", GOROUTINE ".*runtime.cgocall;runtime.asmcgocall;", 0.98);
	assert_share(profile, "main.goCallback", GOROUTINE ".*runtime.cgocall;.*runtime.cgocallback;", 0.98);
}

TEST(node_stacks_pass_from_javascript_to_native_code_and_back)
{
	require_program("node");
	const char *profile = stacks_of("node tests/workloads/stacks_in/callback.js");
	check_complete(profile, 0.95);
	assert_share(profile, ";inner[; ]", "^[^;]+;.*;outer;parse;inner[; ]", 0.95);
}

TEST(java_stacks_pass_from_java_to_native_code_and_back)
{
	require_program("javac");
	const char *directory = build_in("java", "javac -J-XX:TieredStopAtLevel=1 -d . " SOURCES "/Callback.java");
	for (const char *sign = "+-"; *sign; sign++) {
		const char *profile =
			stacks_of(text_of("java -XX:%cPreserveFramePointer -cp %s Callback", *sign, directory));
		check_complete(profile, 0.95);
		assert_share(profile, "Callback.spin",
		             "^main;([^[]*;)?Callback.main;.*;java.lang.Class.forName0;Java_java_lang_Class_forName0;"
		             "(.*;)?Callback.Slow.<clinit>;Callback.spin",
		             0.95);
	}
}

TEST(a_32_bit_program_gets_only_leaf_frames_and_a_notice)
{
	require_root();
	if (run("uname -m | grep -x x86_64").status)
		skip();
	const char *directory =
		build_in("narrow", "cc -m32 -O1 -static -nostdlib -fno-pic -o narrow " SOURCES "/narrow.c");
	/* Skip the test if this kernel cannot run 32-bit programs. */
	if (run("%s/narrow", directory).status)
		skip();
	const char *path = scratch_path("narrow.data");
	assert_contains(run_ok("spperf record -o %s -- %s/narrow", path, directory).err, "narrow is a 32-bit program");
	assert_share(folded(path, ""), "", "^narrow;\\[truncated\\];count[; ]", 0.8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sqlite3_has_complete_stacks),
		cmocka_unit_test(python_has_complete_stacks_from_exec_to_exit),
		cmocka_unit_test(clang_has_complete_stacks),
		cmocka_unit_test(go_stacks_lead_from_the_system_stack_back_to_the_goroutine),
		cmocka_unit_test(node_stacks_pass_from_javascript_to_native_code_and_back),
		cmocka_unit_test(java_stacks_pass_from_java_to_native_code_and_back),
		cmocka_unit_test(a_32_bit_program_gets_only_leaf_frames_and_a_notice),
	};
	return RUN_TESTS(tests);
}
