/*
 * The hard part of explain is to choose how deep in the call tree to name a cause. The root always has the whole excess
 * but says nothing, and the leaves scatter one cause over many functions. A useful name is the function at which slow
 * instances start to do something different.
 *
 * Each activity (CPU, lock, sleep and so on) is searched separately, from the root. A subtree "stands out" if its
 * excess is a notable share of the slowdown and larger than sampling noise. For a subtree that stands out,
 * search_below() does this:
 *
 * 1. It descends while one callee has nearly all of the excess, and what lies outside that callee does not stand out.
 * 2. It asks should_split() whether the callees that stand out are separate causes. They are if they hit different
 *    instances, if they are waits, or if typical instances run this function too and its callees did not just grow in
 *    proportion. Otherwise the whole subtree is one cause: new work, or more of the usual work.
 * 3. After a split it searches each of those callees in the same way. The excess that their causes leave over becomes a
 *    "remainder" cause at this function, if it stands out too.
 *
 * The search does not enter library and kernel code, unless that code calls back into the application. Idle time and
 * child spans have no stacks, so they are compared by span name.
 */
#include "analysis/explain/causes.h"

#include <math.h>

#include "analysis/explain/cause_line.h"
#include "analysis/explain/cause_path.h"
#include "analysis/explain/hits.h"
#include "base/array.h"

/* An excess is significant if it is at least this many standard deviations of the sampling noise. */
#define SIGNIFICANT_DEVIATIONS 3.0

/*
 * If slow instances have no more bytes or events in total, a subtree must stand out by this many standard deviations,
 * since every subtree is then tried. It must also have this share of a slow instance's weight.
 */
#define HIDDEN_SUBTREE_DEVIATIONS 6.0
#define HIDDEN_SUBTREE_SHARE 0.01

/* A callee is dominant if it has at least this share of an excess. */
#define DOMINANT_SHARE 0.85

/*
 * Callees grew in proportion if the excess is distributed over them nearly as the typical weight is. This is the
 * largest total variation distance between the two distributions that still counts as nearly.
 */
#define PROPORTIONAL_DISTANCE 0.25

/* Callees hit different instances if no one callee hits more than this share of the instances that any of them hits. */
#define SAME_INSTANCES_SHARE 0.75

/* A subtree that stands out in the activity being searched. It becomes a cause unless it is split further. */
struct candidate_cause {
	/* The subtree's root, and the function at or below it that has nearly all of the excess. */
	uint32_t top;
	uint32_t node;
	struct contrast_sums sums;
	bool is_remainder;
};

struct cause_search {
	const struct contrast *contrast;
	const struct call_tree *tree;
	double slowdown;
	const struct subtree_weights *weights;
	/* The activity that is being searched. The members from here on are for that activity alone. */
	unsigned category;
	/* Indexed by node: its sums, with those of its callees. */
	struct contrast_sums *subtree_sums;
	/*
	 * Indexed by node: the part of its subtree's slow weight whose stacks have an application function at or below
	 * the node.
	 */
	double *application_weights;
	ARRAY(struct candidate_cause) found;
};

/*
 * The standard deviation of an excess that is due to sampling alone. If slow instances were no different from typical
 * ones, their sampled weight would have the variance that typical instances show. For CPU time, that variance is
 * binomial, since the samples of an instance add up to its time on the CPU, give or take one at its edge. The noise
 * includes the weight of one more sample, so that a few stray samples are never a cause.
 */
static double sampling_noise(const struct contrast *contrast, unsigned category, const struct contrast_sums *sums)
{
	double slow_count = (double)contrast->slow_count;
	double sample = sums->slow.weight > 0 ? fmax(sums->slow.variance, 0) / sums->slow.weight : 0;
	double variance = contrast_typical_mean(contrast, fmax(sums->typical.variance, 0));
	if (contrast->measure == MEASURE_NANOSECONDS && category == ACTIVITY_CPU && contrast->typical_ns > 0) {
		double elsewhere = fmax(0, 1 - sums->typical.weight / contrast->typical_ns);
		variance = fmin(variance, variance * elsewhere + sample * sample / 2);
	}
	return sqrt(slow_count * variance * (1 + contrast_typical_mean(contrast, slow_count)) + sample * sample) /
	       slow_count;
}

static bool stands_out(const struct contrast *contrast, unsigned category, const struct contrast_sums *sums,
                       double slowdown)
{
	double excess = contrast_excess(contrast, sums);
	return excess >= fmax(NOTABLE_SHARE * slowdown, 1) &&
	       excess >= SIGNIFICANT_DEVIATIONS * sampling_noise(contrast, category, sums) * 0.999;
}

static uint32_t owned_node(const struct candidate_cause *candidate)
{
	return candidate->is_remainder ? candidate->top : candidate->node;
}

