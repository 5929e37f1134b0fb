/* Decides whether the time that samples add up to differs from the kernel's count by more than chance explains. */
#pragma once

#include "model/session.h"
#include "system/cpu_usage.h"

/* What holds for all comparisons of a recording. */
struct comparison_rules {
	/* Time in the kernel is not sampled. */
	bool is_user_only;
	/* The event leaves out user mode or kernel mode, so any share of the time may be missing. */
	bool omits_a_mode;
	/* The time that one sample stands for, or a little more. */
	uint64_t interval_ns;
	/* The result of process_usage_lag_ns(). */
	uint64_t lag_ns;
};

struct sampled_time {
	uint64_t total_ns;
	/* The time of the samples that a late timer skipped, as it does when a hypervisor has descheduled the CPU. */
	uint64_t skipped_ns;
};

static inline void sampled_time_add(struct sampled_time *sum, struct sampled_time part)
{
	sum->total_ns += part.total_ns;
	sum->skipped_ns += part.skipped_ns;
}

/* The figures of one process, or the sums of several, over one interval. */
struct cpu_time_figures {
	uint64_t process_count;
	/* How many threads ran at once, on average and rounded up. The count of each of them lags. */
	uint64_t running_thread_count;
	struct sampled_time sampled;
	struct process_usage counted;
	/* An estimate of how often a thread was woken, or 0 if it is unknown. */
	uint64_t wakeup_count;
	struct machine_usage machine;
};

enum comparison_result {
	SAMPLES_AGREE,
	SAMPLES_TOO_LOW,
	SAMPLES_TOO_HIGH,
};

/* The time between two samples that the session asks for. A period in cycles is taken as nanoseconds. */
uint64_t sampling_interval_ns(const struct session *session);

/* "user" or "kernel" if the event that measures CPU time samples only that mode, as `cycles:u` does, or else NULL. */
const char *only_sampled_mode(const struct session *session);

enum comparison_result compare_cpu_times(const struct comparison_rules *rules, const struct cpu_time_figures *figures);

/* The part of `counted->total_ns` that was spent in user mode, going by the timer ticks. All of it if no tick hit. */
uint64_t estimate_user_ns(const struct process_usage *counted);
