/*
 * For each activity, the search walks down from the root as long as that tells more:
 *
 * - into the callees that are causes by themselves, where typical instances run too and those callees are what
 *   differs, or where they slow down different instances;
 * - not into a function that typical instances hardly enter, nor one whose callees all grew in step: what lies below
 *   is one cause. Only its name goes on down, for as long as one callee holds nearly all of it.
 */
#include "analysis/explain/causes.h"

#include <math.h>

#include "base/array.h"

/* A cause has this share of the gap between slow and typical, and is this many standard deviations of noise. */
#define NOTABLE_SHARE 0.05
#define SIGNIFICANT_DEVIATIONS 3.0

/* It hit an instance if it has this share of what is too much there, or about as much as it has on average. */
#define HIT_SHARE 0.15

/* Typical instances run in a function if they have this share of their weight there. */
#define COMMON_SHARE 0.05

/* A callee with this share of the excess stands for its caller. */
#define DOMINANT_SHARE 0.85

/* Callees grew in step if no more than this share of the excess lies elsewhere than the typical weight does. */
#define IN_STEP_DISTANCE 0.25

/* Callees slow down different instances if none of them hits more than this share of those that any hits. */
#define SAME_INSTANCES_SHARE 0.75

struct finding {
	uint32_t node;
	struct balance balance;
	bool is_remainder;
};

struct search {
	const struct contrast *contrast;
	const struct call_tree *tree;
	double gap;
	/* By node, with its callees: the weight of typical instances, and of all, in any activity. */
	double *typical_weights;
	double *all_weights;
	/* The rest is for one activity. */
	unsigned account;
	struct balance *totals;
	/* By node: the slow weight in the program's own functions at or below it. */
	double *own_weights;
	ARRAY(struct finding) findings;
};

/*
 * Were slow instances like typical ones, their samples would vary as those of typical ones do: binomially, but for
 * the one at an instance's edge. One sample more is allowed for, so that a few stray ones are never a cause.
 */
static bool is_significant(const struct contrast *contrast, const struct balance *balance)
{
	double slow_count = (double)contrast->slow_count, typical_count = (double)contrast->typical_count;
	double sample = balance->slow.weight > 0 ? fmax(balance->slow.squares, 0) / balance->slow.weight : 0;
	double variance = fmax(balance->typical.squares, 0) / typical_count;
	if (contrast->measure == MEASURE_NANOSECONDS && contrast->typical_ns > 0) {
		double elsewhere = fmax(0, 1 - balance->typical.weight / contrast->typical_ns);
		variance = fmin(variance, variance * elsewhere + sample * sample / 2);
	}
	double noise = sqrt(slow_count * variance * (1 + slow_count / typical_count) + sample * sample);
	return contrast_excess(contrast, balance) * slow_count >= SIGNIFICANT_DEVIATIONS * noise * 0.999;
}

static bool stands_out(const struct contrast *contrast, const struct balance *balance, double gap)
{
	return contrast_excess(contrast, balance) >= fmax(NOTABLE_SHARE * gap, 1) && is_significant(contrast, balance);
}

/* What is too much in one instance. */
static double instance_gap(const struct contrast *contrast, const struct slow_instance *instance, double mean_gap,
                           unsigned account)
{
	if (contrast->measure != MEASURE_NANOSECONDS && account != ACCOUNT_CHILD)
		return mean_gap;
	return (double)instance->length_ns - contrast->typical_ns / (double)contrast->typical_count;
}

/* Some of an account's items, and the slow instances that they hit. */
struct suspect {
	double typical_weight;
	double excess;
	double weight_in_instance;
	uint64_t hits;
};

/* `owners` has, for each item, 1 more than its suspect's index, or 0. Returns how many instances any of them hit. */
static uint64_t count_hits(const struct contrast *contrast, unsigned account, double gap, const uint32_t *owners,
                           ARRAY(struct suspect) suspects)
{
	uint64_t hit_by_any = 0;
	FOR_EACH(instance, contrast->kept) {
		FOR_EACH(amount, instance->amounts) {
			if (amount->key.account == account && owners[amount->key.item])
				suspects[owners[amount->key.item] - 1].weight_in_instance += amount->weight;
		}
		double too_much = instance_gap(contrast, instance, gap, account);
		bool is_hit = false;
		FOR_EACH(suspect, suspects) {
			double least =
				fmax(NOTABLE_SHARE * too_much, fmin(HIT_SHARE * too_much, 0.75 * suspect->excess));
			bool hits = suspect->weight_in_instance - suspect->typical_weight >= least;
			suspect->hits += hits;
			is_hit |= hits;
			suspect->weight_in_instance = 0;
		}
		hit_by_any += is_hit;
	}
	return hit_by_any;
}

