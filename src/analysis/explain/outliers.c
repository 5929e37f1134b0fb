#include "analysis/explain/outliers.h"

#include <math.h>

#include "base/array.h"
#include "model/go_spans.h"
#include "query/resolve.h"

/* A span that is less deeply nested is preferred to the costliest span if it has more than this share of its cost. */
#define OUTER_COST_SHARE 0.7

/* A span that never ends, and that has this many spans inside it on average, is taken for one around a loop. */
#define LOOP_CHILD_COUNT 10

/* An instance is nearly slow if it has this many times the upper quartile, and this share of the slow threshold. */
#define NEARLY_SLOW_QUARTILES 3
#define NEARLY_SLOW_THRESHOLD_SHARE 0.25

struct candidate_span {
	string_id name;
	struct distribution lengths;
	ARRAY(uint64_t) lower_bounds;
	/* The instances that the user chose as the slow ones. They are in neither of the members above. */
	struct distribution chosen_lengths;
	struct known_length longest_chosen;
	/* The longest lower bound of an instance that spent most of its time outside other spans. */
	uint64_t longest_open_ns;
	bool is_async;
	bool is_go_pause;
	/* SPAN_REQUEST or SPAN_CALL, if the instances have one of them. */
	uint32_t socket_flags;
	/* How many of the instances the calls of requests with another name caused. */
	uint64_t called_count;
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
	bool has_instants;
	struct instance_sample *sample;
	bool keeps_inner_requests;
	/* As in struct outliers. */
	struct instance_filter examined;
	struct instance_filter chosen;
	/* How many more lengths the distributions may keep exactly. */
	size_t budget;
};

static void on_event(void *all, const struct event *event)
{
	((struct span_lengths *)all)->has_instants |= event->kind == EVENT_COUNTER || event->kind == EVENT_MARK;
}

