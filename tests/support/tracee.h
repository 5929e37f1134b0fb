/*
 * Takes snapshots of a child process's registers and stack with ptrace, which does not need root. Any error fails the
 * test.
 */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "unwind/unwinder.h"

/* A traced child: the one thread that is being followed, and the code that the child has mapped. */
struct tracee;

/* Starts a child, stopped at its first instruction. The child's stdout is discarded. */
struct tracee *tracee_start(const char *const *arguments);
void tracee_free(struct tracee *tracee);
DEFINE_CLEANUP(struct tracee *, tracee_free)

enum {
	TRACEE_ENDED = -1,
	TRACEE_STARTED_THREAD = -2
};

/*
 * Each of these resumes the thread: for one instruction, until its next stop, or for `duration_ns`. A signal is
 * delivered unless `signal_number` is 0. They return the signal that stopped the thread, which is SIGTRAP after a step,
 * or else TRACEE_ENDED or TRACEE_STARTED_THREAD.
 */
int tracee_step(struct tracee *tracee, int signal_number);
int tracee_continue(struct tracee *tracee, int signal_number);
int tracee_run_for(struct tracee *tracee, uint64_t duration_ns);

/*
 * Call this after TRACEE_STARTED_THREAD. It lets the old thread run, and follows the new thread, which is stopped at
 * its first instruction.
 */
void tracee_follow_thread(struct tracee *tracee);

/*
 * Captures the registers, and the stack from the stack pointer upwards. The caller may modify the snapshot, which is
 * valid until the next call.
 */
struct snapshot *tracee_snapshot(struct tracee *tracee);

/* Copies the stack memory from `address` upwards, and adds it to the latest snapshot as another piece. */
void tracee_add_stack(struct tracee *tracee, uint64_t address);

/* A code_finder whose context is a tracee. */
const struct code_region *tracee_find_code(void *context, uint64_t address);

/*
 * Returns the name of the function at an address. Without a symbol it returns "FILE+0xADDRESS", and without a file it
 * returns "[anonymous]".
 */
const char *tracee_describe(struct tracee *tracee, uint64_t address);

/* Joins tracee_describe() of each frame with ";", outermost first. A truncated stack starts with "[truncated]". */
const char *tracee_describe_stack(struct tracee *tracee, struct unwound_stack stack);
