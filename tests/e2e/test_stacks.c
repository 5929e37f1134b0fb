/*
 * Tests that stacks of every kind have each frame in order, starting at the entry point. The guests of `make test-vm`
 * run these tests too.
 */
#include "tests/support/profile.h"
#include "tests/support/transcript.h"

/* Matches one frame of the C library, whose internal functions may have no symbols. */
#define LIBC "([^;]+;)"
#define MAIN "^[^;]+;_start;" LIBC "{2}main;"
#define THREAD "^[^;]+;" LIBC "{2}thread_main;"
#define TRUNCATED "^[^;]+;\\[truncated\\];"

static const char *record_stacks(const char *options, const char *workload, const char *arguments)
{
	/* The rings are large enough for all of the samples, however long the recorder has to wait for a CPU. */
	return folded(record("--buffer-size 64M %s -- %s %s", options, built_path(workload), arguments), "");
}

/* Returns the folded stacks of the one recording that most tests share. */
static const char *stacks(void)
{
	static const char *profile;
	if (!profile)
		profile = record_stacks("-F 499", "workloads/stacks",
		                        "50 callback tiny noreturn fork vfork handler own_stack_handler coroutine "
		                        "given_stack thread_data array deep size_limit depth_limit kernel");
	return profile;
}

/* Asserts that the callers of every sample in the function in_NAME match the pattern `callers`. */
#define assert_callers(name, callers) assert_share(stacks(), ";in_" name "[; ]", callers "in_" name "[; ]", 1)

/* Returns the callers of `function` in the first folded stack that contains it. */
static const char *callers_of(const char *profile, const char *function)
{
	const char *end = strstr(profile, text_of(";%s;", function)), *start = end;
	assert_non_null(end);
	while (start > profile && start[-1] != '\n')
		start--;
	return text_of("%.*s;", (int)(end - start), start);
}

TEST(a_callback_unwinds_through_the_c_library)
{
	assert_callers("callback", MAIN "run_callback;" LIBC "+compare;");
}

TEST(a_sample_in_a_prologue_or_epilogue_has_its_caller)
{
	assert_callers("tiny", MAIN "run_tiny;");
}

TEST(a_call_that_is_a_function_s_last_instruction_belongs_to_that_function)
{
	assert_callers("noreturn", MAIN "run_noreturn;run_in_child;ends_in_call;leave;");
}

TEST(a_child_has_the_stack_that_it_was_forked_on)
{
	assert_callers("fork", THREAD "fork_from_thread;run_in_child;");
	assert_callers("vfork", MAIN "run_vfork;");
}

TEST(a_signal_handler_unwinds_into_the_interrupted_code)
{
	assert_callers("handler", MAIN "run_handler;interrupt;" LIBC "+handle;");
}

TEST(a_handler_on_an_alternate_stack_unwinds_into_the_thread_s_stack)
{
	assert_callers("own_stack_handler", "(" MAIN "run_own_stack_handler;|" THREAD
	                                    ")interrupt_onto_own_stack;interrupt;" LIBC "+handle;");
	assert_share(stacks(), ";in_own_stack_handler", THREAD, 0.2);
}

TEST(a_coroutine_s_stack_is_complete_at_its_entry_function)
{
	assert_callers("coroutine", "^[^;]+;[^;[]+;");
}

TEST(a_deep_coroutine_s_stack_is_complete_once_its_top_is_learned)
{
	/*
	 * The recorder learns where a coroutine's stack ends from earlier samples, so it must not fall far behind. This
	 * test therefore has a recording of its own, at a low rate.
	 */
	const char *profile = record_stacks("-F 99", "workloads/stacks",
	                                    getenv("SPPERF_EMULATED") ? "1000 deep_coroutine" : "200 deep_coroutine");
	assert_share(profile, ";in_deep_coroutine", "^[^;]+;[^;[]+;deep_coroutine_main;below_array;", 0.3);
}

TEST(a_thread_with_a_user_supplied_stack_or_large_tls_has_complete_stacks)
{
	assert_callers("given_stack", THREAD);
	assert_callers("thread_data", THREAD);
}

TEST(a_thousand_frames_are_all_there)
{
	assert_callers("deep", MAIN "run_deep;(descend;)+");
	assert_int_equal(count_parts(callers_of(stacks(), "in_deep"), "descend;"), 1000);
}

TEST(untouched_pages_do_not_end_a_stack)
{
	assert_callers("array", MAIN "run_array;below_array;");
}

TEST(a_stack_is_complete_up_to_the_size_limit_and_truncated_past_it)
{
	assert_callers("under_size", MAIN "run_size_limit;below_array;");
	assert_callers("over_size", TRUNCATED "below_array;");
}

