/*
 * No fixed percentile tells slow from typical: one request in a thousand may be slow, or one in five. So the slow
 * instances start as the longest 1%. That set is widened to take in any group of instances that lies clearly apart from
 * the rest, and then narrowed to the instances that are much longer than the median.
 */
#include "analysis/explain/outliers.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "query/distribution.h"
#include "query/resolve.h"
#include "recording/reader.h"

/*
 * A slow instance is at least twice as long as the median. For long spans, such as frames, 20% longer is enough if the
 * difference is also a few milliseconds.
 */
#define SLOW_RATIO 2.0
#define LONG_SLOW_RATIO 1.2
#define LONG_SLOW_EXCESS_NS (4.0 * NS_PER_MS)

/*
 * A slow instance is also this many times further above the median than the lower quartile is below it. Lengths that
 * are spread evenly never reach that far.
 */
#define SPREADS_ABOVE_MEDIAN 3

/*
 * A group of instances lies apart if its shortest is GAP_RATIO times as long as the next shorter instance, or if
 * splitting the group off explains this share of the variance of all lengths.
 */
#define GAP_RATIO 2.0
#define SPLIT_VARIANCE_SHARE 0.8

/* A span that is less deeply nested is preferred to the costliest span if it has more than this share of its cost. */
#define OUTER_COST_SHARE 0.7

struct candidate_span {
	string_id name;
	struct distribution lengths;
	/* The sum of the instances' nesting depths. */
	uint64_t depth_sum;
	struct outliers outliers;
	/* The total time by which the slow instances exceed the median. */
	double cost_ns;
};

struct span_lengths {
	/* Indexed by span name: the index of its candidate plus 1, or 0 if it has none yet. */
	uint32_t *candidate_numbers;
	ARRAY(struct candidate_span) candidates;
	/* The only span to examine, or 0 for all spans. */
	string_id selected_name;
	/* How many more lengths the distributions may keep exactly. */
	size_t budget;
};

static void on_span_begin(void *context, struct span *span)
{
	struct span_lengths *all = context;
	if (all->selected_name && span->name != all->selected_name)
		return;
	if (!all->candidate_numbers[span->name]) {
		arrput(all->candidates, (struct candidate_span){ .name = span->name });
		all->candidate_numbers[span->name] = (uint32_t)arrlenu(all->candidates);
	}
	/*
	 * The note is the nesting depth. A span that a thread opens while it works for an async span counts as nested
	 * in the async span.
	 */
	span->note = span->depth + (span->async ? span->async->depth + 1 : 0);
}

static void on_span_end(void *context, struct span *span)
{
	struct span_lengths *all = context;
	if (!all->candidate_numbers[span->name] || !span_is_measured(span) || span->flags & SPAN_RECURSIVE)
		return;
	struct candidate_span *candidate = &all->candidates[all->candidate_numbers[span->name] - 1];
	distribution_add(&candidate->lengths, span_length_ns(span), &all->budget);
	candidate->depth_sum += span->note;
}

/*
 * Splits the lengths into the two groups that explain the most variance (Otsu's method). Returns the shortest length in
 * the upper group, or UINT64_MAX if no split explains enough.
 */
static uint64_t best_split(ARRAY(const struct value_count) steps, const struct distribution *lengths)
{
	double count = (double)lengths->count, sum = 0, variance = 0;
	FOR_EACH(step, steps)
		sum += (double)step->count * (double)step->value;
	FOR_EACH(step, steps) {
		double deviation = (double)step->value - sum / count;
		variance += (double)step->count * deviation * deviation;
	}

	uint64_t threshold_ns = UINT64_MAX;
	double best = SPLIT_VARIANCE_SHARE * variance, upper_count = 0, upper_sum = 0;
	for (ptrdiff_t i = arrlen(steps) - 1; i > 0; i--) {
		upper_count += (double)steps[i].count;
		upper_sum += (double)steps[i].count * (double)steps[i].value;
		double distance = upper_sum / upper_count - (sum - upper_sum) / (count - upper_count);
		double explained = upper_count * (count - upper_count) / count * distance * distance;
		if (explained > best) {
			best = explained;
			threshold_ns = steps[i].value;
		}
	}
	return threshold_ns;
}

static uint64_t slow_threshold(struct distribution *lengths, ARRAY(const struct value_count) steps,
                               const struct outliers *outliers)
{
	double median = (double)outliers->median_ns;
	double least = fmin(SLOW_RATIO * median, fmax(LONG_SLOW_RATIO * median, median + LONG_SLOW_EXCESS_NS));
	least = fmax(least, median + 1 + SPREADS_ABOVE_MEDIAN * (median - (double)outliers->lower_quartile_ns));

	uint64_t wanted_ns = distribution_at_rank(lengths, (int64_t)(lengths->count - (lengths->count - 1) / 100));
	wanted_ns = MIN(wanted_ns, best_split(steps, lengths));
	for (ptrdiff_t i = 1; i < arrlen(steps); i++) {
		double value = (double)steps[i].value;
		if (value >= least && (steps[i].value >= wanted_ns || value >= GAP_RATIO * (double)steps[i - 1].value))
			return steps[i].value;
	}
	return UINT64_MAX;
}

