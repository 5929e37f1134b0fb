/*
 * Random sampling periods. With a constant period, the samples can fall into step with a periodic program, and then hit
 * the same part of each of its iterations, or miss the program altogether.
 *
 * The kernel cannot vary a period by itself, and BPF cannot change one. So the recorder draws the period of each perf
 * event at random, and replaces it now and then with PERF_EVENT_IOC_PERIOD. That call has three properties that matter
 * here, which are the same from Linux 6.1 to 7.3:
 *
 * - It discards the progress towards the next sample. A clock or a hardware counter starts a whole new period, and a
 *   software counter takes a sample at its next event.
 * - The samples of a clock go on reporting the period with which the event was opened.
 * - It does not reach the copies of an event that threads and child processes have inherited.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum period_unit {
	PERIOD_NANOSECONDS,
	PERIOD_HARDWARE_EVENTS,
	PERIOD_SOFTWARE_EVENTS,
};

/* How to draw the periods of one sampled event. */
struct period_rule {
	enum period_unit unit;
	/* The period that gives the wanted average rate. It is 0 if the kernel chooses the periods. */
	uint64_t nominal;
	/* The largest share by which the rate of a clock or a hardware counter may differ from the average. */
	double spread;
	/* The state of erand48(). */
	unsigned short random_state[3];
};

/* The current period of one open perf event. Initialize it to all zeros. */
struct random_period {
	uint64_t period;
	/* How many nanoseconds or events each sample stands for. It includes the progress that a change discards. */
	uint64_t weight;
	/* The share by which the next rate will differ from the average, or 0 if that is still to be drawn. */
	double next_deviation;
	/* The event's count when the period was set. */
	uint64_t start_count;
};

/*
 * Each read or change of a per-CPU event interrupts that CPU and waits for it. The recorder therefore renews the
 * periods of only this many CPUs in each tick, in turn.
 */
#define RENEWED_CPUS_PER_TICK 16

/*
 * Draws the period that follows `current`, for an event whose count is now `count`. Consecutive rates lie equally far
 * above and below the average, so that even a short recording has about the average rate.
 */
struct random_period random_period_next(struct period_rule *rule, const struct random_period *current, uint64_t count);

/* Whether an event whose count is now `count` has had its period for long enough to be given another. */
bool random_period_is_due(const struct period_rule *rule, const struct random_period *current, uint64_t count);

/*
 * Gives the per-CPU perf event `fd` a new period if one is due, or in any case with `is_forced`. Returns whether it
 * did. Otherwise the event and `current` are unchanged.
 */
bool random_period_renew(struct period_rule *rule, struct random_period *current, int fd, bool is_forced);

#define INHERITED_PERIOD_LIMIT 2

/*
 * Draws the periods for an event that will be inherited, and so can never be renewed. Returns how many perf events to
 * open, each with one of `periods`. A clock is split into two timers whose rates add up to the wanted one, so that both
 * rates can be drawn from a wide range. Hardware counters are too scarce for that.
 */
size_t random_periods_for_inheritance(struct period_rule *rule, struct random_period periods[INHERITED_PERIOD_LIMIT]);
