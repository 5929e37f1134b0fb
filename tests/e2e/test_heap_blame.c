/* Tests that --alloc blames the code that asked for the memory, and that it says which memory it does not see. */
#include <signal.h>

#include "tests/support/probed.h"

#define EXACT "--alloc --alloc-interval 1 -F 9"

static const char *build_workload(const char *name, const char *compiler, const char *source, const char *flags)
{
	return build_probed(name, compiler, text_of("../allocators/%s", source), flags);
}

/* The workloads named callers.* have three functions named by_*, which each keep 5,000 bytes. */
static void check_callers(const char *path)
{
	const char *stacks = folded(path, "--profile live");
	if (weight_of(stacks, "[;:]by_[a-z_]+ ") != 3 * 5000)
		fail_msg("the stacks do not end in the functions named by_*:\n%s", stacks);
}

static const char *callers(void)
{
	return build_workload("callers", "cc", "callers.c", "");
}

TEST(cpp_stacks_end_in_the_caller_of_new)
{
	check_callers(record(EXACT " -- %s", build_workload("libstdc++", "c++", "callers.cpp", "")));
	check_callers(record(EXACT " -- %s", build_workload("libc++", "clang++", "callers.cpp", "-O0 -stdlib=libc++")));
}

TEST(a_stripped_operator_new_is_recognized_by_its_code)
{
	const char *flags = "-s -rdynamic -static-libstdc++ -Wl,--exclude-libs,ALL";
	check_callers(record(EXACT " -- %s", build_workload("hidden-new", "c++", "callers.cpp", flags)));
}

TEST(rust_stacks_end_in_the_caller_of_the_shims)
{
	require_root();
	require_program("rustc");
	static const char *const flags[] = { "-O -g", "--cfg counting" };
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		const char *program = scratch_path(text_of("rust%zu", i));
		run_ok("rustc %s -o %s tests/workloads/allocators/callers.rs", flags[i], program);
		check_callers(record(EXACT " -- %s", program));
	}
}

TEST(a_program_with_its_own_loader_and_c_library_is_covered_from_the_start)
{
	const char *directory = scratch_path("own");
	run_ok("mkdir %s && cp $(ldd %s | grep -o '/[^ ]*') %s", directory, callers(), directory);
	const char *flags = text_of("-Wl,-rpath,%s -Wl,--dynamic-linker=$(echo %s/ld-*)", directory, directory);
	check_callers(record(EXACT " -- %s", build_workload("own-loader", "cc", "callers.c", flags)));
}

static const char *record_with_own_malloc(const char *name, const char *flags)
{
	const char *library =
		build_workload(name, "cc", "own_malloc.c", text_of("-shared -fPIC -fno-builtin %s", flags));
	return record(EXACT " -- env LD_PRELOAD=%s %s", library, callers());
}

TEST(an_unknown_malloc_is_named_and_followed_through_its_tail_calls)
{
	static const char *const flags[] = { "-fplt", "-fno-plt" };
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
#ifndef __x86_64__
		if (i > 0)
			break;
#endif
		const char *path = record_with_own_malloc(text_of("own%zu.so", i), flags[i]);
		check_callers(path);
		assert_contains(transcribe(path).notices, "does not know the allocator in");
		assert_lacks(transcribe(path).notices, "missing");
	}
}

TEST(a_tail_call_that_cannot_be_followed_is_reported)
{
	struct transcript transcript = transcribe(record_with_own_malloc("pointer.so", "-DTHROUGH_POINTER"));
	assert_contains(transcript.notices, "ended by jumping to code that spperf could not follow");
}

static const char *arena(void)
{
	return build_workload("arena", "cc", "arena.c", "");
}

TEST(growth_that_no_allocation_explains_is_reported)
{
	assert_contains(transcribe(record("--alloc -- %s mmap", arena())).notices, "memory of arena (process ");
	assert_lacks(transcribe(record("--alloc -- %s malloc", arena())).notices, "grew by");
}

