/* Records workloads in which the cause of the slow requests was planted, and judges how `spperf explain` finds it. */
#pragma once

#include "tests/support/process.h"
#include "tests/support/root_causes.h"

/* A workload stalls `stall_count` times, which must be a multiple of 3, with a gap before and after each stall. */
struct stall_schedule {
	unsigned stall_ms;
	unsigned gap_ms;
	unsigned stall_count;
};

/* One run of a case. */
struct planted_run {
	const struct planted_case *planted;
	struct stall_schedule schedule;
	/* A new directory for the workload's files. */
	const char *directory;
	const char *recording;
	/* It starts as the case's truth. Pids are added once the processes exist. */
	struct truth truth;
};

struct planted_case {
	const char *name;
	/* Starts the workload, records it into `run->recording`, and ends it. */
	void (*record)(struct planted_run *run);
	/* What `record` needs besides the case's name, such as a command or a query. */
	const char *argument;
	struct truth truth;
};

/* The table ends with an entry that has no name. */
extern const struct planted_case PLANTED_CASES[];

const struct planted_case *find_planted_case(const char *name);

struct planted_result {
	struct judgement judgement;
	const char *recording;
	/* What `spperf explain` printed without --json. */
	const char *text;
};

/*
 * `neighbour_pid` is the busy neighbour that the caller has started, or 0. The test fails if the workload breaks, or
 * if its slowest request is too short to contain a stall.
 */
struct planted_result run_planted_case(const struct planted_case *planted, struct stall_schedule schedule,
                                       pid_t neighbour_pid);

/* The values of `record`. The first runs the scenario of tests/workloads/planted that has the case's name. */
void record_scenario(struct planted_run *run);
/* Also runs the scenario `argument`, which it does not record. */
void record_scenario_with_outsider(struct planted_run *run);
void record_python(struct planted_run *run);
void record_java(struct planted_run *run);
/* Another client sends the slow command `argument`. */
void record_redis(struct planted_run *run);
/* Another client runs the pgbench script `argument`, which takes a lock. `:stall_ms` is the length of a stall. */
void record_postgres(struct planted_run *run);
/* The same, with four clients that wait for the lock instead of one. */
void record_busy_postgres(struct planted_run *run);
