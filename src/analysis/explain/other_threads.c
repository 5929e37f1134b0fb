/*
 * A function hits a slow period if it has a much higher rate there than usual. Rates are compared, and not totals,
 * because every thread does more of its usual work in a longer time. The function is a finding if its hits fit their
 * periods better than its bursts would at random times.
 *
 * The callers of such a function usually pass these tests too. A caller gives way to its callees if one of them has
 * most of the caller's weight in the periods which that callee hits.
 */
#include "analysis/explain/other_threads.h"

#include <math.h>

#include "analysis/explain/chance.h"

/*
 * How many times its usual rate a function needs for a hit. A thread that polls for work is idle for more of a slow
 * period than usual, so a wait must be one that hardly occurs at other times.
 */
#define BUSY_RATE_RATIO 3
#define BLOCKED_RATE_RATIO 10

/* Work that is always running still hits if it is a job with a span, and takes this many times as long as usual. */
#define LONG_JOB_RATIO 8

/* A finding in bytes or events needs this share of what all other threads have in the slow periods. */
#define NOTABLE_WEIGHT_SHARE 0.05

/* A finding in time must fill this share of the periods that it hits, together with the waits between its slices. */
#define NOTABLE_TIME_SHARE 0.3

/* So few slow periods can hardly reach SIGNIFICANT_CHANCE. They get tentative findings, up to this chance. */
#define FEW_PERIODS 2
#define TENTATIVE_CHANCE 0.1

#define DOMINANT_CALLEE_SHARE 0.67

struct suspect {
	/* The node. */
	uint32_t key;
	ARRAY(const struct burst_match *) hits;
	double weight;
	double chance;
	bool is_significant;
	/* It gives way to its callees. */
	bool is_split;
};

static enum activity main_activity(const struct node_weights *node)
{
	enum activity best = ACTIVITY_CPU;
	for (enum activity activity = 0; activity < ACTIVITY_END; activity++)
		best = node->slow[activity] > node->slow[best] ? activity : best;
	return best;
}

static double slow_weight(const struct node_weights *node)
{
	double weight = 0;
	for (enum activity activity = 0; activity < ACTIVITY_END; activity++)
		weight += node->slow[activity];
	return weight;
}

/* Typical instances may be too short to show a rate, so the rate in all time outside slow periods counts too. */
static double usual_weight_in(const struct bursts *bursts, const struct burst_match *match)
{
	const struct slow_periods *periods = bursts->periods;
	const struct node_weights *node = &bursts->nodes[match->key.node];
	double rate = fmax(node->typical / fmax(periods->typical_ns, 1),
	                   node->elsewhere / fmax(periods->total_ns - periods->slow_ns, 1));
	return rate * window_length_ns(periods->periods[match->key.period]);
}

static bool is_hit(const struct bursts *bursts, const struct burst_match *match)
{
	const struct node_weights *node = &bursts->nodes[match->key.node];
	bool is_busy = main_activity(node) == ACTIVITY_CPU;
	if (match->weight >= (is_busy ? BUSY_RATE_RATIO : BLOCKED_RATE_RATIO) * usual_weight_in(bursts, match))
		return true;
	return bursts->measure == MEASURE_NANOSECONDS && is_busy && match->is_span_new && node->usual_bursts &&
	       match->heaviest_weight >= LONG_JOB_RATIO * node->usual_weight / (double)node->usual_bursts;
}

static bool is_notable(const struct bursts *bursts, const struct suspect *suspect)
{
	if (bursts->measure != MEASURE_NANOSECONDS)
		return suspect->weight >= NOTABLE_WEIGHT_SHARE * slow_weight(&bursts->nodes[CALL_TREE_ROOT]);
	double filled_ns = 0, length_ns = 0;
	FOR_EACH(hit, suspect->hits) {
		struct window period = bursts->periods->periods[(*hit)->key.period];
		filled_ns += window_overlap_ns((*hit)->time, period);
		length_ns += window_length_ns(period);
	}
	return filled_ns >= NOTABLE_TIME_SHARE * length_ns;
}

