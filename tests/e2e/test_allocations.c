/* Tests --alloc against programs that allocate known amounts of memory. */
#include "recorder/recorder.h"
#include "tests/support/probed.h"

#define JEMALLOC "-Wl,--no-as-needed -ljemalloc"

static const char *const CPP_CALLERS[] = { "by_new", "by_new_array_kept", "by_aligned_new", "by_nothrow_new", NULL };

/* With a ring of this size, no sample is lost, however long the recorder has to wait for a CPU. */
#define ALLOC "--alloc --buffer-size 128M"

static const char *heap(void)
{
	return build_probed("heap", "cc", "heap.c", "");
}

TEST(glibc_is_covered_from_the_start_with_complete_stacks)
{
	const char *path = record(ALLOC " -- %s", heap());
	check_heap_amounts(path, HEAP_CALLERS);
	const char *stacks = folded(path, "--profile alloc");
	assert_true(percent_of(stacks, "^heap;_start;.*;main;allocate_all;by_[a-z_]+ ") > 99);
	assert_lacks(folded(path, "--profile cpu"), "[jit");
	assert_lacks(folded(path, "--profile cpu"), "[uprobes");
	assert_true(weight_of(stacks, "by_huge_malloc") == HEAP_AMOUNT_BYTES);
	assert_contains(transcribe(path).notices, "--alloc slows the target");
}

TEST(static_glibc_is_covered)
{
	check_heap_amounts(record(ALLOC " -- %s", build_probed("static", "cc", "heap.c", "-static")), HEAP_CALLERS);
}

TEST(musl_is_covered)
{
	check_heap_amounts(record(ALLOC " -- %s", build_probed("musl", "musl-gcc", "heap.c", "")), HEAP_CALLERS);
}

TEST(static_musl_is_covered)
{
	check_heap_amounts(record(ALLOC " -- %s", build_probed("static-musl", "musl-gcc", "heap.c", "-static")),
	                   HEAP_CALLERS);
}

TEST(jemalloc_is_covered)
{
	check_heap_amounts(record(ALLOC " -- %s", build_probed("jemalloc", "cc", "heap.c", JEMALLOC)), HEAP_CALLERS);
}

/* mimalloc's functions call each other, and a call that is not sampled must not give the inner one a second chance. */
TEST(sampling_is_unbiased_where_allocator_functions_nest)
{
	const char *program = build_probed("mimalloc", "cc", "heap.c", "-Wl,--no-as-needed -lmimalloc");
	check_heap_amounts(record(ALLOC " -- %s", program), HEAP_CALLERS);
}

TEST(a_preloaded_allocator_that_calls_glibc_counts_once)
{
	const char *library = build_probed("interposer.so", "cc", "interposer.c", "-shared -fPIC");
	check_heap_amounts(record(ALLOC " -- env LD_PRELOAD=%s %s", library, heap()), HEAP_CALLERS);
}

TEST(operator_new_counts_once_and_may_throw)
{
	check_heap_amounts(record(ALLOC " -- %s", build_probed("new", "c++", "heap.cpp", "-std=c++17")), CPP_CALLERS);
	check_heap_amounts(record(ALLOC " -- %s", build_probed("new-static", "c++", "heap.cpp", "-std=c++17 -static")),
	                   CPP_CALLERS);
	check_heap_amounts(
		record(ALLOC " -- %s", build_probed("new-jemalloc", "c++", "heap.cpp", "-std=c++17 " JEMALLOC)),
		CPP_CALLERS);
}

static void check_attached(const char *mode)
{
	const char *go = scratch_path(mode), *path = fresh_recording_path();
	struct child target = start("%s %s %s", heap(), mode, go);
	await_output(&target, "ready");
	if (strcmp(mode, "orphan") == 0)
		await_success("grep -q zombie /proc/%d/status", target.pid);
	struct child recorder = start_recording(path, ALLOC " -p %d", target.pid);
	write_whole_file(go, "", 0);
	assert_int_equal(finish(&target).status, 0);
	assert_int_equal(finish(&recorder).status, 0);
	check_heap_amounts(path, HEAP_CALLERS);
}

TEST(a_running_thread_is_covered)
{
	check_attached("thread");
}

TEST(a_process_whose_main_thread_has_exited_is_covered)
{
	check_attached("orphan");
}

TEST(probes_outlive_the_thread_that_they_were_attached_through)
{
	const char *go = scratch_path("relay"), *path = fresh_recording_path();
	struct child target = start("%s relay %s", heap(), go);
	await_success("grep -q zombie /proc/%d/status", target.pid);
	struct child recorder = start_recording(path, ALLOC " -p %d", target.pid);
	write_whole_file(go, "", 0);
	await_output(&recorder, "its probes were off");
	write_whole_file(text_of("%s.second", go), "", 0);
	assert_int_equal(finish(&recorder).status, 0);
	check_heap_amounts(path, HEAP_CALLERS);
}

TEST(a_new_child_is_covered_and_the_delay_is_reported)
{
	const char *go = scratch_path("fork"), *path = fresh_recording_path();
	struct child recorder = start_recording(path, ALLOC " -- %s child %s", heap(), go);
	await_output(&recorder, "a new process or library is probed");
	write_whole_file(go, "", 0);
	assert_int_equal(finish(&recorder).status, 0);
	check_heap_amounts(path, HEAP_CALLERS);
}

TEST(a_stripped_static_program_needs_its_debug_file)
{
	const char *directory = scratch_path("debug"), *stripped = scratch_path("stripped");
	const char *program = build_probed("static", "cc", "heap.c", "-static");
	run_ok("mkdir %s && objcopy --only-keep-debug %s %s/stripped.debug && strip -o %s %s", directory, program,
	       directory, stripped, program);
	assert_contains(refusal("--alloc -- %s", stripped), "has no malloc");
	check_heap_amounts(record(ALLOC " --debug-dir %s -- %s", directory, stripped), HEAP_CALLERS);
}

TEST(alloc_is_refused_for_the_whole_machine)
{
	struct recorder_settings settings = { .capture = { .allocations = true, .whole_machine = true } };
	assert_fails_with(recorder_check(&settings), "would slow every program");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(glibc_is_covered_from_the_start_with_complete_stacks),
		cmocka_unit_test(static_glibc_is_covered),
		cmocka_unit_test(musl_is_covered),
		cmocka_unit_test(static_musl_is_covered),
		cmocka_unit_test(jemalloc_is_covered),
		cmocka_unit_test(sampling_is_unbiased_where_allocator_functions_nest),
		cmocka_unit_test(a_preloaded_allocator_that_calls_glibc_counts_once),
		cmocka_unit_test(operator_new_counts_once_and_may_throw),
		cmocka_unit_test(a_running_thread_is_covered),
		cmocka_unit_test(a_process_whose_main_thread_has_exited_is_covered),
		cmocka_unit_test(probes_outlive_the_thread_that_they_were_attached_through),
		cmocka_unit_test(a_new_child_is_covered_and_the_delay_is_reported),
		cmocka_unit_test(a_stripped_static_program_needs_its_debug_file),
		cmocka_unit_test(alloc_is_refused_for_the_whole_machine),
	};
	return RUN_TESTS(tests);
}