/* From the instances that were kept to all slow ones. */
static uint64_t scale_hits(const struct contrast *contrast, uint64_t hits)
{
	return round_weight((double)hits * (double)contrast->slow_count / (double)arrlenu(contrast->kept));
}

static struct suspect suspect_of(const struct contrast *contrast, const struct balance *balance)
{
	return (struct suspect){ .typical_weight = balance->typical.weight / (double)contrast->typical_count,
		                 .excess = contrast_excess(contrast, balance) };
}

/* Each node belongs to the nearest finding at or above it. */
static uint32_t *assign_owners(const struct search *search, ARRAY(const struct finding) findings,
                               ARRAY(struct suspect) *suspects)
{
	uint32_t *owners = NEW_ARRAY(uint32_t, call_tree_count(search->tree));
	FOR_EACH(finding, findings) {
		arrput(*suspects, suspect_of(search->contrast, &finding->balance));
		owners[finding->node] = (uint32_t)arrlenu(*suspects);
	}
	for (uint32_t node = 1; node < call_tree_count(search->tree); node++) {
		if (!owners[node])
			owners[node] = owners[call_tree_node(search->tree, node)->parent];
	}
	return owners;
}

static bool hit_different_instances(const struct search *search, ARRAY(const struct finding) callees)
{
	if (arrlen(callees) < 2)
		return false;
	AUTO_ARRAY(struct suspect) suspects = NULL;
	AUTO_FREE uint32_t *owners = assign_owners(search, callees, &suspects);
	uint64_t hit_by_any = count_hits(search->contrast, search->account, search->gap, owners, suspects);
	FOR_EACH(suspect, suspects) {
		if ((double)suspect->hits > SAME_INSTANCES_SHARE * (double)hit_by_any)
			return false;
	}
	return hit_by_any > 0;
}

static double excess_at(const struct search *search, uint32_t node)
{
	return contrast_excess(search->contrast, &search->totals[node]);
}

#define FOR_EACH_CALLEE(callee, tree, node)                                                                            \
	for (uint32_t callee = call_tree_node(tree, node)->first_child; (callee);                                      \
	     (callee) = call_tree_node(tree, callee)->next_sibling)

static bool grew_in_step(const struct search *search, uint32_t node)
{
	double typical = search->totals[node].typical.weight;
	if (typical <= 0)
		return false;
	double distance = 0, self_difference = 0;
	FOR_EACH_CALLEE(callee, search->tree, node) {
		double difference = excess_at(search, callee) / excess_at(search, node) -
		                    search->totals[callee].typical.weight / typical;
		distance += fabs(difference);
		self_difference -= difference;
	}
	return (distance + fabs(self_difference)) / 2 <= IN_STEP_DISTANCE;
}

static bool is_system(const struct search *search, uint32_t node)
{
	return function_is_system(search->contrast->catalog, call_tree_node(search->tree, node)->function);
}

/* Library and kernel code, unless it mostly calls back into the program, as qsort does. */
static bool is_noise(const struct search *search, uint32_t node)
{
	return search->own_weights[node] < search->totals[node].slow.weight / 2 &&
	       search->own_weights[CALL_TREE_ROOT] > 0;
}

/* 0 if there is none. */
static uint32_t dominant_callee(const struct search *search, uint32_t node, double excess)
{
	FOR_EACH_CALLEE(callee, search->tree, node) {
		if (excess_at(search, callee) >= DOMINANT_SHARE * excess)
			return callee;
	}
	return 0;
}

static ARRAY(struct finding) callees_that_stand_out(const struct search *search, uint32_t node)
{
	ARRAY(struct finding) callees = NULL;
	FOR_EACH_CALLEE(callee, search->tree, node) {
		if (!is_noise(search, callee) && stands_out(search->contrast, &search->totals[callee], search->gap))
			arrput(callees, ((struct finding){ .node = callee, .balance = search->totals[callee] }));
	}
	return callees;
}

static bool should_split(const struct search *search, uint32_t node, ARRAY(const struct finding) callees)
{
	/* Where a thread happened to be when it lost the CPU is no cause. */
	if (!callees || search->account == ACTIVITY_RUNQUEUE)
		return false;
	if (node == CALL_TREE_ROOT || is_system(search, node) || hit_different_instances(search, callees))
		return true;
	/* Each wait is a call of its own, and without typical samples there is no telling what is common. */
	if (search->account != ACTIVITY_CPU || search->typical_weights[CALL_TREE_ROOT] <= 0)
		return search->account != ACTIVITY_CPU;
	return search->typical_weights[node] >= COMMON_SHARE * search->typical_weights[CALL_TREE_ROOT] &&
	       !grew_in_step(search, node);
}

