/*
 * No fixed percentile tells slow from typical: one request in a thousand may be slow, or one in five. So the slow
 * ones are the top 1%, widened to take in any group that lies clearly apart from the rest, and narrowed to those that
 * are much longer than the median.
 */
#include "analysis/explain/outliers.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "query/distribution.h"
#include "query/resolve.h"
#include "recording/reader.h"

/* Much longer is twice as long. For long spans, such as frames, a fifth will do if it is a few milliseconds. */
#define SLOW_RATIO 2.0
#define LONG_SLOW_RATIO 1.2
#define LONG_SLOW_EXCESS_NS (4.0 * NS_PER_MS)

/* And it is this many times further above the median than the lower quartile is below: no even spread reaches it. */
#define SPREADS_ABOVE_MEDIAN 3

/* Two groups lie apart if no length falls between these ratios, or if the split explains this share of the variance. */
#define GAP_RATIO 2.0
#define SPLIT_VARIANCE_SHARE 0.8

/* A span is preferred to those inside it if its tail costs at least this share of theirs. */
#define OUTER_COST_SHARE 0.7

struct candidate {
	string_id name;
	struct distribution lengths;
	uint64_t depth_sum;
	struct outliers outliers;
	double cost_ns;
};

struct survey {
	/* By name: 1 more than the index of its candidate. */
	uint32_t *numbers;
	ARRAY(struct candidate) candidates;
	string_id only;
	size_t budget;
};

static void begin_span(void *context, struct span *span)
{
	struct survey *survey = context;
	if (survey->only && span->name != survey->only)
		return;
	if (!survey->numbers[span->name]) {
		arrput(survey->candidates, (struct candidate){ .name = span->name });
		survey->numbers[span->name] = (uint32_t)arrlenu(survey->candidates);
	}
	/* A span that a thread opens while it works for an async one lies inside that. */
	span->note = span->depth + (span->async ? span->async->depth + 1 : 0);
}

static void end_span(void *context, struct span *span)
{
	struct survey *survey = context;
	if (!survey->numbers[span->name] || !span_is_measured(span) || span->flags & SPAN_RECURSIVE)
		return;
	struct candidate *candidate = &survey->candidates[survey->numbers[span->name] - 1];
	distribution_add(&candidate->lengths, span_length_ns(span), &survey->budget);
	candidate->depth_sum += span->note;
}

/* The least length of the upper group of the split that explains most variance (Otsu's), if that is enough. */
static uint64_t best_split(ARRAY(const struct step) steps, const struct distribution *lengths)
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

static uint64_t slow_threshold(struct distribution *lengths, ARRAY(const struct step) steps,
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

static void judge(struct candidate *candidate, enum pick pick)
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

	AUTO_ARRAY(struct step) steps = distribution_steps(lengths);
	if (pick == PICK_P95 || pick == PICK_P99)
		outliers->threshold_ns =
			MAX(distribution_percentile(lengths, pick == PICK_P95 ? 95 : 99), outliers->median_ns + 1);
	else
		outliers->threshold_ns = slow_threshold(lengths, steps, outliers);
	FOR_EACH(step, steps) {
		if (step->value >= outliers->threshold_ns)
			candidate->cost_ns += (double)step->count * (double)(step->value - outliers->median_ns);
	}
	/* The threshold is the middle of a bucket, whose lower half is slow too. */
	if (!distribution_is_exact(lengths) && outliers->threshold_ns != UINT64_MAX)
		outliers->threshold_ns -= (uint64_t)((double)outliers->threshold_ns * DISTRIBUTION_ERROR);
}

static double mean_depth(const struct candidate *candidate)
{
	return (double)candidate->depth_sum / (double)MAX(candidate->lengths.count, 1);
}

static bool costs_more(const struct candidate *left, const struct candidate *right)
{
	if (left->cost_ns != right->cost_ns)
		return left->cost_ns > right->cost_ns;
	bool left_has_enough = left->lengths.count >= OUTLIERS_MINIMUM_COUNT;
	if (left_has_enough != (right->lengths.count >= OUTLIERS_MINIMUM_COUNT))
		return left_has_enough;
	return left->lengths.sum > right->lengths.sum;
}

static const struct candidate *choose(ARRAY(const struct candidate) candidates)
{
	const struct candidate *costliest = candidates;
	FOR_EACH(candidate, candidates) {
		if (costs_more(candidate, costliest))
			costliest = candidate;
	}
	const struct candidate *chosen = costliest;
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
	struct survey survey = { .only = catalog_add_string(catalog, query_selection(query)->span),
		                 .budget = DISTRIBUTION_BUDGET };
	AUTO_FREE uint32_t *numbers = NEW_ARRAY(uint32_t, catalog_count(catalog, TABLE_STRINGS));
	survey.numbers = numbers;
	struct visitor visitor = { .context = &survey,
		                   .span_begin = begin_span,
		                   .span_end = end_span,
		                   .async_begin = begin_span,
		                   .async_end = end_span };
	struct error *error = query_run(query, &visitor);
	AUTO_ARRAY(struct candidate) candidates = survey.candidates;
	FOR_EACH(candidate, candidates) {
		judge(candidate, pick);
		distribution_deinit(&candidate->lengths);
	}
	TRY(error);
	if (!candidates && !survey.only)
		return error_new("%s", describe_lack_of_spans(query_selection(query)));
	if (!candidates) {
		*out = (struct outliers){ .span = catalog_string(catalog, survey.only), .threshold_ns = UINT64_MAX };
		return NULL;
	}

	const struct candidate *chosen = choose(candidates);
	*out = chosen->outliers;
	out->span = catalog_string(catalog, chosen->name);
	return NULL;
}
