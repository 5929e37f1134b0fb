/* Checks the recorded stacks of one C program that is linked and stripped in many ways, and of C++, Rust and Go. */
#include <inttypes.h>
#include <signal.h>

#include "tests/support/binaries.h"
#include "tests/support/profile.h"

#define SOURCES "-O2 -fno-optimize-sibling-calls $S/chain.c $S/library.c"
#define FROM_ENTRY "^p;_start;([_a-z0-9]+;)*main;"

static const char *stacks_of(const char *directory)
{
	return folded(record("-- %s/p", directory), "");
}

static void assert_complete_call_paths(const char *stacks)
{
	assert_share(stacks, "", FROM_ENTRY "outer;middle;inner;burn", 0.25);
	assert_share(stacks, ";burn", FROM_ENTRY "(outer;middle;inner|library_work;library_hidden);burn", 1);
}

TEST(every_linker_gives_the_same_stacks)
{
	const char *const links[] = { "",
		                      "-no-pie",
		                      "-fuse-ld=gold",
		                      "-fuse-ld=lld",
		                      "-fuse-ld=lld -no-pie",
		                      "-static",
		                      "-static-pie",
		                      "-Wl,-z,noseparate-code,-z,max-page-size=0x200000" };
	build_in("links", "gcc -g -fPIE -c " SOURCES);
	for (size_t i = 0; i < COUNT_OF(links); i++)
		assert_complete_call_paths(stacks_of(build_in("links", "gcc %s chain.o library.o -o p", links[i])));
}

TEST(other_compilers_and_other_unwind_data_give_the_same_stacks)
{
	require_program("musl-gcc");
	const char *const compilers[] = { "clang", "gcc -fno-asynchronous-unwind-tables -fno-unwind-tables",
		                          "musl-gcc -static" };
	for (size_t i = 0; i < COUNT_OF(compilers); i++) {
		const char *stacks = stacks_of(build_in("compilers", "%s -g " SOURCES " -o p", compilers[i]));
		/* musl's own code has no unwind data, so the stack is not expected to reach _start. */
		if (strstr(compilers[i], "musl"))
			assert_share(stacks, ";burn", ";main;(outer;middle;inner|library_work;library_hidden);burn", 1);
		else
			assert_complete_call_paths(stacks);
	}
}

TEST(debug_data_may_be_compressed_split_or_in_a_separate_file)
{
	assert_complete_call_paths(stacks_of(build_in("split", "gcc -g -gz -gsplit-dwarf " SOURCES " -o p")));
	assert_complete_call_paths(
		stacks_of(build_in("link", "gcc -g " SOURCES " -o p && objcopy --only-keep-debug p p.debug && "
	                                   "objcopy -S --add-gnu-debuglink=p.debug p")));
}

TEST(a_stripped_program_has_one_frame_per_function_until_its_debug_file_is_given)
{
	const char *directory = build_in("stripped", "gcc -g -Wl,--build-id=0x0ddba11f " SOURCES " -o full && "
	                                             "strip full -o p && mkdir debug && mv full debug");
	const char *full = text_of("%s/debug/full", directory);
	const char *path = record("-- %s/p", directory), *option = text_of("--debug-dir %s/debug", directory);
	const char *outer = text_of(";p\\+0x%" PRIx64 ";p\\+0x%" PRIx64 " ", nm_symbol(full, "main").address,
	                            nm_symbol(full, "outer").address);
	assert_share(folded(path, ""), "", outer, 0.25);
	assert_contains(run_ok("spperf info %s", path).out, ".build-id/0d/dba11f.debug");

	assert_complete_call_paths(folded(path, option));
	assert_complete_call_paths(folded(record("%s -- %s/p", option, directory), ""));
}

TEST(plt_entries_and_the_vdso_have_names_and_callers)
{
	const char *stacks = stacks_of(build_in(
		"stubs", "gcc -O2 -shared -fPIC $S/library.c -o lib.so && gcc -O2 $S/stubs.c $PWD/lib.so -o p"));
	assert_share(stacks, "library_nothing@plt", FROM_ENTRY "call_library;library_nothing@plt", 1);
	assert_share(stacks, ";read_clock;", FROM_ENTRY "read_clock;clock_gettime;__(vdso|kernel)_clock_gettime", 0.5);
}