/*
 * Appends a hit counter for each candidate to `counters`, and returns the `owners` for hits_count(), which the caller
 * frees. A node belongs to the nearest candidate at or above it.
 */
static uint32_t *assign_owners(const struct cause_search *search, ARRAY(const struct candidate_cause) candidates,
                               ARRAY(struct hit_counter) *counters)
{
	uint32_t *owners = NEW_ARRAY(uint32_t, call_tree_count(search->tree));
	FOR_EACH(candidate, candidates) {
		/* The counter's sums must cover the same nodes as it owns, since a hit is a difference from them. */
		uint32_t owned = owned_node(candidate);
		arrput(*counters,
		       hit_counter_of(search->contrast,
		                      candidate->is_remainder ? &candidate->sums : &search->subtree_sums[owned]));
		owners[owned] = (uint32_t)arrlenu(*counters);
	}
	for (uint32_t node = 1; node < call_tree_count(search->tree); node++) {
		if (!owners[node])
			owners[node] = owners[call_tree_node(search->tree, node)->parent];
	}
	return owners;
}

static bool hit_different_instances(const struct cause_search *search, ARRAY(const struct candidate_cause) callees)
{
	if (arrlen(callees) < 2)
		return false;
	AUTO_ARRAY(struct hit_counter) counters = NULL;
	AUTO_FREE uint32_t *owners = assign_owners(search, callees, &counters);
	uint64_t hit_by_any = hits_count(search->contrast, search->category, search->slowdown, owners, counters);
	FOR_EACH(counter, counters) {
		if ((double)counter->hits > SAME_INSTANCES_SHARE * (double)hit_by_any)
			return false;
	}
	return hit_by_any > 0;
}

static double excess_at(const struct cause_search *search, uint32_t node)
{
	return contrast_excess(search->contrast, &search->subtree_sums[node]);
}

#define FOR_EACH_CALLEE(callee, tree, node)                                                                            \
	for (uint32_t callee = call_tree_node(tree, node)->first_child; (callee);                                      \
	     (callee) = call_tree_node(tree, callee)->next_sibling)

/* Whether the slow instances did more of the same work in this function, as a larger request does. */
static bool grew_proportionally(const struct cause_search *search, uint32_t node)
{
	double typical = search->subtree_sums[node].typical.weight;
	if (typical <= 0)
		return false;
	double distance = 0, self_difference = 0;
	FOR_EACH_CALLEE(callee, search->tree, node) {
		double difference = excess_at(search, callee) / excess_at(search, node) -
		                    search->subtree_sums[callee].typical.weight / typical;
		distance += fabs(difference);
		self_difference -= difference;
	}
	return (distance + fabs(self_difference)) / 2 <= PROPORTIONAL_DISTANCE;
}

static bool is_system(const struct cause_search *search, uint32_t node)
{
	return call_tree_origin(search->tree, node) == ORIGIN_SYSTEM;
}

/*
 * Whether the subtree is mostly library and kernel code. A library function that mostly calls back into the
 * application, as qsort does, does not count. Always false if no stack of the activity has an application function, so
 * that the search can still descend.
 */
static bool is_system_subtree(const struct cause_search *search, uint32_t node)
{
	return search->application_weights[node] < search->subtree_sums[node].slow.weight / 2 &&
	       search->application_weights[CALL_TREE_ROOT] > 0;
}

/* The callee of `node` that has nearly all of `excess`, or 0 if there is none. */
static uint32_t dominant_callee(const struct cause_search *search, uint32_t node, double excess)
{
	FOR_EACH_CALLEE(callee, search->tree, node) {
		if (excess_at(search, callee) >= DOMINANT_SHARE * excess)
			return callee;
	}
	return 0;
}

static ARRAY(struct candidate_cause) callees_that_stand_out(const struct cause_search *search, uint32_t node)
{
	ARRAY(struct candidate_cause) callees = NULL;
	FOR_EACH_CALLEE(callee, search->tree, node) {
		if (!is_system_subtree(search, callee) &&
		    stands_out(search->contrast, search->category, &search->subtree_sums[callee], search->slowdown))
			arrput(callees, ((struct candidate_cause){
						.top = callee, .node = callee, .sums = search->subtree_sums[callee] }));
	}
	return callees;
}

