#include "capture/perf/random_period.h"

#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "system/perf/event_spec.h"

/* A period is kept for at least this many samples, so that the progress that a change discards is a small share. */
#define SAMPLES_PER_PERIOD 64

/*
 * The weights of a software counter are small whole numbers, which cannot make up for the extra sample after a change.
 * Keeping the period for this many samples limits the error to 0.1%.
 */
#define SAMPLES_PER_SOFTWARE_PERIOD 500

/* The periods of software counters are short, so their range must be wide to hold several primes. */
#define SOFTWARE_SPREAD (1.0 / 3)

/* A hardware counter that keeps its period stays this close to the wanted rate. */
#define INHERITED_HARDWARE_SPREAD 0.05

/* The range of the share of the samples that the faster of two inherited timers takes. */
#define LOWEST_TIMER_SHARE 0.55
#define HIGHEST_TIMER_SHARE 0.8

/* A long period with no factor up to this is as good as a prime, and much quicker to find. */
#define LARGEST_TESTED_FACTOR 255

/* The kernel refuses a period of 2^63 or more. */
#define LONGEST_PERIOD 0x1p62

static double draw_between(struct period_rule *rule, double low, double high)
{
	return low + (high - low) * erand48(rule->random_state);
}

static uint64_t round_period(double period)
{
	return (uint64_t)fmin(period + 0.5, LONGEST_PERIOD);
}

/* Divisors of the nominal period are avoided too, since a round number is a likely length for a program's loop. */
static bool is_usable_count(uint64_t period, uint64_t nominal)
{
	if (period % 2 == 0 || (period > 1 && nominal % period == 0))
		return false;
	for (uint64_t factor = 3; factor <= LARGEST_TESTED_FACTOR && factor * factor <= period; factor += 2)
		if (period % factor == 0)
			return false;
	return true;
}

/*
 * Counts repeat exactly from one iteration of a loop to the next. A prime period visits every event of the loop in
 * turn, unless the loop's length is a multiple of it.
 */
static uint64_t nearest_prime(uint64_t period, uint64_t nominal)
{
	for (uint64_t distance = 0;; distance++) {
		if (is_usable_count(period + distance, nominal))
			return period + distance;
		if (distance < period && is_usable_count(period - distance, nominal))
			return period - distance;
	}
}

static uint64_t usable_period(const struct period_rule *rule, double period)
{
	if (rule->unit == PERIOD_NANOSECONDS)
		return MAX(round_period(period), SHORTEST_CLOCK_PERIOD_NS);
	return nearest_prime(round_period(period), rule->nominal);
}

struct random_period random_period_next(struct period_rule *rule, const struct random_period *current, uint64_t count)
{
	bool is_software = rule->unit == PERIOD_SOFTWARE_EVENTS;
	double spread = is_software ? SOFTWARE_SPREAD : rule->spread;
	double deviation = current->next_deviation ?: draw_between(rule, -spread, spread);
	/*
	 * The next change will discard half a period on average. The period is shortened and the weight is not, which
	 * makes up for that if this period lasts for as many samples as the previous one did.
	 */
	double sample_count = current->period ? (double)(count - current->start_count) / (double)current->period : 0;
	double scale = is_software ? 1 : 1 + 0.5 / fmax(sample_count, SAMPLES_PER_PERIOD);
	uint64_t period = usable_period(rule, (double)rule->nominal / (1 + deviation) / scale);
	return (struct random_period){ .period = period,
		                       .weight = round_period((double)period * scale),
		                       .next_deviation = current->next_deviation ? 0 : -deviation,
		                       .start_count = count };
}

bool random_period_is_due(const struct period_rule *rule, const struct random_period *current, uint64_t count)
{
	/* Measuring in nominal periods gives high and low rates the same time. */
	uint64_t needed = rule->unit == PERIOD_SOFTWARE_EVENTS ? SAMPLES_PER_SOFTWARE_PERIOD : SAMPLES_PER_PERIOD;
	return rule->nominal > 1 && (count - current->start_count) / rule->nominal >= needed;
}

bool random_period_renew(struct period_rule *rule, struct random_period *current, int fd, bool is_forced)
{
	/* The count comes first, and the event's read_format may add two times. */
	uint64_t values[3];
	if (!rule->nominal || read(fd, values, sizeof(values)) < (ssize_t)sizeof(values[0]))
		return false;
	if (!is_forced && !random_period_is_due(rule, current, values[0]))
		return false;
	struct random_period next = random_period_next(rule, current, values[0]);
	if (ioctl(fd, PERF_EVENT_IOC_PERIOD, &next.period) != 0)
		return false;
	*current = next;
	return true;
}

size_t random_periods_for_inheritance(struct period_rule *rule, struct random_period periods[INHERITED_PERIOD_LIMIT])
{
	double nominal = (double)rule->nominal;
	if (rule->unit == PERIOD_NANOSECONDS) {
		double share = draw_between(rule, LOWEST_TIMER_SHARE, HIGHEST_TIMER_SHARE);
		periods[0] = (struct random_period){ .period = round_period(nominal / share), .weight = rule->nominal };
		periods[1] = periods[0];
		periods[1].period = round_period(nominal / (1 - share));
		return 2;
	}
	double spread = rule->unit == PERIOD_SOFTWARE_EVENTS ? SOFTWARE_SPREAD : INHERITED_HARDWARE_SPREAD;
	uint64_t period = rule->nominal ? usable_period(rule, nominal / (1 + draw_between(rule, -spread, spread))) : 0;
	periods[0] = (struct random_period){ .period = period, .weight = period };
	return 1;
}