static void find_threshold_and_cost(struct candidate_span *candidate, enum pick pick)
{
	struct distribution *lengths = &candidate->lengths;
	struct outliers *outliers = &candidate->outliers;
	*outliers = (struct outliers){ .count = lengths->count,
		                       .median_ns = distribution_percentile(lengths, 50),
		                       .max_ns = lengths->maximum,
		                       .lower_quartile_ns = distribution_percentile(lengths, 25),
		                       .upper_quartile_ns = distribution_percentile(lengths, 75),
		                       .threshold_ns = UINT64_MAX };
	if (lengths->count < OUTLIERS_MINIMUM_COUNT)
		return;

	AUTO_ARRAY(struct value_count) steps = distribution_value_counts(lengths);
	if (pick == PICK_P95 || pick == PICK_P99)
		outliers->threshold_ns =
			MAX(distribution_percentile(lengths, pick == PICK_P95 ? 95 : 99), outliers->median_ns + 1);
	else
		outliers->threshold_ns = slow_threshold(lengths, steps, outliers);
	FOR_EACH(step, steps) {
		if (step->value >= outliers->threshold_ns)
			candidate->cost_ns += (double)step->count * (double)(step->value - outliers->median_ns);
	}
	/*
	 * In an approximate distribution the threshold is the middle of a bucket. Lower it to take in the whole bucket.
	 */
	if (!distribution_is_exact(lengths) && outliers->threshold_ns != UINT64_MAX)
		outliers->threshold_ns -= (uint64_t)((double)outliers->threshold_ns * DISTRIBUTION_ERROR);
}

static double mean_depth(const struct candidate_span *candidate)
{
	return (double)candidate->depth_sum / (double)MAX(candidate->lengths.count, 1);
}

static bool costs_more(const struct candidate_span *left, const struct candidate_span *right)
{
	if (left->cost_ns != right->cost_ns)
		return left->cost_ns > right->cost_ns;
	bool left_has_enough = left->lengths.count >= OUTLIERS_MINIMUM_COUNT;
	if (left_has_enough != (right->lengths.count >= OUTLIERS_MINIMUM_COUNT))
		return left_has_enough;
	return left->lengths.sum > right->lengths.sum;
}

static const struct candidate_span *choose_span(ARRAY(const struct candidate_span) candidates)
{
	const struct candidate_span *costliest = candidates;
	FOR_EACH(candidate, candidates) {
		if (costs_more(candidate, costliest))
			costliest = candidate;
	}
	const struct candidate_span *chosen = costliest;
	FOR_EACH(candidate, candidates) {
		if (candidate->cost_ns > OUTER_COST_SHARE * costliest->cost_ns &&
		    mean_depth(candidate) < mean_depth(chosen) - 0.5)
			chosen = candidate;
	}
	return chosen;
}

struct error *outliers_find(struct query *query, enum pick pick, struct outliers *out)
{
	struct catalog *catalog = recording_catalog(query_recording(query));
	struct span_lengths all = { .selected_name = catalog_add_string(catalog, query_selection(query)->span),
		                    .budget = DISTRIBUTION_BUDGET };
	AUTO_FREE uint32_t *candidate_numbers = NEW_ARRAY(uint32_t, catalog_count(catalog, TABLE_STRINGS));
	all.candidate_numbers = candidate_numbers;
	struct visitor visitor = { .context = &all,
		                   .span_begin = on_span_begin,
		                   .span_end = on_span_end,
		                   .async_begin = on_span_begin,
		                   .async_end = on_span_end };
	struct error *error = query_run(query, &visitor);
	AUTO_ARRAY(struct candidate_span) candidates = all.candidates;
	FOR_EACH(candidate, candidates) {
		find_threshold_and_cost(candidate, pick);
		distribution_deinit(&candidate->lengths);
	}
	TRY(error);
	if (!candidates && !all.selected_name)
		return error_new("%s", describe_lack_of_spans(query_selection(query)));
	if (!candidates) {
		*out = (struct outliers){ .span = catalog_string(catalog, all.selected_name),
			                  .threshold_ns = UINT64_MAX };
		return NULL;
	}

	const struct candidate_span *chosen = choose_span(candidates);
	*out = chosen->outliers;
	out->span = catalog_string(catalog, chosen->name);
	return NULL;
}