/* Returns the part of the node's balance that its findings cover. It recurses only where causes part. */
static struct balance search_below(struct search *search, uint32_t top)
{
	uint32_t node = top;
	for (uint32_t callee;
	     (callee = dominant_callee(search, node, excess_at(search, top))) && !is_noise(search, callee);) {
		struct balance beside = search->totals[node];
		balance_add(&beside, &search->totals[callee], -1);
		if (stands_out(search->contrast, &beside, search->gap))
			break;
		node = callee;
	}

	AUTO_ARRAY(struct finding) callees = callees_that_stand_out(search, node);
	struct finding finding = { .node = node, .balance = search->totals[top] };
	struct balance covered = { 0 };
	if (should_split(search, node, callees)) {
		FOR_EACH(callee, callees) {
			struct balance part = search_below(search, callee->node);
			balance_add(&covered, &part, 1);
		}
		balance_add(&finding.balance, &covered, -1);
		finding.is_remainder = true;
		if (!stands_out(search->contrast, &finding.balance, search->gap))
			return covered;
	}
	arrput(search->findings, finding);
	return search->totals[top];
}

/* Follows the callees that hold nearly all of the excess, into the system function that the program called. */
static struct place place_of_finding(const struct search *search, const struct finding *finding)
{
	uint32_t node = finding->node;
	double excess = contrast_excess(search->contrast, &finding->balance);
	for (uint32_t callee; !finding->is_remainder && (callee = dominant_callee(search, node, excess));)
		node = callee;
	struct place place = place_of_node(search->tree, search->contrast->catalog, node);

	/* The outermost function that typical instances hardly enter. */
	double common_weight = COMMON_SHARE * search->typical_weights[CALL_TREE_ROOT];
	for (; node && search->typical_weights[node] < common_weight; node = call_tree_node(search->tree, node)->parent)
		place.key = MIN(call_tree_node(search->tree, node)->depth, arrlenu(place.names)) - 1;

	/* What all instances have in common is where the span is, and says nothing more. */
	while (node && search->all_weights[node] < 0.95 * search->all_weights[CALL_TREE_ROOT])
		node = call_tree_node(search->tree, node)->parent;
	size_t common = MIN(call_tree_node(search->tree, node)->depth, MAX(arrlenu(place.names), 1) - 1);
	if (common)
		place.first_shown = MAX(place.first_shown, common - 1);
	return place;
}

static ARRAY(struct party) find_holders(const struct search *search, const uint32_t *owners, uint32_t owner)
{
	struct crowd crowd = { 0 };
	FOR_EACH(instance, search->contrast->kept) {
		FOR_EACH(amount, instance->amounts) {
			if (amount->key.account == ACCOUNT_HOLDER && owners[amount->key.item] == owner)
				crowd_add(&crowd, amount->key.holder, round_weight(amount->weight));
		}
	}
	ARRAY(struct party) holders = crowd_parties(&crowd, search->tree, search->contrast->catalog, GROUP_BY_TRUNK, 3);
	crowd_deinit(&crowd);
	return holders;
}

static void add_causes(const struct search *search, ARRAY(struct cause) *causes)
{
	const struct contrast *contrast = search->contrast;
	AUTO_ARRAY(struct suspect) suspects = NULL;
	AUTO_FREE uint32_t *owners = assign_owners(search, search->findings, &suspects);
	count_hits(contrast, search->account, search->gap, owners, suspects);
	for (uint32_t i = 0; i < arrlenu(search->findings); i++) {
		const struct finding *finding = &search->findings[i];
		struct cause cause = { .kind = (enum activity)search->account,
			               .place = place_of_finding(search, finding),
			               .excess = round_weight(contrast_excess(contrast, &finding->balance)),
			               .hits = scale_hits(contrast, suspects[i].hits),
			               .is_remainder = finding->is_remainder };
		const struct sum *slow = &finding->balance.slow;
		/* Were it all samples of one size, the root of this product would be its whole weight. */
		if (sqrt(fmax(slow->squares * slow->count, 0)) > slow->weight / 2)
			cause.samples = round_weight(slow->count);
		if (cause.kind == ACTIVITY_LOCK)
			cause.holders = find_holders(search, owners, i + 1);
		arrput(*causes, cause);
	}
}

