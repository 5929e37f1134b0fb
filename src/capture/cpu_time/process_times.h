/*
 * Keeps two figures for each target process, over the same interval: the time that its samples add up to, and the CPU
 * time that the kernel has counted.
 *
 * The kernel's count is read now and then, and BPF also reports it when a process exits. The interval runs from the
 * process's fork or first reading to its latest reading. Samples from after that reading are held back until the next.
 */
#pragma once

#include "base/array.h"
#include "bpf/records.h"
#include "capture/cpu_time/comparison.h"
#include "capture/options.h"
#include "model/session.h"
#include "system/perf/perf_records.h"

struct process_times;

struct timed_process {
	uint32_t pid;
	/* Empty if the name is unknown. */
	char name[16];
	uint64_t duration_ns;
	/* The process has exited or left the recorded cgroup, and this is the last that is heard of it. */
	bool has_ended;
	struct cpu_time_figures figures;
};

/* Sums over all processes and over the whole recording. */
struct time_totals {
	/* The samples of all perf events. */
	uint64_t sample_count;
	/* The most CPU time that one sample stood for. */
	uint64_t longest_sample_ns;
	struct process_usage counted;
	/* The processes that ended after their latest reading, so that `counted` lacks some of their time. */
	uint64_t unmeasured_count;
	/* The processes that lost their perf events at an exec, and the latest of them. */
	uint64_t escaped_count;
	uint32_t escaped_pid;
};

/* Both arguments must outlive the result. The session's features must be known before any other call. */
struct process_times *process_times_create(const struct capture_options *options, const struct session *session);

/* Accepts NULL. */
void process_times_free(struct process_times *times);

/* Any thread may call the following functions. */

/* `sampled` is all zeros for a perf event that does not measure CPU time. */
void process_times_add_sample(struct process_times *times, const struct thread_identity *thread, uint64_t time_ns,
                              struct sampled_time sampled);
void process_times_add_end(struct process_times *times, const struct process_end_record *record);

/* Learns of new processes, and of those that lose their perf events. The changes must come in time order. */
void process_times_apply_changes(struct process_times *times, ARRAY(const struct process_change) changes);

/* The following functions are for the main thread. */

/* Adds a process that was chosen as a target. */
void process_times_add_target(struct process_times *times, uint32_t pid);

/* Reads the kernel's count of every process. The first call starts the intervals. */
void process_times_read(struct process_times *times);

/* Returns whether to start the process's next interval at its latest reading. It must not call into the table. */
typedef bool (*process_visitor)(void *context, const struct timed_process *process);

/*
 * Visits and forgets the processes that ended before `drained_ns`, which is a time up to which all samples have been
 * added. With `with_live`, it also visits all others, whose samples must have been added up to the latest reading.
 */
void process_times_visit(struct process_times *times, uint64_t drained_ns, bool with_live, process_visitor visit,
                         void *context);

struct time_totals process_times_totals(struct process_times *times);

/* The processes that existed at the latest reading, including zombies. The caller frees the array. */
ARRAY(uint32_t) process_times_pids(struct process_times *times);
