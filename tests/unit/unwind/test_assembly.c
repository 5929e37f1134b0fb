/*
 * Single-steps hand-written assembly and JIT code, and checks the stack at every instruction. The code is for x86-64.
 */
#include <signal.h>

#include "base/clock.h"
#include "tests/support/stepper.h"
#include "tests/support/testing.h"

#if defined(__x86_64__)

static void expect_all_stacks(struct step_counts counts)
{
	assert_true(counts.steps > 100);
	assert_int_equal(counts.wrong, 0);
	assert_int_equal(counts.truncated, 0);
}

static void step_through_frames(const char *part)
{
	AUTO(tracee_free)
	struct tracee *tracee = tracee_start((const char *[]){ built_path("workloads/assembly/frames"), part, NULL });
	assert_int_equal(tracee_continue(tracee, 0), SIGSTOP);
	expect_all_stacks(stepper_run_to_end(tracee));
}

TEST(assembly_has_its_stacks_however_it_builds_its_frame)
{
	step_through_frames("native");
}

TEST(jit_code_has_its_stacks_without_a_frame_pointer)
{
	step_through_frames("jit");
}

TEST(a_trace_has_the_callers_of_the_interpreter_whose_frame_it_extends)
{
	step_through_frames("trace");
}

TEST(the_assembly_of_openssl_has_its_stacks)
{
	const char *arguments[] = { built_path("workloads/assembly/libraries"), "openssl", "60", NULL };
	AUTO(tracee_free) struct tracee *tracee = tracee_start(arguments);
	expect_all_stacks(stepper_run_in_bursts(tracee, 5 * NS_PER_MS, 300, 40));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(assembly_has_its_stacks_however_it_builds_its_frame),
		cmocka_unit_test(jit_code_has_its_stacks_without_a_frame_pointer),
		cmocka_unit_test(a_trace_has_the_callers_of_the_interpreter_whose_frame_it_extends),
		cmocka_unit_test(the_assembly_of_openssl_has_its_stacks),
	};
	return RUN_TESTS(tests);
}

#else

int main(void)
{
	return 0;
}

#endif