static void search_activity(struct search *search, unsigned account, ARRAY(struct cause) *causes)
{
	ARRAY(const struct balance) balances = search->contrast->balances[account];
	uint32_t count = call_tree_count(search->tree);
	AUTO_FREE struct balance *totals = search->totals = NEW_ARRAY(struct balance, count);
	AUTO_FREE double *own_weights = search->own_weights = NEW_ARRAY(double, count);
	search->account = account;
	memcpy(totals, balances, arrlenu(balances) * sizeof(*totals));
	for (uint32_t node = count - 1; node > 0; node--) {
		uint32_t parent = call_tree_node(search->tree, node)->parent;
		if (totals[node].slow.weight > 0 && !is_system(search, node))
			own_weights[node] = totals[node].slow.weight;
		balance_add(&totals[parent], &totals[node], 1);
		own_weights[parent] += own_weights[node];
	}
	if (!stands_out(search->contrast, &totals[CALL_TREE_ROOT], search->gap))
		return;
	search_below(search, CALL_TREE_ROOT);
	add_causes(search, causes);
	arrfree(search->findings);
}

/* For the accounts whose items are names: an array of those that stand out. */
static ARRAY(struct child_excess) find_names(const struct contrast *contrast, unsigned account, double gap)
{
	ARRAY(const struct balance) balances = contrast->balances[account];
	AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, arrlenu(balances) + 1);
	AUTO_ARRAY(struct suspect) suspects = NULL;
	ARRAY(struct child_excess) found = NULL;
	for (string_id name = 0; name < arrlenu(balances); name++) {
		const struct balance *balance = &balances[name];
		if (!stands_out(contrast, balance, gap))
			continue;
		struct child_excess child = { .name = catalog_string(contrast->catalog, name),
			                      .excess_ns = round_weight(contrast_excess(contrast, balance)),
			                      .typical_calls = balance->typical.count / (double)contrast->typical_count,
			                      .slow_calls = balance->slow.count / (double)contrast->slow_count };
		arrput(found, child);
		arrput(suspects, suspect_of(contrast, balance));
		owners[name] = (uint32_t)arrlenu(suspects);
	}
	count_hits(contrast, account, gap, owners, suspects);
	for (size_t i = 0; i < arrlenu(found); i++)
		found[i].hits = scale_hits(contrast, suspects[i].hits);
	return found;
}

ARRAY(struct child_excess) causes_find_children(const struct contrast *contrast, double gap_ns)
{
	return find_names(contrast, ACCOUNT_CHILD, gap_ns);
}

static void weigh_nodes(struct search *search)
{
	for (unsigned account = 0; account < ACCOUNT_IDLE; account++) {
		ARRAY(const struct balance) balances = search->contrast->balances[account];
		for (size_t node = 0; node < arrlenu(balances); node++) {
			search->typical_weights[node] += balances[node].typical.weight;
			search->all_weights[node] += balances[node].typical.weight + balances[node].slow.weight;
		}
	}
	for (uint32_t node = call_tree_count(search->tree) - 1; node > 0; node--) {
		uint32_t parent = call_tree_node(search->tree, node)->parent;
		search->typical_weights[parent] += search->typical_weights[node];
		search->all_weights[parent] += search->all_weights[node];
	}
}

ARRAY(struct cause) causes_find(const struct contrast *contrast, double gap)
{
	AUTO_FREE double *typical_weights = NEW_ARRAY(double, call_tree_count(contrast->tree));
	AUTO_FREE double *all_weights = NEW_ARRAY(double, call_tree_count(contrast->tree));
	struct search search = { .contrast = contrast,
		                 .tree = contrast->tree,
		                 .gap = gap,
		                 .typical_weights = typical_weights,
		                 .all_weights = all_weights };
	weigh_nodes(&search);

	ARRAY(struct cause) causes = NULL;
	for (unsigned account = 0; account < ACCOUNT_IDLE; account++) {
		if (contrast->balances[account])
			search_activity(&search, account, &causes);
	}
	AUTO_ARRAY(struct child_excess) idle_spans = find_names(contrast, ACCOUNT_IDLE, gap);
	FOR_EACH(idle, idle_spans) {
		struct cause cause = {
			.kind = ACTIVITY_OTHER, .excess = idle->excess_ns, .hits = idle->hits, .idle_span = idle->name
		};
		arrput(cause.place.names, IDLE_FRAME_NAME);
		arrput(causes, cause);
	}
	return causes;
}