static double chance_of_hits(const struct bursts *bursts, const struct suspect *suspect)
{
	const struct node_weights *node = &bursts->nodes[suspect->key];
	AUTO_ARRAY(double) chances = NULL;
	double weight = 0;
	FOR_EACH(hit, suspect->hits) {
		arrput(chances, (*hit)->chance);
		weight += (*hit)->whole_weight;
	}
	/* The function's total weight limits how many of its bursts can be as heavy as those that hit. */
	double trials = fmin((double)node->heavy_bursts, node->total / weight * (double)arrlenu(chances));
	return chance_of_best_trials(chances, trials);
}

/*
 * How many functions had an opportunity to become a finding. A caller that has the same bursts as its callee is not
 * another opportunity, and neither is a function with too little weight.
 */
static double count_opportunities(const struct bursts *bursts)
{
	double least = bursts->measure == MEASURE_NANOSECONDS
	                       ? NOTABLE_TIME_SHARE * bursts->periods->lengths[0]
	                       : NOTABLE_WEIGHT_SHARE * slow_weight(&bursts->nodes[CALL_TREE_ROOT]);
	double count = 0;
	for (uint32_t id = 1; id < arrlenu(bursts->nodes); id++) {
		const struct node_weights *node = &bursts->nodes[id];
		const struct node_weights *caller = &bursts->nodes[call_tree_node(bursts->tree, id)->parent];
		count += node->heavy_bursts && node->total >= least &&
		         (node->heavy_bursts != caller->heavy_bursts || node->total < caller->total / 2);
	}
	return fmax(count, 1);
}

static MAP(struct suspect) test_suspects(const struct bursts *bursts)
{
	MAP(struct suspect) suspects = NULL;
	FOR_EACH(match, bursts->matches) {
		if (!is_hit(bursts, match))
			continue;
		struct suspect *suspect = map_find_or_add(suspects, match->key.node);
		arrput(suspect->hits, match);
		suspect->weight += match->weight;
	}
	double opportunities = count_opportunities(bursts);
	bool has_few_periods = arrlen(bursts->periods->periods) <= FEW_PERIODS;
	FOR_EACH(suspect, suspects) {
		double chance = chance_of_hits(bursts, suspect);
		suspect->chance = fmin(chance * opportunities, 1);
		suspect->is_significant =
			is_notable(bursts, suspect) &&
			(suspect->chance <= SIGNIFICANT_CHANCE || (has_few_periods && chance <= TENTATIVE_CHANCE));
	}
	return suspects;
}

/* The nearest significant suspect above the node, or NULL. */
static struct suspect *significant_caller(const struct bursts *bursts, MAP(struct suspect) suspects, uint32_t node)
{
	while ((node = call_tree_node(bursts->tree, node)->parent)) {
		struct suspect *caller = map_find(suspects, node);
		if (caller && caller->is_significant)
			return caller;
	}
	return NULL;
}

static bool dominates(const struct bursts *bursts, const struct suspect *callee, const struct suspect *caller)
{
	double caller_weight = 0;
	FOR_EACH(hit, callee->hits) {
		struct match_key key = { caller->key, (*hit)->key.period };
		const struct burst_match *match = map_find(bursts->matches, key);
		caller_weight += match ? match->weight - usual_weight_in(bursts, match) : 0;
	}
	return callee->weight >= DOMINANT_CALLEE_SHARE * caller_weight;
}

static bool is_finding(const struct bursts *bursts, MAP(struct suspect) suspects, const struct suspect *suspect)
{
	if (!suspect->is_significant || suspect->is_split)
		return false;
	while ((suspect = significant_caller(bursts, suspects, suspect->key))) {
		if (!suspect->is_split)
			return false;
	}
	return true;
}

/* The path goes on through each callee that has most of the weight, down to the library function that was called. */
static struct call_path path_of(const struct bursts *bursts, uint32_t top)
{
	const struct call_tree *tree = bursts->tree;
	uint32_t node = top;
	for (uint32_t callee = call_tree_node(tree, top)->first_child; callee;) {
		bool is_dominant = slow_weight(&bursts->nodes[callee]) > slow_weight(&bursts->nodes[top]) / 2;
		node = is_dominant ? callee : node;
		callee = is_dominant ? call_tree_node(tree, callee)->first_child
		                     : call_tree_node(tree, callee)->next_sibling;
	}
	struct call_path path = call_path_of_node(tree, query_catalog(bursts->query), node);

