#include "analysis/explain/counters_and_marks.h"

#include <math.h>

#include "analysis/explain/chance.h"

/*
 * A counter's value is compared with its values in this many typical instances before it, and in as many after it. It
 * must stand out from both groups, which the value of a counter that only drifts with time never does.
 */
#define NEIGHBOURS 8

/* A value stands out from a group if it is this many interquartile ranges, and this share, away from its median. */
#define UNUSUAL_RANGES 3
#define UNUSUAL_SHARE 0.2

/* How many times as often as usual a mark must occur. */
#define MARK_RATE_RATIO 3

/* A counter's value in an instance that began at `start_ns`. */
struct timed_value {
	uint64_t start_ns;
	double value;
};

static int compare_values(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/* This sorts the values, of which there must be at least one. */
static double median_of(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_values);
	return values[count / 2];
}

/* 1 if the value is unusually high for typical[first] to typical[end - 1], -1 if it is unusually low, and else 0. */
static int deviation_from(ARRAY(const struct timed_value) typical, size_t first, size_t end, double value)
{
	if (first >= end)
		return 0;
	double group[NEIGHBOURS];
	size_t count = end - first;
	for (size_t i = 0; i < count; i++)
		group[i] = typical[first + i].value;
	double median = median_of(group, count), range = group[count * 3 / 4] - group[count / 4];
	double margin = fmax(UNUSUAL_RANGES * range, UNUSUAL_SHARE * fabs(median));
	return (value > median + margin) - (value < median - margin);
}

/* Compares a value with the typical ones before the index `before`, and with those from the index `after` on. */
static int deviation_between(ARRAY(const struct timed_value) typical, size_t before, size_t after, double value)
{
	int earlier = deviation_from(typical, before - MIN(before, NEIGHBOURS), before, value);
	if (!earlier)
		return 0;
	return deviation_from(typical, after, MIN(after + NEIGHBOURS, arrlenu(typical)), value) == earlier ? earlier
	                                                                                                   : 0;
}

/*
 * For a value that comes before all typical ones, or after all: compares it with the nearest. Drift could explain the
 * result, so it adds to the hits but not to the evidence. For any other `position` it gives 0.
 */
static int deviation_at_edge(ARRAY(const struct timed_value) typical, size_t position, double value)
{
	size_t count = arrlenu(typical), nearest = MIN(count, NEIGHBOURS);
	if (position == count)
		return deviation_from(typical, count - nearest, count, value);
	return position ? 0 : deviation_from(typical, 0, nearest, value);
}

/* The chance that so many slow periods have a property which `typical_hits` of `typical_count` instances have. */
static double chance_of_period_hits(const struct slow_periods *periods, double period_hits, double typical_hits,
                                    double typical_count)
{
	/* A period with several instances has that many opportunities. */
	double period_count = (double)arrlenu(periods->periods);
	double probability = (typical_hits + 1) / (typical_count + 1);
	return chance_of_successes(period_hits, period_count,
	                           1 - pow(1 - probability, (double)arrlenu(periods->slow) / period_count));
}

/* Counts the slow instances that have some property, and their periods. Add the instances in their order. */
struct hit_tally {
	uint64_t instances;
	double periods;
	uint32_t last_period;
};

/* Returns whether the instance is the first of its period to be added. */
static bool tally_add(struct hit_tally *tally, const struct timed_instance *instance)
{
	bool is_first = !tally->instances++ || instance->period != tally->last_period;
	tally->periods += is_first;
	tally->last_period = instance->period;
	return is_first;
}

/* Tests whether slow instances have unusual values in one direction: high ones for 1, and low ones for -1. */
static void test_counter(const struct instant_series_set *set, const struct instant_series *counter,
                         ARRAY(const struct timed_value) typical, int direction,
                         ARRAY(struct counter_difference) *found)
{
	const struct slow_periods *periods = set->periods;
	AUTO_ARRAY(double) slow_values = NULL;
	struct hit_tally tally = { 0 };
	for (size_t i = 0, next = 0; i < arrlenu(periods->slow); i++) {
		while (next < arrlenu(typical) && typical[next].start_ns < periods->slow[i].time.start_ns)
			next++;
		if (deviation_between(typical, next, next, counter->readings[i].value) == direction) {
			tally_add(&tally, &periods->slow[i]);
			arrput(slow_values, counter->readings[i].value);
		} else if (deviation_at_edge(typical, next, counter->readings[i].value) == direction) {
			arrput(slow_values, counter->readings[i].value);
		}
	}
	if (!slow_values)
		return;

	AUTO_ARRAY(double) typical_values = NULL;
	double typical_hits = 0;
	for (size_t i = 0; i < arrlenu(typical); i++) {
		typical_hits += deviation_between(typical, i, i + 1, typical[i].value) == direction;
		arrput(typical_values, typical[i].value);
	}
	double chance = chance_of_period_hits(periods, tally.periods, typical_hits, (double)arrlenu(typical));
	if (!typical_values || chance * (double)arrlenu(set->counters) > SIGNIFICANT_CHANCE)
		return;
	struct counter_difference difference = { .name = catalog_string(set->catalog, counter->key.name),
		                                 .pid = counter->key.pid,
		                                 .hits = arrlenu(slow_values),
		                                 .slow_value = median_of(slow_values, arrlenu(slow_values)),
		                                 .typical_value = median_of(typical_values, arrlenu(typical_values)) };
	arrput(*found, difference);
}

