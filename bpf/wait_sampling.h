/* Decides which finished waits are reported, and how much time each report stands for. */
#pragma once

#include "bpf/wait_state.h"

/*
 * A report costs as much as dozens of waits that are not reported. So fewer of the short waits are reported for a
 * thread that is frequent: one that has more than FREQUENT_WAIT_COUNT waits in each EXACT_WAIT_NS.
 */
#define FREQUENT_WAIT_COUNT 4
#define FREQUENT_EXACT_INTERVAL_NS (16 * EXACT_WAIT_NS)
/* The base 2 logarithm of the factor by which its samples are rarer and heavier. */
#define FREQUENT_SAMPLE_SHIFT 1

/* Whether the task is in a call that it has been retrying after timeouts for at least EXACT_WAIT_NS. */
static __always_inline bool is_retrying_for_long(const struct wait_state *wait, struct task_struct *task, __u64 now_ns)
{
	const struct retries *retries = &wait->retries;
	return retries->start_ns && now_ns - retries->start_ns >= EXACT_WAIT_NS &&
	       user_registers_of(task)->sp == retries->sp;
}

/*
 * Follows a thread's series of timeouts, and returns true if this wait ends a long one. A thread that retries a timed
 * wait is really in one long wait, and only the last piece says who ended that.
 *
 * Between two tries, the thread may be preempted, or wait in another call, as for the mutex of a condition variable.
 * That does not end the series. The other call may also be what the thread turned to when it gave up, so it counts as
 * an end too, but at most once in EXACT_WAIT_NS.
 */
static __always_inline bool ends_long_retries(struct wait_state *wait, struct task_struct *task, __u64 start_ns,
                                              __u64 now_ns)
{
	struct retries *retries = &wait->retries;
	if (!wait->was_preempted && wait->origin == WAKE_BY_TIMER) {
		retries->start_ns = retries->start_ns ?: start_ns;
		retries->end_ns = now_ns;
		retries->sp = user_registers_of(task)->sp;
		return false;
	}
	if (!retries->start_ns)
		return false;
	bool is_long = now_ns - retries->start_ns >= EXACT_WAIT_NS;
	if (!wait->was_preempted && user_registers_of(task)->sp == retries->sp) {
		retries->start_ns = 0;
		return is_long;
	}
	if (start_ns - retries->end_ns >= EXACT_WAIT_NS) {
		retries->start_ns = 0;
		return false;
	}
	if (wait->was_preempted || now_ns - start_ns >= EXACT_WAIT_NS) {
		retries->end_ns += now_ns - start_ns;
		return false;
	}
	if (!is_long || now_ns - retries->other_report_ns < EXACT_WAIT_NS)
		return false;
	retries->other_report_ns = now_ns;
	return true;
}

/*
 * Returns the off-CPU time that a finished wait should stand for, or 0 if the wait should not be reported.
 *
 * A short wait is reported exactly if no other has been for EXACT_WAIT_NS. The other waits are sampled by time: on
 * average, one sample for each EXACT_WAIT_NS spent in them, with that weight. The distance between samples is random,
 * so that sampling cannot fall into step with a periodic pattern in the target. Totals are therefore unbiased.
 *
 * It is not inlined, because its caller has no BPF stack to spare.
 */
static __noinline __u64 wait_weight_ns(struct wait_state *wait, struct task_struct *task, __u64 start_ns, __u64 now_ns)
{
	__u64 duration_ns = now_ns - start_ns, since_exact_ns = now_ns - wait->last_exact_report_ns;
	__u64 count = ++wait->waits_since_exact;
	bool is_frequent = count > FREQUENT_WAIT_COUNT && count * EXACT_WAIT_NS > FREQUENT_WAIT_COUNT * since_exact_ns;
	if (ends_long_retries(wait, task, start_ns, now_ns) || duration_ns >= EXACT_WAIT_NS ||
	    since_exact_ns >= (is_frequent ? FREQUENT_EXACT_INTERVAL_NS : EXACT_WAIT_NS)) {
		wait->last_exact_report_ns = now_ns;
		wait->waits_since_exact = 0;
		return duration_ns;
	}
	__u64 weight_ns = 0, shift = is_frequent ? FREQUENT_SAMPLE_SHIFT : 0;
	wait->until_sample_ns -= duration_ns >> shift;
	for (int step = 0; step < 3 && wait->until_sample_ns <= 0; step++) {
		wait->until_sample_ns += EXACT_WAIT_NS / 2 + bpf_get_prandom_u32() % EXACT_WAIT_NS;
		weight_ns += EXACT_WAIT_NS;
	}
	return weight_ns << shift;
}
