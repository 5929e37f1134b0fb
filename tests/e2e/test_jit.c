/*
 * Tests symbolizing JIT code with perf maps. Each runtime gets a private /tmp, so that its perf map is removed when it
 * exits.
 */
#include <inttypes.h>

#include "binary/exports.h"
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

/* Makes a copy of Node, or of its library, claim to compress pointers. Only debuggers read that variable. */
static void claim_compressed_pointers(const char *path)
{
	AUTO(binary_free) struct binary *binary = open_binary(path);
	struct exports exports = exports_of(binary);
	uint64_t offset;
	assert_true(binary_file_offset(binary, exports_find(&exports, "v8dbg_TaggedSize"), &offset));
	run_ok("printf '\\4' | dd of=%s bs=1 seek=%" PRIu64 " conv=notrunc", path, offset);
}

TEST(an_unsupported_node_gets_a_notice_and_names_from_its_perf_map)
{
	require_root();
	require_program("node");
	const char *directory = build_in("node", "cp $S/jit.js $(command -v node) . && "
	                                         "for library in $(ldd node | grep -o '/.*libnode[^ ]*'); do "
	                                         "cp $library .; done && ln $(ls -S | head -n 1) v8");
	claim_compressed_pointers(text_of("%s/v8", directory));
	struct outcome outcome =
		run_ok("cd %s && spperf record -o data -- unshare -m sh -c 'mount -t tmpfs none /tmp && "
	               "LD_LIBRARY_PATH=/proc/self/cwd exec ./node --perf-basic-prof - <jit.js'",
	               directory);
	assert_contains(outcome.err, "V8 with pointer compression is not supported");
	assert_share(folded(text_of("%s/data", directory), ""), "hotLoop",
	             "^[^;]+;_start;.*;node::Start;.*;[A-Za-z]+:[*~^+]'?hotLoop ", 0.95);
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
		cmocka_unit_test(an_unsupported_node_gets_a_notice_and_names_from_its_perf_map),
		cmocka_unit_test(jvm_code_is_named_in_a_container_that_has_a_perf_map_too),
		cmocka_unit_test(mono_code_is_symbolized),
	};
	return RUN_TESTS(tests);
}