	/* The distinctive function is the outermost one that has little weight apart from this finding's. */
	uint32_t distinctive = top;
	for (node = top; node && bursts->nodes[node].total <= 2 * bursts->nodes[top].total;
	     node = call_tree_node(tree, node)->parent)
		distinctive = node;
	path.distinctive = MIN(call_tree_node(tree, distinctive)->depth, arrlenu(path.names)) - 1;
	return path;
}

/* How many slow instances of the period a hit overlaps by a notable part of either. It is at least one. */
static uint64_t count_instances(const struct slow_periods *periods, const struct burst_match *hit)
{
	uint64_t count = 0;
	FOR_EACH(instance, periods->slow) {
		double shorter_ns = fmin(window_length_ns(instance->time), window_length_ns(hit->time));
		count += instance->period == hit->key.period &&
		         window_overlap_ns(instance->time, hit->time) >= NOTABLE_TIME_SHARE * shorter_ns;
	}
	return MAX(count, 1);
}

/* The weight of a thread or of a span's name. */
struct hit_weight {
	uint32_t key;
	double value;
};

/* Names the thread and the span that have the most weight among the hits. */
static void name_thread_and_span(const struct bursts *bursts, const struct suspect *suspect, struct other_thread *other)
{
	MAP(struct hit_weight) threads = NULL, spans = NULL;
	FOR_EACH(hit, suspect->hits) {
		map_find_or_add(threads, (*hit)->thread)->value += (*hit)->weight;
		map_find_or_add(spans, (*hit)->span)->value += (*hit)->weight;
	}
	const struct burst_match *example = suspect->hits[0];
	other->thread = example->thread;
	FOR_EACH(hit, suspect->hits) {
		if (map_get(threads, (*hit)->thread) > map_get(threads, other->thread))
			other->thread = (*hit)->thread;
		if ((*hit)->span == example->span ? (*hit)->weight > example->weight
		                                  : map_get(spans, (*hit)->span) > map_get(spans, example->span))
			example = *hit;
	}
	other->more_threads = arrlenu(threads) - 1;
	other->span = example->span ? catalog_string(query_catalog(bursts->query), example->span) : NULL;
	other->tag = copy_string(example->tag);
	map_free(threads);
	map_free(spans);
}

static struct other_thread finding_of(const struct bursts *bursts, const struct suspect *suspect)
{
	struct other_thread other = { .kind = main_activity(&bursts->nodes[suspect->key]),
		                      .path = path_of(bursts, suspect->key),
		                      .chance = suspect->chance,
		                      .is_tentative = suspect->chance > SIGNIFICANT_CHANCE };
	double usual = 0, count = (double)arrlenu(suspect->hits);
	FOR_EACH(hit, suspect->hits) {
		other.hits += count_instances(bursts->periods, *hit);
		usual += usual_weight_in(bursts, *hit);
	}
	other.amount = round_weight(suspect->weight / count);
	other.usual_amount = round_weight(usual / count);
	other.total_excess = round_weight(suspect->weight - usual);
	name_thread_and_span(bursts, suspect, &other);
	return other;
}

static int compare_strongest_first(const void *left_pointer, const void *right_pointer)
{
	const struct other_thread *left = left_pointer, *right = right_pointer;
	return COMPARE(left->is_tentative, right->is_tentative) ?: COMPARE(right->total_excess, left->total_excess);
}

ARRAY(struct other_thread) other_threads_find(const struct bursts *bursts)
{
	MAP(struct suspect) suspects = test_suspects(bursts);
	FOR_EACH(suspect, suspects) {
		struct suspect *caller =
			suspect->is_significant ? significant_caller(bursts, suspects, suspect->key) : NULL;
		if (caller && dominates(bursts, suspect, caller))
			caller->is_split = true;
	}
	ARRAY(struct other_thread) findings = NULL;
	FOR_EACH(suspect, suspects) {
		if (is_finding(bursts, suspects, suspect))
			arrput(findings, finding_of(bursts, suspect));
	}
	FOR_EACH(suspect, suspects)
		arrfree(suspect->hits);
	map_free(suspects);
	ARRAY_SORT(findings, compare_strongest_first);
	return findings;
}