/* The peak that the kernel gives for a process includes the memory that it had from its parent until its exec. */
TEST(the_memory_of_a_parent_is_not_reported_as_growth_of_its_child)
{
	assert_lacks(transcribe(record("--alloc -- %s malloc spawn", arena())).notices, "grew by");
}

static void check_no_growth_after_attaching(const char *mode)
{
	struct child target = start("%s mmap %s", arena(), mode);
	await_output(&target, "ready");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--alloc -p %d", target.pid);
	kill(target.pid, SIGUSR1);
	assert_int_equal(finish(&target).status, 0);
	assert_int_equal(finish(&recorder).status, 0);
	assert_lacks(transcribe(path).notices, "grew by");
}

TEST(memory_from_before_the_recording_is_not_reported)
{
	check_no_growth_after_attaching("linger");
}

TEST(memory_from_before_an_earlier_exec_is_not_reported)
{
	check_no_growth_after_attaching("exec");
}

TEST(the_heap_of_go_is_reported_as_missing)
{
	require_root();
	require_program("go");
	const char *program = scratch_path("go");
	run_ok("go build -o %s tests/workloads/allocators/with_c.go", program);
	assert_contains(transcribe(record("--alloc -- %s", program)).notices, "keeps Go objects in a heap of its own");
}

TEST(a_stripped_static_program_behind_a_wrapper_is_reported)
{
	const char *program = build_workload("stripped", "cc", "callers.c", "-static -s");
	assert_contains(transcribe(record("--alloc -- env %s", program)).notices,
	                "is a static program without a symbol for malloc");
}

TEST(an_allocator_whose_symbols_were_stripped_is_reported)
{
	const char *flags = "-s -l:libjemalloc_pic.a -lm -Wl,--exclude-libs,ALL";
	const char *path = record("--alloc -- %s", build_workload("hidden", "cc", "callers.c", flags));
	assert_contains(transcribe(path).notices, "has an allocator whose symbols were stripped");
}

TEST(an_allocator_that_is_inlined_into_the_program_is_reported)
{
	const char *path = record("--alloc -- %s", build_workload("inlined", "cc", "inlined.c", ""));
	assert_contains(transcribe(path).notices, "has its allocator inlined into its own code");
}

TEST(two_processes_with_one_pid_keep_their_blocks_apart)
{
	const char *path = record(EXACT " -- %s", build_workload("reused_pid", "cc", "reused_pid.c", ""));
	const char *live = folded(path, "--profile live");
	assert_int_equal(weight_of(folded(path, "--profile alloc"), ";borrow_in_second "), 100000);
	assert_int_equal(weight_of(live, ";borrow_in_second "), 0);
	assert_int_equal(weight_of(live, ";leak_in_first "), 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpp_stacks_end_in_the_caller_of_new),
		cmocka_unit_test(a_stripped_operator_new_is_recognized_by_its_code),
		cmocka_unit_test(rust_stacks_end_in_the_caller_of_the_shims),
		cmocka_unit_test(a_program_with_its_own_loader_and_c_library_is_covered_from_the_start),
		cmocka_unit_test(an_unknown_malloc_is_named_and_followed_through_its_tail_calls),
		cmocka_unit_test(a_tail_call_that_cannot_be_followed_is_reported),
		cmocka_unit_test(growth_that_no_allocation_explains_is_reported),
		cmocka_unit_test(the_memory_of_a_parent_is_not_reported_as_growth_of_its_child),
		cmocka_unit_test(memory_from_before_the_recording_is_not_reported),
		cmocka_unit_test(memory_from_before_an_earlier_exec_is_not_reported),
		cmocka_unit_test(the_heap_of_go_is_reported_as_missing),
		cmocka_unit_test(a_stripped_static_program_behind_a_wrapper_is_reported),
		cmocka_unit_test(an_allocator_whose_symbols_were_stripped_is_reported),
		cmocka_unit_test(an_allocator_that_is_inlined_into_the_program_is_reported),
		cmocka_unit_test(two_processes_with_one_pid_keep_their_blocks_apart),
	};
	return RUN_TESTS(tests);
}
