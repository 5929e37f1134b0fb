#include "analysis/explain/outliers.h"

#include "base/array.h"
#include "query/resolve.h"

/* A span that is less deeply nested is preferred to the costliest span if it has more than this share of its cost. */
#define OUTER_COST_SHARE 0.7

/* A span that never ends, and that has this many spans inside it on average, is taken for one around a loop. */
#define LOOP_CHILD_COUNT 10

struct candidate_span {
	string_id name;
	struct distribution lengths;
	ARRAY(uint64_t) lower_bounds;
	/* The longest lower bound of an instance that spent most of its time outside other spans. */
	uint64_t longest_open_ns;
	bool is_async;
	/* How many spans began directly inside the instances. */
	uint64_t child_count;
	/* The sum of the instances' nesting depths. */
	uint64_t depth_sum;
	struct outliers outliers;
	/* The total time by which the tail exceeds the median, and the total length of all instances. */
	double cost_ns;
	double total_ns;
};

#define NOT_EXAMINED UINT32_MAX

struct span_lengths {
	/* Indexed by span name: the index of its candidate plus 1, NOT_EXAMINED, or 0 if it has not been seen yet. */
	uint32_t *candidate_numbers;
	ARRAY(struct candidate_span) candidates;
	const struct query *query;
	bool complete_only;
	/* How many more lengths the distributions may keep exactly. */
	size_t budget;
};

static void on_span_begin(void *context, struct span *span)
{
	struct span_lengths *all = context;
	if (!all->candidate_numbers[span->name]) {
		bool is_examined =
			!query_selection(all->query)->span ||
			query_selects_span(all->query, catalog_string(query_catalog(all->query), span->name));
		if (is_examined)
			arrput(all->candidates, (struct candidate_span){ .name = span->name });
		all->candidate_numbers[span->name] = is_examined ? (uint32_t)arrlenu(all->candidates) : NOT_EXAMINED;
	}
	uint32_t parent_number = span->parent ? all->candidate_numbers[span->parent->name] : NOT_EXAMINED;
	if (parent_number != NOT_EXAMINED)
		all->candidates[parent_number - 1].child_count++;
	/*
	 * The note is the nesting depth. A span that a thread opens while it works for an async span counts as nested
	 * in the async span.
	 */
	span->note = span->depth + (span->async ? span->async->depth + 1 : 0);
}

static void on_span_end(void *context, struct span *span)
{
	struct span_lengths *all = context;
	if (all->candidate_numbers[span->name] == NOT_EXAMINED || span->flags & SPAN_RECURSIVE)
		return;
	struct candidate_span *candidate = &all->candidates[all->candidate_numbers[span->name] - 1];
	struct window *endless_iteration = &candidate->outliers.endless_iteration;
	uint64_t length_ns = span_selected_length_ns(span);
	if (span->flags & SPAN_ITERATION && span->flags & SPAN_ABANDONED &&
	    length_ns > endless_iteration->end_ns - endless_iteration->start_ns)
		*endless_iteration = (struct window){ span->first_start_ns, span->end_ns };
	if (!(all->complete_only ? span_is_measured(span) : span_has_length(span)))
		return;

	candidate->depth_sum += span->note;
	candidate->total_ns += (double)length_ns;
	if (span_is_measured(span)) {
		distribution_add(&candidate->lengths, length_ns, &all->budget);
		return;
	}
	arrput(candidate->lower_bounds, length_ns);
	candidate->is_async = span->flags & SPAN_ASYNC;
	if (span->children_ns < length_ns / 2)
		candidate->longest_open_ns = MAX(candidate->longest_open_ns, length_ns);
}

static void summarize_lengths(struct candidate_span *candidate)
{
	struct distribution *lengths = &candidate->lengths;
	struct outliers *outliers = &candidate->outliers;
	outliers->measured_count = lengths->count;
	outliers->count = lengths->count + arrlenu(candidate->lower_bounds);
	outliers->median_ns = distribution_percentile(lengths, 50);
	outliers->lower_quartile_ns = distribution_percentile(lengths, 25);
	outliers->upper_quartile_ns = distribution_percentile(lengths, 75);
	outliers->threshold_ns = UINT64_MAX;
	lower_bounds_finish(&candidate->lower_bounds, lengths);
	outliers->max = lower_bounds_percentile(candidate->lower_bounds, lengths, 100);
}