static void on_span_begin(void *context, struct span *span)
{
	struct span_lengths *all = context;
	if (!all->candidate_numbers[span->name]) {
		const char *name = catalog_string(query_catalog(all->query), span->name);
		bool is_examined = !query_selection(all->query)->span || query_selects_span(all->query, name);
		if (is_examined)
			arrput(all->candidates,
			       ((struct candidate_span){ .name = span->name, .is_go_pause = is_go_pause_span(name) }));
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

/* Whether the request served a call of another request with its name, and so is a part of that one. */
static bool is_inner_request(const struct span *span)
{
	return span->caller && span->caller == span->name;
}

static void on_span_end(void *context, struct span *span)
{
	struct span_lengths *all = context;
	instance_sample_note(all->sample, span);
	if (all->candidate_numbers[span->name] == NOT_EXAMINED || span->flags & SPAN_RECURSIVE ||
	    !instance_filter_matches(&all->examined, span))
		return;
	struct candidate_span *candidate = &all->candidates[all->candidate_numbers[span->name] - 1];
	candidate->socket_flags |= span->flags & (SPAN_REQUEST | SPAN_CALL);
	candidate->called_count += span->caller && !is_inner_request(span);
	if (is_inner_request(span) && !all->keeps_inner_requests) {
		candidate->outliers.inner_count++;
		candidate->outliers.inner_pid = catalog_thread(query_catalog(all->query), span->thread)->pid;
		return;
	}
	struct window *endless_iteration = &candidate->outliers.endless_iteration;
	uint64_t length_ns = span_selected_length_ns(span);
	if (span->flags & SPAN_ITERATION && span->flags & SPAN_ABANDONED &&
	    length_ns > endless_iteration->end_ns - endless_iteration->start_ns)
		*endless_iteration = (struct window){ span->first_start_ns, span->end_ns };
	if (!(all->complete_only ? span_is_measured(span) : span_has_length(span)))
		return;

	candidate->depth_sum += span->note;
	candidate->total_ns += (double)length_ns;
	if (instance_filter_is_set(&all->chosen) && instance_filter_matches(&all->chosen, span)) {
		distribution_add(&candidate->chosen_lengths, length_ns, &all->budget);
		if (length_ns >= candidate->longest_chosen.ns)
			candidate->longest_chosen = (struct known_length){ length_ns, span_is_lower_bound(span) };
	} else if (span_is_measured(span)) {
		distribution_add(&candidate->lengths, length_ns, &all->budget);
	} else {
		arrput(candidate->lower_bounds, length_ns);
	}
	if (span_is_measured(span))
		return;
	candidate->is_async = span->flags & SPAN_ASYNC;
	if (span->children_ns < length_ns / 2)
		candidate->longest_open_ns = MAX(candidate->longest_open_ns, length_ns);
}

static void summarize_lengths(struct candidate_span *candidate)
{
	struct distribution *lengths = &candidate->lengths;
	struct outliers *outliers = &candidate->outliers;
	outliers->measured_count = lengths->count;
	outliers->chosen_count = candidate->chosen_lengths.count;
	outliers->count = lengths->count + arrlenu(candidate->lower_bounds) + outliers->chosen_count;
	outliers->median_ns = distribution_percentile(lengths, 50);
	outliers->lower_quartile_ns = distribution_percentile(lengths, 25);
	outliers->upper_quartile_ns = distribution_percentile(lengths, 75);
	outliers->top_ns = distribution_percentile(lengths, 99.9);
	outliers->threshold_ns = UINT64_MAX;
	lower_bounds_finish(&candidate->lower_bounds, lengths);
	outliers->max = lower_bounds_percentile(candidate->lower_bounds, lengths, 100);
	if (candidate->longest_chosen.ns > outliers->max.ns)
		outliers->max = candidate->longest_chosen;
}

/*
 * A span without a complete instance has no typical length to exceed. It counts as a hang, unless it may be meant to
 * stay open: a span around the main loop, or an async span for a connection.
 */
static double cost_of(const struct candidate_span *candidate)
{
	const struct outliers *outliers = &candidate->outliers;
	if (outliers->measured_count)
		return MAX(outliers->groups.tail.cost_ns, 0.0);
	bool is_hang = (!candidate->is_async || candidate->socket_flags & SPAN_REQUEST) &&
	               candidate->child_count < LOOP_CHILD_COUNT * outliers->count;
	return is_hang ? (double)candidate->longest_open_ns : 0;
}

static uint64_t percentile_of(struct distribution *lengths, enum pick pick)
{
	return distribution_percentile(lengths, pick == PICK_P95 ? 95 : 99);
}

/*
 * In an approximate distribution the threshold is the middle of a bucket. This lowers it to take in the whole bucket.
 */
static void allow_for_error(const struct distribution *lengths, uint64_t *threshold_ns)
{
	if (!distribution_is_exact(lengths) && *threshold_ns != UINT64_MAX)
		*threshold_ns -= (uint64_t)((double)*threshold_ns * DISTRIBUTION_ERROR);
}

static void take_chosen_as_slow(struct candidate_span *candidate, enum pick pick)
{
	struct distribution *lengths = &candidate->chosen_lengths;
	struct outliers *outliers = &candidate->outliers;
	outliers->threshold_ns = pick == PICK_P95 || pick == PICK_P99 ? percentile_of(lengths, pick) : 0;
	AUTO_ARRAY(struct value_count) counts = distribution_value_counts(lengths);
	outliers->groups.tail = length_group_from(counts, outliers->threshold_ns, outliers->median_ns);
	outliers->groups.slow = outliers->groups.tail;
	candidate->cost_ns = cost_of(candidate);
	allow_for_error(lengths, &outliers->threshold_ns);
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
		outliers->threshold_ns = MAX(percentile_of(lengths, pick), outliers->median_ns + 1);
		outliers->groups.tail = length_group_from(counts, outliers->threshold_ns, outliers->median_ns);
		outliers->groups.slow = outliers->groups.tail;
	} else {
		outliers->groups = slow_groups_find(counts, outliers->median_ns, outliers->lower_quartile_ns);
		outliers->threshold_ns = outliers->groups.slow.shortest_ns;
	}
	candidate->cost_ns = cost_of(candidate);
	allow_for_error(lengths, &outliers->threshold_ns);
}

static double mean_depth(const struct candidate_span *candidate)
{
	return (double)candidate->depth_sum / (double)MAX(candidate->outliers.count, 1);
}

/* A span of an earlier rank is chosen over one of a later rank, whatever their costs. */
enum span_rank {
	RANK_OWN_SPAN,
	RANK_FRONT_REQUEST,
	RANK_CALLED_REQUEST,
	RANK_CALL,
	RANK_GO_PAUSE,
	RANK_END,
};

static unsigned rank_of(const struct candidate_span *candidate)
{
	enum span_rank rank = candidate->is_go_pause ? RANK_GO_PAUSE : RANK_OWN_SPAN;
	if (candidate->socket_flags & SPAN_CALL)
		rank = RANK_CALL;
	else if (candidate->socket_flags)
		rank = candidate->called_count > candidate->outliers.count / 2 ? RANK_CALLED_REQUEST
		                                                               : RANK_FRONT_REQUEST;
	bool has_enough = candidate->cost_ns > 0 || candidate->outliers.measured_count >= OUTLIERS_MINIMUM_COUNT;
	return has_enough ? rank : RANK_END + rank;
}

static bool costs_more(const struct candidate_span *left, const struct candidate_span *right)
{
	if (rank_of(left) != rank_of(right))
		return rank_of(left) < rank_of(right);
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
		if (rank_of(candidate) == rank_of(costliest) &&
		    candidate->cost_ns > OUTER_COST_SHARE * costliest->cost_ns &&
		    mean_depth(candidate) < mean_depth(chosen) - 0.5)
			chosen = candidate;
	}
	return chosen;
}

