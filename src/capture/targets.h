/*
 * Finds the target processes that exist when a recording begins, and registers them for recording. The processes that
 * they start later are added inside the kernel: by a BPF program at each fork, or by inheriting perf events.
 */
#pragma once

#include "capture/options.h"
#include "process/processes.h"

struct collector;
struct command_lines;
struct process_times;

/* How a target is followed: by BPF if there is a collector, and otherwise by perf events on each of its threads. */
struct target_follower {
	struct collector *collector;
	struct error *(*follow_thread)(void *context, uint32_t tid, bool is_launch);
	void *context;
	/* Is told of each process, unless the targets are a cgroup or the whole machine. */
	struct process_times *times;
	/* NULL with --no-command-lines. */
	struct command_lines *command_lines;
};

/* Adds the targets to `processes` too. `pids` and `is_launch` are those of capture_attach(). */
struct error *targets_enroll(const struct capture_options *options, struct target_follower follower,
                             struct processes *processes, ARRAY(const uint32_t) pids, bool is_launch);