/* This adds the lower bounds to the candidate's `lengths`. */
static void find_threshold_and_cost(struct candidate_span *candidate, enum pick pick, size_t *budget)
{
	struct distribution *lengths = &candidate->lengths;
	struct outliers *outliers = &candidate->outliers;
	if (outliers->count < OUTLIERS_MINIMUM_COUNT && !outliers->max.is_lower_bound)
		return;

	FOR_EACH(bound_ns, candidate->lower_bounds)
		distribution_add(lengths, *bound_ns, budget);
	AUTO_ARRAY(struct value_count) counts = distribution_value_counts(lengths);
	if (pick == PICK_P95 || pick == PICK_P99) {
		outliers->threshold_ns =
			MAX(distribution_percentile(lengths, pick == PICK_P95 ? 95 : 99), outliers->median_ns + 1);
		outliers->groups.tail = length_group_from(counts, outliers->threshold_ns, outliers->median_ns);
		outliers->groups.slow = outliers->groups.tail;
	} else {
		outliers->groups = slow_groups_find(counts, outliers->median_ns, outliers->lower_quartile_ns);
		outliers->threshold_ns = outliers->groups.slow.shortest_ns;
	}
	/*
	 * A span without a complete instance has no typical length to exceed. It counts as a hang, unless it may be
	 * meant to stay open: a span around the main loop, or an async span for a
	 * connection.
	 */
	if (outliers->measured_count)
		candidate->cost_ns = outliers->groups.tail.cost_ns;
	else if (!candidate->is_async && candidate->child_count < LOOP_CHILD_COUNT * outliers->count)
		candidate->cost_ns = (double)candidate->longest_open_ns;
	/*
	 * In an approximate distribution the threshold is the middle of a bucket. Lower it to take in the whole bucket.
	 */
	if (!distribution_is_exact(lengths) && outliers->threshold_ns != UINT64_MAX)
		outliers->threshold_ns -= (uint64_t)((double)outliers->threshold_ns * DISTRIBUTION_ERROR);
}

static double mean_depth(const struct candidate_span *candidate)
{
	return (double)candidate->depth_sum / (double)MAX(candidate->outliers.count, 1);
}

static bool costs_more(const struct candidate_span *left, const struct candidate_span *right)
{
	if (left->cost_ns != right->cost_ns)
		return left->cost_ns > right->cost_ns;
	bool left_has_enough = left->outliers.measured_count >= OUTLIERS_MINIMUM_COUNT;
	if (left_has_enough != (right->outliers.measured_count >= OUTLIERS_MINIMUM_COUNT))
		return left_has_enough;
	return left->total_ns > right->total_ns;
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

struct error *outliers_find(struct query *query, enum pick pick, bool complete_only, struct outliers *out)
{
	const struct catalog *catalog = query_catalog(query);
	struct span_lengths all = { .query = query, .complete_only = complete_only, .budget = DISTRIBUTION_BUDGET };
	AUTO_FREE uint32_t *candidate_numbers = NEW_ARRAY(uint32_t, catalog_count(catalog, TABLE_STRINGS));
	all.candidate_numbers = candidate_numbers;
	struct visitor visitor = { .context = &all,
		                   .can_repeat = true,
		                   .span_begin = on_span_begin,
		                   .span_end = on_span_end,
		                   .async_begin = on_span_begin,
		                   .async_end = on_span_end };
	struct error *error = query_run(query, &visitor);
	AUTO_ARRAY(struct candidate_span) candidates = all.candidates;
	FOR_EACH(candidate, candidates) {
		summarize_lengths(candidate);
		find_threshold_and_cost(candidate, pick, &all.budget);
		arrfree(candidate->lower_bounds);
		distribution_deinit(&candidate->lengths);
	}
	TRY(error);
	if (query_must_repeat(query))
		return outliers_find(query, pick, complete_only, out);
	if (!candidates && !query_selection(query)->span)
		return error_new("%s%s", describe_lack_of_spans(query_selection(query)),
		                 query_session(query)->features & FEATURE_OFF_CPU
		                         ? ". If the program hung before the recording began, `spperf report --profile "
		                           "wall` shows where"
		                         : "");
	if (!candidates) {
		*out = (struct outliers){ .span = query_selection(query)->span, .threshold_ns = UINT64_MAX };
		return NULL;
	}

	const struct candidate_span *chosen = choose_span(candidates);
	*out = chosen->outliers;
	out->is_complete_only = complete_only;
	out->span = catalog_string(catalog, chosen->name);
	FOR_EACH(other, candidates) {
		if (other != chosen && other->longest_open_ns > out->other_open_ns) {
			out->other_open_span = catalog_string(catalog, other->name);
			out->other_open_ns = other->longest_open_ns;
		}
	}
	return NULL;
}

enum instance_class outliers_classify(const struct outliers *outliers, const struct span *span)
{
	if (!(outliers->is_complete_only ? span_is_measured(span) : span_has_length(span)))
		return INSTANCE_LEFT_OUT;
	uint64_t length_ns = span_selected_length_ns(span);
	if (outliers->slow_serial ? span->serial == outliers->slow_serial : length_ns >= outliers->threshold_ns)
		return INSTANCE_SLOW;
	/* With very many instances the quartiles are approximate (see query/distribution.h), so allow for their error.
	 */
	uint64_t slack_ns = length_ns / 256;
	bool is_typical = span_is_measured(span) && length_ns + slack_ns >= outliers->lower_quartile_ns &&
	                  length_ns - slack_ns <= outliers->upper_quartile_ns;
	return is_typical ? INSTANCE_TYPICAL : INSTANCE_OTHER;
}