/* Reads the lengths, and returns the spans that have an instance which the user's options allow to be slow. */
static struct error *find_candidates(struct query *query, enum pick pick, struct span_lengths all,
                                     ARRAY(struct candidate_span) *out)
{
	AUTO_FREE uint32_t *candidate_numbers = NEW_ARRAY(uint32_t, catalog_count(query_catalog(query), TABLE_STRINGS));
	all.query = query;
	all.budget = DISTRIBUTION_BUDGET;
	all.candidate_numbers = candidate_numbers;
	struct visitor visitor = { .context = &all,
		                   .can_repeat = true,
		                   .event = on_event,
		                   .span_begin = on_span_begin,
		                   .span_end = on_span_end,
		                   .async_begin = on_span_begin,
		                   .async_end = on_span_end };
	struct error *error = query_run(query, &visitor);
	FOR_EACH(candidate, all.candidates) {
		candidate->outliers.has_instants = all.has_instants;
		summarize_lengths(candidate);
		if (candidate->outliers.chosen_count)
			take_chosen_as_slow(candidate, pick);
		else
			find_threshold_and_cost(candidate, pick, &all.budget);
		arrfree(candidate->lower_bounds);
		distribution_deinit(&candidate->lengths);
		distribution_deinit(&candidate->chosen_lengths);
		if (instance_filter_is_set(&all.chosen)
		            ? candidate->outliers.chosen_count
		            : candidate->outliers.count || !instance_filter_is_set(&all.examined))
			arrput(*out, *candidate);
	}
	arrfree(all.candidates);
	return error;
}

static struct error *take_no_candidate(struct query *query, struct outliers *out)
{
	if (instance_filter_is_set(query_instance_filter(query))) {
		TRY(query_check_matches(query));
		return error_new("the matching instances cannot be compared: each lost its end, or lies inside another "
		                 "of its name (`spperf report` with the same options shows what they did)");
	}
	if (!query_selection(query)->span)
		return error_new("%s%s", describe_lack_of_spans(query_catalog(query), query_selection(query)),
		                 query_session(query)->features & FEATURE_OFF_CPU
		                         ? ". If the program hung before the recording began, `spperf report --profile "
		                           "wall` shows where"
		                         : "");
	*out = (struct outliers){ .span = query_selection(query)->span, .threshold_ns = UINT64_MAX };
	return NULL;
}

static void list_other_requests(const struct catalog *catalog, ARRAY(const struct candidate_span) candidates,
                                const struct candidate_span *chosen, struct outliers *out)
{
	size_t count = 0;
	FOR_EACH(other, candidates) {
		if (other != chosen && other->socket_flags & SPAN_REQUEST && other->outliers.count &&
		    count < OTHER_REQUEST_LIMIT)
			out->other_requests[count++] =
				(struct other_request){ catalog_string(catalog, other->name), other->outliers.count,
				                        other->outliers.max.ns };
	}
}

/* `wanted` has only `complete_only`, `keeps_inner_requests`, `sample` and the two filters set. */
static struct error *examine(struct query *query, enum pick pick, struct span_lengths wanted, struct outliers *out)
{
	AUTO_ARRAY(struct candidate_span) candidates = NULL;
	/* The selected threads need not include the callers. */
	wanted.keeps_inner_requests |= query_selection(query)->pid || query_selection(query)->thread;
	TRY(find_candidates(query, pick, wanted, &candidates));
	if (query_must_repeat(query))
		return examine(query, pick, wanted, out);
	/* A tag may match only behind a proxy that rewrites paths. */
	if (!candidates && !wanted.keeps_inner_requests && query_session(query)->features & FEATURE_REQUESTS) {
		wanted.keeps_inner_requests = true;
		return examine(query, pick, wanted, out);
	}
	if (!candidates)
		return take_no_candidate(query, out);

