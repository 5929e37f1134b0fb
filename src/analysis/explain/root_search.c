#include "analysis/explain/root_search.h"

#include "analysis/explain/causes.h"
#include "analysis/explain/hits.h"

/*
 * Extra work on a busy machine also has to wait for a CPU, and that time would vanish with the work. So it counts as a
 * part of the work, up to this many times the work's CPU time. Beyond that, the lack of CPU is a root of its own.
 */
#define CPU_WAIT_RATIO_LIMIT 2.0

/*
 * A file, a peer or a holder of the CPU is searched by itself if it has this share of the slowdown. The others are
 * searched together, so that a function that reads a hundred files is one root.
 */
#define SEPARATE_SHARE 0.15

/* A contrast of the roots of some routes. It borrows from `whole`, and is freed with free_contrast_of_roots(). */
static struct contrast contrast_of_roots(const struct contrast *whole, ARRAY(const uint32_t) routes)
{
	struct contrast part = *whole;
	memset(part.item_sums, 0, sizeof(part.item_sums));
	part.kept = NULL;
	AUTO_FREE bool *is_included = NEW_ARRAY(bool, arrlenu(whole->routes));
	FOR_EACH(route, routes) {
		const struct route_key *key = &whole->routes[*route].key;
		struct contrast_sums sums = route_sums(whole, *route);
		contrast_sums_add(contrast_sums_at(&part, key->root_activity, key->root_node), &sums, 1);
		is_included[*route] = true;
	}
	FOR_EACH(instance, whole->kept) {
		struct slow_instance copy = { instance->length_ns, instance->is_lower_bound, NULL };
		FOR_EACH(entry, instance->entries) {
			if (entry->key.category != CATEGORY_ROUTE || !is_included[entry->key.item])
				continue;
			const struct route_key *key = &whole->routes[entry->key.item].key;
			arrput(copy.entries, *entry);
			arrlast(copy.entries).key = (struct contrast_key){ key->root_activity, key->root_node };
		}
		arrput(part.kept, copy);
	}
	return part;
}

static void free_contrast_of_roots(struct contrast *part)
{
	for (unsigned category = 0; category < CATEGORY_END; category++)
		arrfree(part->item_sums[category]);
	FOR_EACH(instance, part->kept)
		arrfree(instance->entries);
	arrfree(part->kept);
}

static void search_group(const struct contrast *contrast, double slowdown, const struct route_group *group,
                         ARRAY(struct root) *roots)
{
	struct contrast part = contrast_of_roots(contrast, group->routes);
	AUTO_ARRAY(struct cause) found = causes_find(&part, slowdown);
	free_contrast_of_roots(&part);
	size_t first = arrlenu(*roots);
	FOR_EACH(cause, found)
		arrput(*roots, (struct root){ .cause = *cause });
	FOR_EACH(route, group->routes) {
		const struct route_key *key = &contrast->routes[*route].key;
		ptrdiff_t owner = find_owner(contrast, found, key->root_activity, key->root_node);
		if (owner >= 0)
			arrput((*roots)[first + (size_t)owner].routes, *route);
	}
}

static void search_routes(const struct contrast *contrast, double slowdown, ARRAY(const uint32_t) routes,
                          ARRAY(struct root) *roots)
{
	MAP(struct route_group) groups = route_groups_by_root(contrast, routes), pooled = NULL;
	FOR_EACH(group, groups) {
		if (group->weight >= SEPARATE_SHARE * slowdown) {
			search_group(contrast, slowdown, group, roots);
			continue;
		}
		FOR_EACH(route, group->routes)
			route_groups_add(&pooled, contrast->routes[*route].key.root_thread, *route,
			                 route_excess(contrast, *route));
	}
	FOR_EACH(group, pooled) {
		if (group->weight >= NOTABLE_SHARE * slowdown)
			search_group(contrast, slowdown, group, roots);
	}
	route_groups_free(groups);
	route_groups_free(pooled);
}

static bool lies_below(const struct call_tree *tree, uint32_t node, uint32_t ancestor)
{
	while (node > ancestor)
		node = call_tree_node(tree, node)->parent;
	return node == ancestor;
}

/* Moves the routes that waited for a CPU inside the root's work from `cpu_waits` to the root, if they are few enough.
 */
static void take_cpu_waits(const struct contrast *contrast, struct root *root, ARRAY(uint32_t) *cpu_waits)
{
	if (root->cause.kind != ACTIVITY_CPU || root->cause.is_remainder || root->cause.item == CALL_TREE_ROOT)
		return;
	ARRAY(uint32_t) inside = NULL;
	ARRAY(uint32_t) others = NULL;
	double excess = 0;
	FOR_EACH(route, *cpu_waits) {
		if (lies_below(contrast->tree, contrast->routes[*route].key.root_node, root->cause.item)) {
			arrput(inside, *route);
			excess += route_excess(contrast, *route);
		} else {
			arrput(others, *route);
		}
	}
	if (excess > 0 && excess <= CPU_WAIT_RATIO_LIMIT * (double)root->cause.excess) {
		root->cpu_wait_routes = TAKE(inside);
		root->cpu_wait_excess = excess;
		root->cause.excess += round_weight(excess);
		arrfree(*cpu_waits);
		*cpu_waits = TAKE(others);
	}
	arrfree(inside);
	arrfree(others);
}

ARRAY(struct root) roots_find(const struct contrast *contrast, double slowdown, ARRAY(const uint32_t) routes)
{
	AUTO_ARRAY(uint32_t) cpu_waits = NULL;
	AUTO_ARRAY(uint32_t) others = NULL;
	FOR_EACH(route, routes) {
		if (contrast->routes[*route].key.root_activity == ACTIVITY_RUNQUEUE)
			arrput(cpu_waits, *route);
		else
			arrput(others, *route);
	}
	ARRAY(struct root) roots = NULL;
	search_routes(contrast, slowdown, others, &roots);
	FOR_EACH(root, roots)
		take_cpu_waits(contrast, root, &cpu_waits);
	search_routes(contrast, slowdown, cpu_waits, &roots);
	return roots;
}

void roots_free(ARRAY(struct root) roots)
{
	FOR_EACH(root, roots) {
		cause_deinit(&root->cause);
		arrfree(root->routes);
		arrfree(root->cpu_wait_routes);
	}
	arrfree(roots);
}