/* Whether `callees`, the callees of `node` that stand out, are separate causes. */
static bool should_split(const struct cause_search *search, uint32_t node, ARRAY(const struct candidate_cause) callees)
{
	/* Preemption is one cause. The function that a thread was in when it lost the CPU is a matter of chance. */
	if (!callees || search->category == ACTIVITY_RUNQUEUE)
		return false;
	if (node == CALL_TREE_ROOT || is_system(search, node) || hit_different_instances(search, callees))
		return true;
	/*
	 * Waits in different callees are always separate causes. CPU time stays one cause if the typical instances have
	 * no weight at all, since nothing then shows which functions are common.
	 */
	if (search->category != ACTIVITY_CPU || search->weights->typical[CALL_TREE_ROOT] <= 0)
		return search->category != ACTIVITY_CPU;
	return subtree_is_common(search->weights, node) && !grew_proportionally(search, node);
}

/*
 * Adds the causes in the subtree of `top` to `search->found`, and returns the part of the subtree's sums that they
 * cover. It recurses only at a split, so a long chain of calls does not deepen the recursion.
 */
static struct contrast_sums search_below(struct cause_search *search, uint32_t top)
{
	uint32_t node = top;
	for (uint32_t callee;
	     (callee = dominant_callee(search, node, excess_at(search, top))) && !is_system_subtree(search, callee);) {
		struct contrast_sums outside_callee = search->subtree_sums[node];
		contrast_sums_add(&outside_callee, &search->subtree_sums[callee], -1);
		if (stands_out(search->contrast, search->category, &outside_callee, search->slowdown))
			break;
		node = callee;
	}

	AUTO_ARRAY(struct candidate_cause) callees = callees_that_stand_out(search, node);
	struct candidate_cause candidate = { .top = top, .node = node, .sums = search->subtree_sums[top] };
	struct contrast_sums covered = { 0 };
	if (should_split(search, node, callees)) {
		FOR_EACH(callee, callees) {
			struct contrast_sums part = search_below(search, callee->node);
			contrast_sums_add(&covered, &part, 1);
		}
		contrast_sums_add(&candidate.sums, &covered, -1);
		candidate.is_remainder = true;
		if (!stands_out(search->contrast, search->category, &candidate.sums, search->slowdown))
			return covered;
	}
	arrput(search->found, candidate);
	return search->subtree_sums[top];
}

/*
 * The call path to show for a cause. Unless the cause is a remainder, the path goes on below its node through each
 * dominant callee, down to the library function that the application called.
 */
static struct call_path call_path_of_candidate(const struct cause_search *search,
                                               const struct candidate_cause *candidate)
{
	uint32_t node = candidate->node;
	double excess = contrast_excess(search->contrast, &candidate->sums);
	for (uint32_t callee; !candidate->is_remainder && (callee = dominant_callee(search, node, excess));)
		node = callee;
	struct call_path path =
		cause_path_of(search->contrast, search->weights, candidate->is_remainder ? node : candidate->top, node);
	/* The subtree of a remainder has the lines of other causes too. */
	if (!candidate->is_remainder)
		cause_line_find(search->contrast, (enum activity)search->category, node, &path);
	return path;
}

/* Turns the candidates that the search of one activity found into causes. */
static void add_causes(const struct cause_search *search, ARRAY(struct cause) *causes)
{
	const struct contrast *contrast = search->contrast;
	AUTO_ARRAY(struct hit_counter) counters = NULL;
	AUTO_FREE uint32_t *owners = assign_owners(search, search->found, &counters);
	hits_count(contrast, search->category, search->slowdown, owners, counters);
	for (uint32_t i = 0; i < arrlenu(search->found); i++) {
		const struct candidate_cause *candidate = &search->found[i];
		struct cause cause = { .kind = (enum activity)search->category,
			               .path = call_path_of_candidate(search, candidate),
			               .item = owned_node(candidate),
			               .excess = round_weight(contrast_excess(contrast, &candidate->sums)),
			               .hits = hits_among_all(contrast, &counters[i]),
			               .is_lower_bound = counters[i].is_lower_bound,
			               .is_remainder = candidate->is_remainder };
		const struct weight_sum *slow = &candidate->sums.slow;
		/*
		 * For samples of equal weight, this square root is about their total weight. So the test is whether
		 * more than half of the cause was sampled, and not measured exactly.
		 */
		if (sqrt(fmax(slow->variance * slow->count, 0)) > slow->weight / 2)
			cause.samples = round_weight(slow->count);
		arrput(*causes, cause);
	}
}

/*
 * For an activity that does not stand out as a whole: searches the outermost subtrees that do so by a wide margin. The
 * noise or the savings of the other subtrees can hide such a one, as many small blocks can hide one large block.
 */