static int compare_counters(const void *left, const void *right)
{
	return COMPARE(((const struct counter_difference *)right)->hits,
	               ((const struct counter_difference *)left)->hits);
}

ARRAY(struct counter_difference) counter_differences_find(const struct instant_series_set *set)
{
	const struct slow_periods *periods = set->periods;
	ARRAY(struct counter_difference) found = NULL;
	FOR_EACH(counter, set->counters) {
		AUTO_ARRAY(struct timed_value) typical = NULL;
		for (size_t i = 0; i < arrlenu(periods->typical); i++) {
			double value = counter->readings[arrlenu(periods->slow) + i].value;
			if (!isnan(value))
				arrput(typical, ((struct timed_value){ periods->typical[i].time.start_ns, value }));
		}
		test_counter(set, counter, typical, 1, &found);
		test_counter(set, counter, typical, -1, &found);
	}
	ARRAY_SORT(found, compare_counters);
	return found;
}

/* A mark in all typical instances together. */
struct typical_marks {
	double count;
	double length_ns;
	/* How many of the instances have it in their head. */
	double heads;
};

static struct typical_marks typical_marks_of(const struct slow_periods *periods, const struct instant_series *mark)
{
	struct typical_marks typical = { 0 };
	for (size_t i = 0; i < arrlenu(periods->typical); i++) {
		const struct series_reading *reading = &mark->readings[arrlenu(periods->slow) + i];
		typical.count += reading->value;
		typical.length_ns += window_length_ns(periods->typical[i].time);
		typical.heads += reading->in_head > 0;
	}
	return typical;
}

/* The result of one test of a mark. */
struct mark_test {
	struct hit_tally tally;
	/* How often the mark fell in the instances of the tally. */
	double count;
	double chance;
};

/* Tests whether the mark comes at a higher rate in slow instances, which a periodic mark does not. */
static struct mark_test test_mark_rate(const struct slow_periods *periods, const struct instant_series *mark,
                                       const struct typical_marks *typical)
{
	double rate = fmax(typical->count / fmax(typical->length_ns, 1),
	                   (mark->value - mark->in_slow_periods) / fmax(periods->total_ns - periods->slow_ns, 1));
	struct mark_test test = { .chance = 1 };
	AUTO_ARRAY(double) chances = NULL;
	for (size_t i = 0; i < arrlenu(periods->slow); i++) {
		const struct timed_instance *instance = &periods->slow[i];
		if (mark->readings[i].value <= MARK_RATE_RATIO * rate * window_length_ns(instance->time))
			continue;
		test.count += mark->readings[i].value;
		if (tally_add(&test.tally, instance))
			arrput(chances, chance_of_period(periods, instance->period));
	}
	/* Marks may come in clusters. The trials are as many clusters of the size seen as all of the marks make. */
	if (chances)
		test.chance = chance_of_best_trials(chances, mark->value * (double)test.tally.instances / test.count);
	return test;
}

/*
 * Tests whether more slow instances than typical ones have the mark in their head. This finds a mark such as "cache
 * miss", which comes at most once however long the instance lasts, and so has no higher rate in slow ones.
 */
static struct mark_test test_mark_heads(const struct slow_periods *periods, const struct instant_series *mark,
                                        const struct typical_marks *typical)
{
	struct mark_test test = { .chance = 1 };
	for (size_t i = 0; i < arrlenu(periods->slow); i++) {
		if (mark->readings[i].in_head > 0) {
			tally_add(&test.tally, &periods->slow[i]);
			test.count += mark->readings[i].value;
		}
	}
	double typical_count = (double)arrlenu(periods->typical);
	if ((double)test.tally.instances * typical_count >=
	    MARK_RATE_RATIO * typical->heads * (double)arrlenu(periods->slow))
		test.chance = chance_of_period_hits(periods, test.tally.periods, typical->heads, typical_count);
	return test;
}

static int compare_marks(const void *left, const void *right)
{
	return COMPARE(((const struct mark_difference *)right)->hits, ((const struct mark_difference *)left)->hits);
}

ARRAY(struct mark_difference) mark_differences_find(const struct instant_series_set *set)
{
	const struct slow_periods *periods = set->periods;
	ARRAY(struct mark_difference) found = NULL;
	FOR_EACH(mark, set->marks) {
		struct typical_marks typical = typical_marks_of(periods, mark);
		struct mark_test tests[] = { test_mark_rate(periods, mark, &typical),
			                     test_mark_heads(periods, mark, &typical) };
		struct mark_test best = { 0 };
		for (size_t i = 0; i < COUNT_OF(tests); i++) {
			if (tests[i].chance * (double)arrlenu(set->marks) <= SIGNIFICANT_CHANCE &&
			    tests[i].tally.instances > best.tally.instances)
				best = tests[i];
		}
		if (!best.tally.instances)
			continue;
		struct mark_difference difference = {
			.name = catalog_string(set->catalog, mark->key.name),
			.thread = mark->thread,
			.hits = best.tally.instances,
			.slow_count = best.count / (double)best.tally.instances,
			.typical_count = typical.count / fmax((double)arrlenu(periods->typical), 1),
		};
		arrput(found, difference);
	}
	ARRAY_SORT(found, compare_marks);
	return found;
}