	const struct catalog *catalog = query_catalog(query);
	const struct candidate_span *chosen = choose_span(candidates);
	*out = chosen->outliers;
	out->is_complete_only = wanted.complete_only;
	out->examined = wanted.examined;
	out->chosen = wanted.chosen;
	out->span = catalog_string(catalog, chosen->name);
	list_other_requests(catalog, candidates, chosen, out);
	FOR_EACH(other, candidates) {
		if (other != chosen && other->longest_open_ns > out->other_open_ns) {
			out->other_open_span = catalog_string(catalog, other->name);
			out->other_open_ns = other->longest_open_ns;
		}
	}
	return NULL;
}

/* Whether the examined instances have both slow ones and enough typical ones. */
static bool can_be_compared(const struct outliers *outliers)
{
	return outliers->groups.slow.count &&
	       outliers->measured_count >= OUTLIERS_MINIMUM_COUNT - !!outliers->chosen_count;
}

/* Falls back on comparing the matching instances with all others, if they cannot be compared with each other. */
static struct error *consider_other_tags(struct query *query, enum pick pick, struct instance_sample *sample,
                                         struct outliers *outliers)
{
	struct span_lengths wanted = { .complete_only = outliers->is_complete_only,
		                       .sample = sample,
		                       .chosen = *query_instance_filter(query) };
	struct outliers among_all;
	TRY(examine(query, pick, wanted, &among_all));
	if (among_all.measured_count && !can_be_compared(outliers))
		*outliers = among_all;
	else if (among_all.span == outliers->span && !outliers->chosen_count)
		outliers->unexamined_median_ns = among_all.median_ns;
	return NULL;
}

struct error *outliers_find(struct query *query, enum pick pick, bool complete_only, struct instance_sample *sample,
                            struct outliers *out)
{
	const struct instance_filter *filter = query_instance_filter(query);
	struct span_lengths wanted = { .complete_only = complete_only,
		                       .sample = sample,
		                       .examined = instance_filter_without_length(filter) };
	if (filter->longer_than_ns)
		wanted.chosen = *filter;
	TRY(examine(query, pick, wanted, out));
	if (instance_filter_is_set(&wanted.examined))
		TRY(consider_other_tags(query, pick, sample, out));
	/* If no other instance is left to be the typical one, the chosen ones are compared with each other. */
	if (out->chosen_count && !out->measured_count)
		TRY(examine(
			query, pick,
			(struct span_lengths){ .complete_only = complete_only, .sample = sample, .examined = *filter },
			out));
	uint64_t long_ns = MIN(out->top_ns, MAX(out->threshold_ns, out->chosen.longer_than_ns));
	instance_sample_choose(sample, out->measured_count,
	                       (uint64_t)fmin((double)long_ns, outliers_nearly_slow_ns(out)));
	out->sample = sample;
	return NULL;
}

double outliers_nearly_slow_ns(const struct outliers *outliers)
{
	return fmax(NEARLY_SLOW_QUARTILES * (double)outliers->upper_quartile_ns,
	            NEARLY_SLOW_THRESHOLD_SHARE * (double)outliers->threshold_ns);
}

bool outliers_need_instance(const struct outliers *outliers, const struct span *span)
{
	return span->serial == outliers->slow_serial || instance_sample_needs(outliers->sample, span);
}

static bool is_slow(const struct outliers *outliers, const struct span *span)
{
	if (outliers->slow_serial)
		return span->serial == outliers->slow_serial;
	return span_selected_length_ns(span) >= outliers->threshold_ns &&
	       instance_filter_matches(&outliers->chosen, span);
}

enum instance_class outliers_classify(const struct outliers *outliers, const struct span *span)
{
	if (!(outliers->is_complete_only ? span_is_measured(span) : span_has_length(span)) ||
	    !instance_filter_matches(&outliers->examined, span))
		return INSTANCE_LEFT_OUT;
	if (outliers->inner_count && is_inner_request(span) && span->serial != outliers->slow_serial)
		return INSTANCE_LEFT_OUT;
	if (is_slow(outliers, span))
		return INSTANCE_SLOW;
	if (outliers->chosen_count && instance_filter_matches(&outliers->chosen, span))
		return INSTANCE_OTHER;
	uint64_t length_ns = span_selected_length_ns(span);
	/*
	 * With very many instances the quartiles are approximate (see query/distribution.h), so allow for their error.
	 */
	uint64_t slack_ns = length_ns / 256;
	bool is_typical = span_is_measured(span) && length_ns + slack_ns >= outliers->lower_quartile_ns &&
	                  length_ns - slack_ns <= outliers->upper_quartile_ns;
	return is_typical && instance_sample_has(outliers->sample, span) ? INSTANCE_TYPICAL : INSTANCE_OTHER;
}