static void search_hidden_subtrees(struct cause_search *search)
{
	const struct contrast *contrast = search->contrast;
	double total = search->subtree_sums[CALL_TREE_ROOT].slow.weight / (double)contrast->slow_count;
	search->slowdown = fmax(search->slowdown, HIDDEN_SUBTREE_SHARE / NOTABLE_SHARE * total);
	for (uint32_t node = call_tree_next(search->tree, CALL_TREE_ROOT, true); node;) {
		const struct contrast_sums *sums = &search->subtree_sums[node];
		bool is_cause = stands_out(contrast, search->category, sums, search->slowdown) &&
		                excess_at(search, node) >=
		                        HIDDEN_SUBTREE_DEVIATIONS * sampling_noise(contrast, search->category, sums);
		if (is_cause)
			search_below(search, node);
		node = call_tree_next(search->tree, node, !is_cause);
	}
}

static void search_activity(struct cause_search *search, unsigned category, ARRAY(struct cause) *causes)
{
	ARRAY(const struct contrast_sums) item_sums = search->contrast->item_sums[category];
	uint32_t count = call_tree_count(search->tree);
	AUTO_FREE struct contrast_sums *subtree_sums = search->subtree_sums = NEW_ARRAY(struct contrast_sums, count);
	AUTO_FREE double *application_weights = search->application_weights = NEW_ARRAY(double, count);
	search->category = category;
	memcpy(subtree_sums, item_sums, arrlenu(item_sums) * sizeof(*subtree_sums));
	for (uint32_t node = count - 1; node > 0; node--) {
		uint32_t parent = call_tree_node(search->tree, node)->parent;
		if (subtree_sums[node].slow.weight > 0 && !is_system(search, node))
			application_weights[node] = subtree_sums[node].slow.weight;
		contrast_sums_add(&subtree_sums[parent], &subtree_sums[node], 1);
		application_weights[parent] += application_weights[node];
	}
	if (stands_out(search->contrast, category, &subtree_sums[CALL_TREE_ROOT], search->slowdown))
		search_below(search, CALL_TREE_ROOT);
	else if (search->contrast->measure != MEASURE_NANOSECONDS)
		search_hidden_subtrees(search);
	if (search->found)
		add_causes(search, causes);
	arrfree(search->found);
}

/* For a category whose items are span names: returns the names that stand out. The caller frees the array. */
static ARRAY(struct span_excess) find_span_excesses(const struct contrast *contrast, unsigned category, double slowdown)
{
	ARRAY(const struct contrast_sums) item_sums = contrast->item_sums[category];
	AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, arrlenu(item_sums) + 1);
	AUTO_ARRAY(struct hit_counter) counters = NULL;
	ARRAY(struct span_excess) found = NULL;
	for (string_id name = 0; name < arrlenu(item_sums); name++) {
		const struct contrast_sums *sums = &item_sums[name];
		if (!stands_out(contrast, category, sums, slowdown))
			continue;
		struct span_excess child = { .name = catalog_string(contrast->catalog, name),
			                     .name_id = name,
			                     .excess_ns = round_weight(contrast_excess(contrast, sums)),
			                     .typical_calls = contrast_typical_mean(contrast, sums->typical.count),
			                     .slow_calls = sums->slow.count / (double)contrast->slow_count };
		arrput(found, child);
		arrput(counters, hit_counter_of(contrast, sums));
		owners[name] = (uint32_t)arrlenu(counters);
	}
	hits_count(contrast, category, slowdown, owners, counters);
	for (size_t i = 0; i < arrlenu(found); i++) {
		found[i].hits = hits_among_all(contrast, &counters[i]);
		found[i].is_lower_bound = counters[i].is_lower_bound;
	}
	return found;
}

ARRAY(struct span_excess) causes_find_child_spans(const struct contrast *contrast, double slowdown_ns)
{
	return find_span_excesses(contrast, CATEGORY_CHILD_SPAN, slowdown_ns);
}

ARRAY(struct cause) causes_find(const struct contrast *contrast, double slowdown)
{
	__attribute__((cleanup(subtree_weights_deinit))) struct subtree_weights weights =
		contrast_subtree_weights(contrast);
	struct cause_search search = {
		.contrast = contrast, .tree = contrast->tree, .slowdown = slowdown, .weights = &weights
	};

	ARRAY(struct cause) causes = NULL;
	for (unsigned category = 0; category < CATEGORY_IDLE; category++) {
		if (contrast->item_sums[category])
			search_activity(&search, category, &causes);
	}
	AUTO_ARRAY(struct span_excess) idle_spans = find_span_excesses(contrast, CATEGORY_IDLE, slowdown);
	FOR_EACH(idle, idle_spans) {
		struct cause cause = { .kind = ACTIVITY_OTHER,
			               .is_lower_bound = idle->is_lower_bound,
			               .excess = idle->excess_ns,
			               .hits = idle->hits,
			               .item = idle->name_id,
			               .idle_span = idle->name };
		arrput(cause.path.names, IDLE_FRAME_NAME);
		arrput(causes, cause);
	}
	return causes;
}
