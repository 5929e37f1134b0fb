/*
 * Usage: unwind_check BURSTS PAUSE_MICROSECONDS COMMAND...
 *
 * Checks the unwinder on any single-threaded program, by single-stepping it in bursts (see tests/support/stepper.h).
 * The exit status is 1 if a stack was wrong. A program that leaves functions with longjmp or an exception, or that
 * switches stacks, also counts as wrong, because the expected stack follows only calls and returns.
 */
#include <stdio.h>

#include "tests/support/stepper.h"
#include "tests/support/testing.h"

enum {
	BURST_STEPS = 1000
};

int main(int argc, char **argv)
{
	if (argc < 4) {
		fprintf(stderr, "usage: %s BURSTS PAUSE_MICROSECONDS COMMAND...\n", argv[0]);
		return 2;
	}
	install_signal_handlers();
	AUTO(tracee_free) struct tracee *tracee = tracee_start((const char *const *)argv + 3);
	struct step_counts counts = stepper_run_in_bursts(tracee, strtoull(argv[2], NULL, 10) * 1000, BURST_STEPS,
	                                                  strtoul(argv[1], NULL, 10));
	printf("%u instructions, %u truncated, %u wrong\n", counts.steps, counts.truncated, counts.wrong);
	return counts.wrong > 0;
}
