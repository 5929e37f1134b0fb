#include "analysis/stack_set.h"

/* GROUP_BY_SUBTREE descends into a callee that has at least this share of its caller's weight. */
#define DESCEND_SHARE 0.5

void stack_set_add(struct stack_set *set, struct stack_observation observation, uint64_t weight)
{
	map_find_or_add(set->entries, observation)->weight += weight;
}

void stack_set_deinit(struct stack_set *set)
{
	map_free(set->entries);
}

/* The total weight of a node, a thread name or an activity. */
struct id_weight {
	uint32_t key;
	uint64_t weight;
};

static void add_weight(MAP(struct id_weight) *weights, uint32_t id, uint64_t weight)
{
	map_find_or_add(*weights, id)->weight += weight;
}

/* Returns the heaviest entry, and frees the map. */
static struct id_weight take_heaviest(MAP(struct id_weight) weights)
{
	struct id_weight best = { 0 };
	FOR_EACH(entry, weights) {
		if (entry->weight > best.weight)
			best = *entry;
	}
	map_free(weights);
	return best;
}

struct weighted_observation {
	struct stack_observation observation;
	uint32_t application_node;
	uint64_t weight;
};

static uint32_t ancestor_at(const struct call_tree *tree, uint32_t node, uint32_t depth)
{
	while (call_tree_node(tree, node)->depth > depth)
		node = call_tree_node(tree, node)->parent;
	return node;
}

static uint32_t heaviest_call_path(ARRAY(const struct weighted_observation) ungrouped)
{
	MAP(struct id_weight) weights = NULL;
	FOR_EACH(item, ungrouped)
		add_weight(&weights, item->application_node, item->weight);
	return take_heaviest(weights).key;
}

static uint32_t heaviest_subtree(const struct call_tree *tree, ARRAY(const struct weighted_observation) ungrouped)
{
	MAP(struct id_weight) totals = NULL;
	FOR_EACH(item, ungrouped) {
		for (uint32_t node = item->application_node; node; node = call_tree_node(tree, node)->parent)
			add_weight(&totals, node, item->weight);
	}
	struct id_weight subtree = { 0 };
	for (;;) {
		struct id_weight callee = { 0 };
		FOR_EACH(total, totals) {
			if (call_tree_node(tree, total->key)->parent == subtree.key && total->weight > callee.weight)
				callee = *total;
		}
		/* The root and system functions, such as `start_thread`, would be useless names for a group. */
		bool must_descend = !subtree.key || call_tree_origin(tree, subtree.key) == ORIGIN_SYSTEM;
		if (!callee.key || (!must_descend && (double)callee.weight < DESCEND_SHARE * (double)subtree.weight))
			break;
		subtree = callee;
	}
	map_free(totals);
	return subtree.key;
}

/*
 * Removes from `ungrouped` the observations whose call path ends at `node`, and returns them as one group. With
 * GROUP_BY_SUBTREE, the paths that pass through `node` are taken too.
 */
static struct stack_group take_group(const struct call_tree *tree, const struct catalog *catalog,
                                     ARRAY(struct weighted_observation) ungrouped, uint32_t node,
                                     enum stack_grouping grouping)
{
	struct stack_group group = { 0 };
	MAP(struct id_weight) threads = NULL, activities = NULL, calls = NULL;
	uint32_t depth = call_tree_node(tree, node)->depth;
	for (ptrdiff_t i = arrlen(ungrouped) - 1; i >= 0; i--) {
		struct weighted_observation item = ungrouped[i];
		if ((grouping == GROUP_BY_SUBTREE ? ancestor_at(tree, item.application_node, depth)
		                                  : item.application_node) != node)
			continue;
		group.weight += item.weight;
		add_weight(&threads, item.observation.thread_name, item.weight);
		add_weight(&activities, item.observation.activity, item.weight);
		add_weight(&calls,
		           item.application_node == node ? ancestor_at(tree, item.observation.node, depth + 1) : node,
		           item.weight);
		arrdelswap(ungrouped, i);
	}
	group.other_threads = arrlenu(threads) - 1;
	group.thread_name = catalog_string(catalog, take_heaviest(threads).key);
	group.activity = take_heaviest(activities).key;
	/* The path names a system function only if more than half of the group's weight is in that call. */
	struct id_weight call = take_heaviest(calls);
	group.path = call_path_of_node(tree, catalog, call.weight > group.weight / 2 ? call.key : node);
	return group;
}

static int compare_groups(const void *left, const void *right)
{
	return COMPARE(((const struct stack_group *)right)->weight, ((const struct stack_group *)left)->weight);
}

void stack_groups_sort(ARRAY(struct stack_group) groups)
{
	ARRAY_SORT(groups, compare_groups);
}

ARRAY(struct stack_group) stack_set_groups(const struct stack_set *set, const struct call_tree *tree,
                                           const struct catalog *catalog, enum stack_grouping grouping, size_t limit)
{
	AUTO_ARRAY(struct weighted_observation) ungrouped = NULL;
	FOR_EACH(entry, set->entries) {
		struct weighted_observation item = { entry->key, call_path_last_node(tree, catalog, entry->key.node),
			                             entry->weight };
		if (item.weight)
			arrput(ungrouped, item);
	}
	ARRAY(struct stack_group) groups = NULL;
	while (arrlen(ungrouped) && arrlenu(groups) < limit) {
		uint32_t node = grouping == GROUP_BY_SUBTREE ? heaviest_subtree(tree, ungrouped)
		                                             : heaviest_call_path(ungrouped);
		struct stack_group group = take_group(tree, catalog, ungrouped, node, grouping);
		arrput(groups, group);
	}
	stack_groups_sort(groups);
	return groups;
}

void stack_groups_free(ARRAY(struct stack_group) groups)
{
	FOR_EACH(group, groups)
		call_path_deinit(&group->path);
	arrfree(groups);
}
