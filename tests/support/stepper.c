#include "tests/support/stepper.h"

#include <limits.h>
#include <signal.h>

#include "base/clock.h"
#include "base/map.h"
#include "tests/support/testing.h"

struct expected_caller {
	uint64_t pc;
	/* The stack pointer after the return to `pc`. */
	uint64_t sp;
	/* The address that the unwinder should report for this frame. */
	uint64_t frame_address;
};

struct printed_address {
	uint64_t key;
};

struct stepper {
	struct tracee *tracee;
	struct unwinder *unwinder;
	/* Root first. */
	ARRAY(struct expected_caller) callers;
	struct snapshot now;
	struct step_counts counts;
	/* The addresses at which a stack has been printed, each shifted left to hold whether it was correct. */
	MAP(struct printed_address) printed;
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

static void print_stack(struct stepper *stepper, bool is_correct, struct unwound_stack stack)
{
	uint64_t pc = stepper->now.pc;
	uint64_t key = pc << 1 | is_correct;
	if (map_contains(stepper->printed, key))
		return;
	(void)map_find_or_add(stepper->printed, key);
	const char *expected = "";
	FOR_EACH(caller, stepper->callers)
		expected = text_of("%s%s;", expected, tracee_describe(stepper->tracee, caller->frame_address));
	const struct code_region *region = tracee_find_code(stepper->tracee, pc);
	print_error("%s at %#lx, below %s\n", is_correct ? "truncated" : "wrong", pc - (region ? region->bias : 0),
	            expected);
	print_error("unwound %s\n", tracee_describe_stack(stepper->tracee, stack));
}

static void check_stack(struct stepper *stepper)
{
	struct unwound_stack stack = unwind(stepper);
	size_t depth = arrlenu(stepper->callers);
	bool is_correct = stack.count && stack.frames[0].address == stepper->now.pc &&
	                  (stack.complete ? stack.count == depth + 1 : stack.count <= depth + 1);
	for (size_t i = 1; is_correct && i < stack.count; i++)
		is_correct = stack.frames[i].address == stepper->callers[depth - i].frame_address;
	stepper->counts.steps++;
	stepper->counts.truncated += !stack.complete;
	stepper->counts.wrong += !is_correct;
	if (!is_correct || (!stack.complete && getenv("SHOW_TRUNCATED")))
		print_stack(stepper, is_correct, stack);
}

/*
 * Calls that were made before the first step were not observed, so they have to come from the unwinder. If it errs
 * there, the later steps and returns disagree with it. Returns whether the stack is complete.
 */
static bool start_stepping(struct stepper *stepper)
{
	stepper->now = *tracee_snapshot(stepper->tracee);
	struct unwound_stack start = unwind(stepper);
	ARRAY_CLEAR(stepper->callers);
	for (size_t i = start.count; i-- > 1;)
		arrput(stepper->callers,
		       ((struct expected_caller){ start.frames[i].address + 1, 0, start.frames[i].address }));
	return start.complete;
}

/* Checks the stack before each step. Returns false if the thread has ended. */
static bool make_steps(struct stepper *stepper, unsigned count)
{
	for (int pending = 0; count--;) {
		check_stack(stepper);
		int stop = tracee_step(stepper->tracee, pending);
		if (stop == TRACEE_ENDED)
			return false;
		struct snapshot before = stepper->now;
		stepper->now = *tracee_snapshot(stepper->tracee);
		if (stepper->now.pc != before.pc)
			track_callers(stepper, &before, pending);
		pending = stop == SIGTRAP ? 0 : stop;
	}
	return true;
}

static struct step_counts finish_stepping(struct stepper *stepper)
{
	arrfree(stepper->callers);
	map_free(stepper->printed);
	unwinder_free(stepper->unwinder);
	return stepper->counts;
}

struct step_counts stepper_run_to_end(struct tracee *tracee)
{
	struct stepper stepper = { .tracee = tracee, .unwinder = unwinder_create(64) };
	start_stepping(&stepper);
	make_steps(&stepper, UINT_MAX);
	return finish_stepping(&stepper);
}

struct step_counts stepper_run_in_bursts(struct tracee *tracee, uint64_t pause_ns, unsigned burst_steps,
                                         unsigned burst_limit)
{
	struct stepper stepper = { .tracee = tracee, .unwinder = unwinder_create(256) };
	for (bool is_alive = true; is_alive && burst_limit-- && tracee_run_for(tracee, pause_ns) == SIGSTOP;) {
		unwinder_advance_time(stepper.unwinder, monotonic_ns());
		is_alive = make_steps(&stepper, start_stepping(&stepper) ? burst_steps : 1);
	}
	return finish_stepping(&stepper);
}
