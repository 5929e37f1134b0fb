/*
 * Tests symbolizing JIT code with perf maps. Each runtime gets a private /tmp, so that its perf map is removed when it
 * exits.
 */
#include "tests/support/binaries.h"
#include "tests/support/profile.h"

/*
 * Copies the files of `directory` to a private /tmp, records `command` there, and returns the folded stacks.
 * `namespaces` holds further options for unshare.
 */
static const char *stacks_of(const char *directory, const char *namespaces, const char *command)
{
	require_root();
	run_ok("cd %s && spperf record -o data -- unshare -m %s sh -c "
	       "'mount -t tmpfs none /tmp && cp * /tmp && cd /tmp && exec %s'",
	       directory, namespaces, command);
	return folded(text_of("%s/data", directory), "");
}

TEST(jit_code_in_a_container_is_symbolized_despite_reused_addresses_and_late_map_lines)
{
	const char *stacks =
		stacks_of(build_in("reuse", "cp %s p", built_path("workloads/jit_reuse")), "--pid --fork", "./p");
	double whole = weight_of(stacks, ";run_code;");
	assert_between(weight_of(stacks, "^p;_start;.*;main;run_code;first_code") / whole, 0.18, 0.32);
	assert_between(weight_of(stacks, "^p;_start;.*;main;run_code;second_code") / whole, 0.43, 0.57);
	assert_between(weight_of(stacks, "^p;_start;.*;main;run_code;late_code") / whole, 0.18, 0.32);
}

TEST(code_in_a_memfd_is_jit_code_too)
{
	const char *stacks =
		stacks_of(build_in("memfd", "cp %s p", built_path("workloads/jit_reuse")), "", "./p memfd");
	assert_share(stacks, ";run_code;", "^p;_start;.*;main;run_code;(first|second|late)_code", 0.9);
}

TEST(node_stacks_lead_from_native_code_into_javascript)
{
	require_program("node");
	const char *stacks = stacks_of(build_in("node", "cp $S/jit.js ."), "", "node --perf-basic-prof jit.js");
	assert_share(stacks, "hotLoop", "^[^;]+;_start;.*;node::Start;.*;[A-Za-z]+:[*~^+]hotLoop ", 0.95);
}

TEST(jvm_code_is_named_in_a_container_that_has_a_perf_map_too)
{
	require_program("javac");
	const char *stacks =
		stacks_of(build_in("java", "javac -J-XX:TieredStopAtLevel=1 -d . $S/Jit.java"), "",
	                  "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Jit");
	assert_share(stacks, "Jit\\.", "^main;([^[]*;)?Jit\\.main[; ]", 0.95);
}

TEST(mono_code_is_symbolized)
{
	require_program("mcs");
	const char *stacks = stacks_of(build_in("mono", "mcs -out:Jit.exe $S/Jit.cs"), "", "mono --jitmap Jit.exe");
	assert_share(stacks, "HotLoop", ";_start;.*;mono_main;.*;Jit:HotLoop", 0.95);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jit_code_in_a_container_is_symbolized_despite_reused_addresses_and_late_map_lines),
		cmocka_unit_test(code_in_a_memfd_is_jit_code_too),
		cmocka_unit_test(node_stacks_lead_from_native_code_into_javascript),
		cmocka_unit_test(jvm_code_is_named_in_a_container_that_has_a_perf_map_too),
		cmocka_unit_test(mono_code_is_symbolized),
	};
	return RUN_TESTS(tests);
}
