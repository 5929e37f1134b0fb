/*
 * Checks the samples against the kernel's own count of each process's CPU time, and warns where they disagree. If there
 * are no samples at all, it says why. All functions belong to the recorder's main thread.
 */
#pragma once

#include "capture/cpu_time/process_times.h"
#include "ingest/sink.h"

struct cpu_time_check;

/* All arguments must outlive the result. `session` must describe the perf events already. */
struct cpu_time_check *cpu_time_check_create(const struct capture_options *options, const struct session *session,
                                             struct process_times *times, struct sink *sink);

/* Accepts NULL. */
void cpu_time_check_free(struct cpu_time_check *check);

/* Call this ten times a second while recording. All samples from before `drained_ns` have been added. */
void cpu_time_check_tick(struct cpu_time_check *check, uint64_t drained_ns);

/* Whether a segment that does not end a file or a profile should end with a comparison nevertheless. */
bool cpu_time_check_is_overdue(const struct cpu_time_check *check);

/*
 * Compares all processes, and puts the warnings into the current segment. First call process_times_read(), and then add
 * the samples that are still in the kernel's buffers. With `is_last`, it also explains a lack of samples.
 */
void cpu_time_check_compare(struct cpu_time_check *check, bool is_last);

/* Call this at the end. It tells the user if the launched command only started a daemon, and then exited. */
void cpu_time_check_notice_daemon(struct cpu_time_check *check, uint32_t launched_pid);
