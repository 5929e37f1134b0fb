/*
 * Single-steps programs, and unwinds at every instruction. The expected stack comes from watching the calls and returns
 * as they happen, so it is independent of the unwind data. Set $SHOW_TRUNCATED to print every truncated or wrong stack
 * and carry on.
 */
#include <signal.h>

#include "tests/support/testing.h"
#include "tests/support/tracee.h"
#include "unwind/machine.h"

struct expected_caller {
	uint64_t pc;
	/* The stack pointer after the return to `pc`. */
	uint64_t sp;
	/* The address that the unwinder should report for this frame. */
	uint64_t frame_address;
};

struct stepper {
	struct tracee *tracee;
	struct unwinder *unwinder;
	/* Root first. */
	ARRAY(struct expected_caller) callers;
	struct snapshot now;
	unsigned steps;
	unsigned truncated;
};

static uint64_t sp_of(const struct snapshot *snapshot)
{
	return snapshot->registers[REGISTER_SP];
}

/* The return address, assuming that the thread is at the first instruction of a function. */
static uint64_t return_address_on_entry(const struct snapshot *snapshot)
{
#if defined(__x86_64__)
	uint64_t address = 0;
	const struct stack_piece *stack = snapshot->pieces;
	if (sp_of(snapshot) - stack->address < stack->size_bytes)
		memcpy(&address, stack->bytes + (sp_of(snapshot) - stack->address), sizeof(address));
	return address;
#else
	return snapshot->registers[REGISTER_RETURN];
#endif
}

static void track_callers(struct stepper *stepper, const struct snapshot *before, bool entered_handler)
{
	const struct snapshot *now = &stepper->now;
	uint64_t returns_to = return_address_on_entry(now), sp = sp_of(now);
	bool is_past_instruction = HAS_LINK_REGISTER ? returns_to == before->pc + 4 : returns_to - before->pc - 1 < 15;
	if (entered_handler) {
		arrput(stepper->callers, ((struct expected_caller){ before->pc, sp_of(before), before->pc }));
		arrput(stepper->callers, ((struct expected_caller){ returns_to, sp + CALL_PUSHES_BYTES, returns_to }));
	} else if (arrlen(stepper->callers) && arrlast(stepper->callers).pc == now->pc &&
	           sp >= arrlast(stepper->callers).sp) {
		(void)arrpop(stepper->callers);
	} else if (is_past_instruction && sp + CALL_PUSHES_BYTES == sp_of(before) &&
	           (now->pc != returns_to || !HAS_LINK_REGISTER)) {
		arrput(stepper->callers, ((struct expected_caller){ returns_to, sp_of(before), returns_to - 1 }));
	}
}

static struct unwound_stack unwind(struct stepper *stepper)
{
	return unwinder_run(stepper->unwinder, &stepper->now, tracee_find_code, stepper->tracee);
}

static void check_stack(struct stepper *stepper)
{
	struct unwound_stack stack = unwind(stepper);
	size_t depth = arrlenu(stepper->callers);
	bool is_correct = stack.count && stack.frames[0].address == stepper->now.pc &&
	                  (stack.complete ? stack.count == depth + 1 : stack.count <= depth + 1);
	for (size_t i = 1; is_correct && i < stack.count; i++)
		is_correct = stack.frames[i].address == stepper->callers[depth - i].frame_address;
	stepper->steps++;
	stepper->truncated += !stack.complete;
	if (is_correct && (stack.complete || !getenv("SHOW_TRUNCATED")))
		return;

	const char *expected = "";
	FOR_EACH(caller, stepper->callers)
		expected = text_of("%s%s;", expected, tracee_describe(stepper->tracee, caller->frame_address));
	print_error("at %#lx, below %s\nunwound %s\n",
	            stepper->now.pc - tracee_find_code(stepper->tracee, stepper->now.pc)->bias, expected,
	            tracee_describe_stack(stepper->tracee, stack));
	if (!getenv("SHOW_TRUNCATED"))
		fail();
}

/* Returns the number of truncated stacks. Even a truncated stack must be correct as far as it goes. */
static unsigned step_to_end(struct tracee *tracee)
{
	struct stepper stepper = { tracee, unwinder_create(64), .now = *tracee_snapshot(tracee) };
	/* Calls that were made before the first step were not observed, so they have to come from the unwinder. */
	struct unwound_stack start = unwind(&stepper);
	for (size_t i = start.count; i-- > 1;)
		arrput(stepper.callers,
		       ((struct expected_caller){ start.frames[i].address + 1, 0, start.frames[i].address }));

	for (int pending = 0, stop; check_stack(&stepper), (stop = tracee_step(tracee, pending)) != TRACEE_ENDED;) {
		struct snapshot before = stepper.now;
		stepper.now = *tracee_snapshot(tracee);
		if (stepper.now.pc != before.pc)
			track_callers(&stepper, &before, pending);
		pending = stop == SIGTRAP ? 0 : stop;
	}
	assert_true(stepper.steps > 100);
	arrfree(stepper.callers);
	unwinder_free(stepper.unwinder);
	return stepper.truncated;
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