/* A name gets its parameters if a stray sample falls in one of its overloads. */
TEST(cpp_is_demangled)
{
	assert_share(
		stacks_of(build_in("cpp", "g++ -O2 -g -fno-optimize-sibling-calls $S/names.cpp -o p")), "",
		FROM_ENTRY
		"shop::pay(\\(int\\))?;shop::Basket<long, 3>::weigh;shop::\\(anonymous namespace\\)::Till::count;burn",
		0.5);
}

TEST(rust_is_demangled_in_both_schemes_with_no_hash)
{
	require_program("rustc");
	const char *const schemes[] = { "", "-C symbol-mangling-version=v0" };
	for (size_t i = 0; i < COUNT_OF(schemes); i++) {
		const char *stacks = stacks_of(build_in("rust", "rustc -O -g %s $S/names.rs -o p", schemes[i]));
		assert_share(stacks, "shop",
		             FROM_ENTRY ".*;names::main;names::shop::weigh(::<u32>)?;<?names::shop::Till>?::count",
		             0.5);
		assert_true(weight_of(stacks, "::h[0-9a-f]{16}|;_ZN|;_R") == 0);
	}
}

TEST(go_without_symbols_has_names_and_goroutine_stacks)
{
	require_program("go");
	const char *stacks = stacks_of(build_in("go", "go build -ldflags='-s -w' -o p $S/names.go"));
	assert_share(stacks, "weigh", "^p;runtime.goexit;(main.main.[a-z0-9]+;)?main.worker;main.\\(\\*basket\\).weigh",
	             0.95);
	assert_share(stacks, "weigh", "weigh;main.mix", 0.1);
}

TEST(a_debuginfod_server_that_never_answers_loses_no_samples_or_names)
{
	require_root();
	const char *directory = build_in("silent", "gcc " SOURCES " -o p");
	int listener = listen_as_debug_server("cache");
	const char *path = fresh_recording_path();
	const char *err =
		run_ok("spperf record -o %s -- sh -c '%s/p; sleep 0.3; %s/p'", path, directory, directory).err;
	close(listener);
	unsetenv("DEBUGINFOD_URLS");
	assert_contains(run_ok("spperf info %s", path).out, "debuginfod did not answer within 3 s");
	assert_contains(without_kernel_drops(err), "nothing lost");
	assert_between(weight_of(folded(path, ""), FROM_ENTRY "(outer|library_work)"), 110, 200);
}

/* spperf has handlers for both signals from its start. */
TEST(a_launched_command_starts_with_the_default_action_for_sigbus_and_sigvtalrm)
{
	require_root();
	const char *const names[] = { "BUS", "VTALRM" };
	const int numbers[] = { SIGBUS, SIGVTALRM };
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const char *out = run_ok("ulimit -c 0; spperf record -o %s -- sh -c 'kill -%s $$'; echo $?",
		                         fresh_recording_path(), names[i])
		                          .out;
		assert_string_equal(out, text_of("%d\n", 128 + numbers[i]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_linker_gives_the_same_stacks),
		cmocka_unit_test(other_compilers_and_other_unwind_data_give_the_same_stacks),
		cmocka_unit_test(debug_data_may_be_compressed_split_or_in_a_separate_file),
		cmocka_unit_test(a_stripped_program_has_one_frame_per_function_until_its_debug_file_is_given),
		cmocka_unit_test(plt_entries_and_the_vdso_have_names_and_callers),
		cmocka_unit_test(cpp_is_demangled),
		cmocka_unit_test(rust_is_demangled_in_both_schemes_with_no_hash),
		cmocka_unit_test(go_without_symbols_has_names_and_goroutine_stacks),
		cmocka_unit_test(a_debuginfod_server_that_never_answers_loses_no_samples_or_names),
		cmocka_unit_test(a_launched_command_starts_with_the_default_action_for_sigbus_and_sigvtalrm),
	};
	return RUN_TESTS(tests);
}
