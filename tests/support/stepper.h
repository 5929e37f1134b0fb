/*
 * Checks the unwinder by single-stepping a traced child, and unwinding at every instruction. The expected stack comes
 * from watching the calls and returns as they happen, so it is independent of the unwind data. Each wrong stack is
 * printed. Set $SHOW_TRUNCATED to print the truncated ones too.
 */
#pragma once

#include "tests/support/tracee.h"

struct step_counts {
	unsigned steps;
	unsigned truncated;
	/* A truncated stack is wrong too, unless it is correct as far as it goes. */
	unsigned wrong;
};

/* Steps until the thread ends. */
struct step_counts stepper_run_to_end(struct tracee *tracee);

/*
 * Alternately lets the child run for `pause_ns` and makes `burst_steps` steps, until the child ends or `burst_limit`
 * bursts are done. The child must have only one thread. A burst that starts at a truncated stack ends there.
 */
struct step_counts stepper_run_in_bursts(struct tracee *tracee, uint64_t pause_ns, unsigned burst_steps,
                                         unsigned burst_limit);
