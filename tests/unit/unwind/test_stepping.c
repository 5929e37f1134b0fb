/* Single-steps compiled programs, and checks the stack at every instruction. */
#include <signal.h>

#include "tests/support/stepper.h"
#include "tests/support/testing.h"

/* Returns the number of truncated stacks. Even a truncated stack must be correct as far as it goes. */
static unsigned step_to_end(struct tracee *tracee)
{
	struct step_counts counts = stepper_run_to_end(tracee);
	assert_true(counts.steps > 100);
	assert_int_equal(counts.wrong, 0);
	return counts.truncated;
}

static struct tracee *start_shapes(const char *build, const char *part)
{
	const char *arguments[] = { built_path(text_of("tests/unit/unwind/shapes-%s", build)), part, NULL };
	struct tracee *tracee = tracee_start(arguments);
	if (part)
		assert_int_equal(tracee_continue(tracee, 0), SIGSTOP);
	return tracee;
}

static unsigned step_through(const char *build, const char *part)
{
	AUTO(tracee_free) struct tracee *tracee = start_shapes(build, part);
	return step_to_end(tracee);
}

static unsigned step_through_thread(const char *build)
{
	AUTO(tracee_free) struct tracee *tracee = start_shapes(build, "thread");
	assert_int_equal(tracee_continue(tracee, 0), TRACEE_STARTED_THREAD);
	tracee_follow_thread(tracee);
	return step_to_end(tracee);
}

TEST(every_instruction_of_an_optimized_program_has_its_stack)
{
	assert_int_equal(step_through("optimized", "shapes"), 0);
}

TEST(every_instruction_of_a_thread_has_its_stack)
{
	assert_int_equal(step_through_thread("optimized"), 0);
}

TEST(a_static_program_needs_no_eh_frame_hdr)
{
	assert_int_equal(step_through("static", "shapes"), 0);
}

TEST(debug_frame_is_used_where_there_is_no_eh_frame)
{
	assert_int_equal(step_through("debug-frame", "shapes"), 0);
}

TEST(code_without_cfi_is_unwound_from_its_instructions)
{
	/* Stacks may be truncated only in realigned_frame(), whose frame is both realigned and of variable size. */
	assert_in_range(step_through("no-cfi", "shapes"), 0, 80);
}

#if defined(__x86_64__)
TEST(the_loader_has_stacks_from_its_first_instruction)
{
	assert_int_equal(step_through("optimized", NULL), 0);
}

TEST(the_plt_of_lld_needs_no_cfi)
{
	assert_int_equal(step_through("lld", "shapes"), 0);
}

TEST(eh_frame_hdr_may_come_after_eh_frame)
{
	assert_int_equal(step_through("gold", "shapes"), 0);
}

TEST(musl_has_stacks_from_its_first_instruction)
{
	assert_int_equal(step_through("musl", NULL), 0);
	assert_int_equal(step_through_thread("musl"), 0);
}
#else
TEST(signed_return_addresses_are_followed)
{
	assert_int_equal(step_through("signed", "shapes"), 0);
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_instruction_of_an_optimized_program_has_its_stack),
		cmocka_unit_test(every_instruction_of_a_thread_has_its_stack),
		cmocka_unit_test(a_static_program_needs_no_eh_frame_hdr),
		cmocka_unit_test(debug_frame_is_used_where_there_is_no_eh_frame),
		cmocka_unit_test(code_without_cfi_is_unwound_from_its_instructions),
#if defined(__x86_64__)
		cmocka_unit_test(the_loader_has_stacks_from_its_first_instruction),
		cmocka_unit_test(the_plt_of_lld_needs_no_cfi),
		cmocka_unit_test(eh_frame_hdr_may_come_after_eh_frame),
		cmocka_unit_test(musl_has_stacks_from_its_first_instruction),
#else
		cmocka_unit_test(signed_return_addresses_are_followed),
#endif
	};
	return RUN_TESTS(tests);
}
