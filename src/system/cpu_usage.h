/* The kernel's own accounting of CPU time. Reading it needs no privileges, and does not disturb the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The CPU time of all the threads that a process has had, without that of its children. */
struct process_usage {
	/* Measured by the scheduler. It lacks what each running thread has used since its CPU's last timer tick. */
	uint64_t total_ns;
	/* Most kernels tell user mode from kernel mode only by sampling at each timer tick. These are those estimates.
	 */
	uint64_t ticked_user_ns;
	uint64_t ticked_total_ns;
};

static inline void process_usage_add(struct process_usage *sum, struct process_usage part)
{
	sum->total_ns += part.total_ns;
	sum->ticked_user_ns += part.ticked_user_ns;
	sum->ticked_total_ns += part.ticked_total_ns;
}

/* Returns false if there is no such process. A zombie still has its figures. The ticked ones are 0 unless asked for. */
bool process_usage_read(uint32_t pid, bool with_ticks, struct process_usage *usage);

/* How often the process's present threads have blocked and been woken. This reads a file for each of up to 1,024. */
uint64_t process_wakeup_count(uint32_t pid);

/* Sums over all CPUs since boot, in the unit of /proc/stat. */
struct machine_usage {
	/* All time that was not idle, including the two parts below. */
	uint64_t busy;
	uint64_t in_interrupts;
	/* The hypervisor ran something else. */
	uint64_t stolen;
};

/* All zeros if /proc/stat cannot be read. */
struct machine_usage machine_usage_read(void);

/* How far `total_ns` can be behind for a running thread: a timer tick, or a second if some CPUs are nohz_full. */
uint64_t process_usage_lag_ns(void);