TEST(a_stack_is_complete_up_to_the_depth_limit_and_truncated_past_it)
{
	assert_contains(callers_of(stacks(), "in_under_depth"), ";main;run_depth_limit;descend;");
	assert_lacks(callers_of(stacks(), "in_under_depth"), "[truncated]");
	assert_contains(callers_of(stacks(), "in_over_depth"), ";[truncated];descend;");
}

TEST(kernel_frames_follow_the_user_frames)
{
	assert_share(stacks(), ";run_kernel;.*;vfs_read_", MAIN "run_kernel;([^;[]+;)+([^;]+_\\[k\\][; ])+[0-9]+$", 1);
}

TEST(return_probes_do_not_hide_callers)
{
	const char *profile =
		record_stacks("--span-func run_callback --span-func compare", "workloads/stacks", "100 callback");
	assert_share(profile, ";in_callback", MAIN "run_callback;" LIBC "+compare;in_callback", 1);
}

TEST(frame_pointers_alone_reach_the_entry_point)
{
	const char *profile =
		record_stacks("--unwind fp", "workloads/stacks-framed", "50 tiny deep given_stack size_limit");
	assert_share(profile, ";in_tiny", MAIN "run_tiny;in_tiny", 1);
	assert_share(profile, ";in_given_stack", THREAD "in_given_stack", 1);
	assert_share(profile, ";in_over_size", MAIN "run_size_limit;below_array;in_over_size", 1);
	assert_int_equal(count_parts(callers_of(profile, "in_deep"), "descend;"), 1000);
}

TEST(slow_frame_pointer_unwinding_of_code_without_frame_pointers_gives_truncated_stacks)
{
	assert_share(record_stacks("--unwind fp", "workloads/stacks", "50 deep"), ";in_deep", TRUNCATED, 1);
}

TEST(slow_fifty_thousand_call_paths_stay_distinct)
{
	AUTO_FREE char *profile = copy_string(record_stacks("-e page-faults/1", "workloads/stacks", "0 paths"));
	AUTO_FREE bool *seen = NEW_ARRAY(bool, 1 << 16);
	for (char *rest = profile, *line; (line = strsep(&rest, "\n"));) {
		if (!strstr(line, ";in_path"))
			continue;
		assert_string_equal(strrchr(line, ' '), " 1");
		const char *frame = strstr(line, ";main;run_paths;") + strlen(";main;run_paths");
		unsigned path = 0;
		for (unsigned bit = 0; bit < 16; bit++, frame = strchr(frame + 1, ';'))
			path |= (unsigned)!strncmp(frame, ";one;", 5) << bit;
		seen[path] = true;
	}
	for (unsigned path = 0; path < 1 << 16; path++)
		assert_int_equal(seen[path], path < 50000);
}

int main(void)
{
	/* The tests named slow_* take too long on an emulated machine. */
	if (getenv("SPPERF_EMULATED"))
		cmocka_set_skip_filter("slow_*");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_callback_unwinds_through_the_c_library),
		cmocka_unit_test(a_sample_in_a_prologue_or_epilogue_has_its_caller),
		cmocka_unit_test(a_call_that_is_a_function_s_last_instruction_belongs_to_that_function),
		cmocka_unit_test(a_child_has_the_stack_that_it_was_forked_on),
		cmocka_unit_test(a_signal_handler_unwinds_into_the_interrupted_code),
		cmocka_unit_test(a_handler_on_an_alternate_stack_unwinds_into_the_thread_s_stack),
		cmocka_unit_test(a_coroutine_s_stack_is_complete_at_its_entry_function),
		cmocka_unit_test(a_deep_coroutine_s_stack_is_complete_once_its_top_is_learned),
		cmocka_unit_test(a_thread_with_a_user_supplied_stack_or_large_tls_has_complete_stacks),
		cmocka_unit_test(a_thousand_frames_are_all_there),
		cmocka_unit_test(untouched_pages_do_not_end_a_stack),
		cmocka_unit_test(a_stack_is_complete_up_to_the_size_limit_and_truncated_past_it),
		cmocka_unit_test(a_stack_is_complete_up_to_the_depth_limit_and_truncated_past_it),
		cmocka_unit_test(kernel_frames_follow_the_user_frames),
		cmocka_unit_test(return_probes_do_not_hide_callers),
		cmocka_unit_test(frame_pointers_alone_reach_the_entry_point),
		cmocka_unit_test(slow_frame_pointer_unwinding_of_code_without_frame_pointers_gives_truncated_stacks),
		cmocka_unit_test(slow_fifty_thousand_call_paths_stay_distinct),
	};
	return RUN_TESTS(tests);
}
