/* Records real libraries that have hand-written assembly, and real JIT compilers that keep no frame pointer. */
#include "tests/support/binaries.h"
#include "tests/support/profile.h"

#if defined(__x86_64__)

static void expect_complete_stacks_in(const char *library)
{
	require_root();
	const char *command = text_of("%s %s", built_path("workloads/assembly/libraries"), library);
	if (run("%s 0", command).status == 77)
		cannot_run(text_of("%s is not installed", library));
	const char *stacks = folded(record("-- %s 0.4", command), "");
	assert_share(stacks, "use_library|truncated", "^libraries;_start;.*;main;use_library", 0.99);
}

TEST(openssl_has_complete_stacks)
{
	expect_complete_stacks_in("openssl");
}

TEST(openblas_has_complete_stacks)
{
	expect_complete_stacks_in("openblas");
}

TEST(libsodium_has_complete_stacks)
{
	expect_complete_stacks_in("sodium");
}

TEST(jit_code_that_is_rewritten_has_the_callers_of_each_version)
{
	require_root();
	const char *stacks = folded(record("-- %s rewritten", built_path("workloads/assembly/frames")), "");
	assert_share(stacks, "\\[jit", "^frames;_start;.*;main;(first|second)_phase;(run_phase;)?call_function;\\[jit",
	             0.99);
	assert_between(weight_of(stacks, "first_phase") / weight_of(stacks, "second_phase"), 0.7, 1.4);
}

TEST(the_traces_of_luajit_have_complete_stacks)
{
	require_root();
	require_program("luajit");
	const char *script =
		"local sum = 0; while os.clock() < 0.4 do for i = 1, 1e6 do sum = sum + math.sin(i) end end; "
		"os.execute([[sleep 0.2]])";
	const char *stacks = folded(record("-- luajit -e '%s'", script), "");
	assert_share(stacks, "\\[jit", "^luajit;[^[]*;lua_pcall;\\[jit", 0.99);
}

TEST(a_pattern_that_pcre2_has_compiled_has_complete_stacks)
{
	require_root();
	const char *directory = build_in("grep", "seq 1000000000 1000200000 > numbers");
	const char *stacks = folded(record("-- grep -cP '(\\d+)(\\d+)(\\d*)\\2\\1\\3' %s/numbers", directory), "");
	assert_share(stacks, "\\[jit", "^grep;[^[]*;pcre2_match_8;[^[]*\\[jit", 0.95);
}

TEST(hotspot_has_every_caller_without_frame_pointers)
{
	require_root();
	require_program("javac");
	const char *directory = build_in("java", "javac -J-XX:TieredStopAtLevel=1 -d . $S/../assembly/Chain.java");
	const char *stacks = folded(record("-- java -XX:-Inline -Xbatch -cp %s Chain", directory), "");
	assert_share(stacks, "Chain\\.inner", "^main;([^[]*;)?Chain\\.main;Chain\\.outer;Chain\\.middle;Chain\\.inner",
	             0.95);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(openssl_has_complete_stacks),
		cmocka_unit_test(openblas_has_complete_stacks),
		cmocka_unit_test(libsodium_has_complete_stacks),
		cmocka_unit_test(jit_code_that_is_rewritten_has_the_callers_of_each_version),
		cmocka_unit_test(the_traces_of_luajit_have_complete_stacks),
		cmocka_unit_test(a_pattern_that_pcre2_has_compiled_has_complete_stacks),
		cmocka_unit_test(hotspot_has_every_caller_without_frame_pointers),
	};
	return RUN_TESTS(tests);
}

#else

int main(void)
{
	return 0;
}

#endif
