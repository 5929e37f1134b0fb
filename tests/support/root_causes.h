/*
 * Judges `spperf explain --json` against the root cause that a workload planted. The root that a cause names is the
 * last hop of its `path`. Only the first cause counts. For a thread that spins, the first of `other_threads` takes its
 * place.
 *
 * RIGHT    The root has every property that the case lists: the thread's name, the pid, the kind of activity, a
 *          function in its stack, the file, the waker outside the targets, the holder of the CPU, the last tag. A case
 *          with three roots is right only if its first three causes are those three, each with the planted count.
 *
 * MISS     The answer is not right, but does not mislead:
 *          - There is no cause.
 *          - The cause is marked as rough (it rests on few samples), or as a remainder that is not explained.
 *          - The path stops short. It ends at the waiting thread or at a thread that the true path passes through,
 *            which is said to be blocked, and no one is blamed. A thread that is said to compute or to sleep is blamed,
 *            and so is one that is shown as an idle holder.
 *          - The root is the right thread, but its stack ends in a caller of the planted function, or a property is
 *            absent.
 *          - The root is a wait for a CPU, which is true whenever CPUs are short, and its holder is not named, or is
 *            the busy neighbour, the recorder or a recorded thread.
 *
 * WRONG    Any other answer is a confident wrong one. Examples are a fellow victim, a thread that merely ran at the
 *          same time, another function of the right thread, another file or pid, and one job that is blamed for more
 *          instances than it slowed down. Any other process that holds the CPU counts too, so the score is valid only
 *          on a machine that runs nothing else.
 */
#pragma once

#include <sys/types.h>

#include "tests/support/json.h"

#define ROOT_LIMIT 3

/* A property that is NULL or 0 is not checked. */
struct root {
	const char *thread;
	pid_t pid;
	const char *kind;
	/* These three are parts of a frame's name, of the file's name and of the tag. */
	const char *function;
	const char *object;
	const char *last_tag;
	/* The names of threads. If they are outside the targets, `outside_pid` is their process. */
	const char *outside_waker;
	const char *cpu_holder;
	pid_t outside_pid;
};

struct truth {
	struct root roots[ROOT_LIMIT];
	/* With several roots, this is how many instances each of them slowed down. Otherwise it is 0. */
	unsigned instances_each;
	/*
	 * The names of the threads between the waiting thread and the root, and of the planted function's callers,
	 * separated by spaces. It may be NULL.
	 */
	const char *through;
	bool spins;
	/* The busy neighbour, or 0. */
	pid_t neighbour_pid;
	/* Passes over causes whose root is a wait for a CPU, for tests on a loaded machine. The suite does not. */
	bool skips_waits_for_cpu;
};

enum grade {
	GRADE_RIGHT,
	GRADE_MISS,
	GRADE_WRONG,
	GRADE_END
};

struct judgement {
	enum grade grade;
	/* The root that explain named, and why that is not right if it is not. It lives until the program ends. */
	const char *reason;
};

struct judgement judge_explanation(yajl_val explanation, const struct truth *truth);
