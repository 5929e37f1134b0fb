#include "analysis/explain/route_groups.h"

#include "analysis/explain/hits.h"

static struct contrast_sums sums_of(const struct contrast *contrast, unsigned category, uint32_t route)
{
	ARRAY(const struct contrast_sums) sums = contrast->item_sums[category];
	return route < arrlenu(sums) ? sums[route] : (struct contrast_sums){ 0 };
}

struct contrast_sums route_sums(const struct contrast *contrast, uint32_t route)
{
	return sums_of(contrast, CATEGORY_ROUTE, route);
}

double route_excess(const struct contrast *contrast, uint32_t route)
{
	struct contrast_sums sums = route_sums(contrast, route);
	return contrast_excess(contrast, &sums);
}

void route_groups_add(MAP(struct route_group) *groups, uint64_t key, uint32_t route, double weight)
{
	struct route_group *group = map_find_or_add(*groups, key);
	arrput(group->routes, route);
	group->weight += weight;
}

const struct route_group *route_groups_heaviest(MAP(const struct route_group) groups)
{
	const struct route_group *heaviest = groups;
	FOR_EACH(group, groups)
		heaviest = group->weight > heaviest->weight ? group : heaviest;
	return heaviest;
}

void route_groups_free(MAP(struct route_group) groups)
{
	FOR_EACH(group, groups)
		arrfree(group->routes);
	map_free(groups);
}

double route_slow_weight(const struct contrast *contrast, uint32_t route, bool with_unsampled)
{
	return route_sums(contrast, route).slow.weight +
	       (with_unsampled ? sums_of(contrast, CATEGORY_UNSAMPLED_ROUTE, route).slow.weight : 0);
}

MAP(struct route_group) route_groups_by_root(const struct contrast *contrast, ARRAY(const uint32_t) routes)
{
	MAP(struct route_group) groups = NULL;
	FOR_EACH(route, routes)
		route_groups_add(&groups, contrast->routes[*route].key.root_identity, *route,
		                 route_excess(contrast, *route));
	return groups;
}

uint64_t route_hits(const struct contrast *contrast, double slowdown, ARRAY(const uint32_t) routes)
{
	AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, arrlenu(contrast->routes));
	struct contrast_sums sums = { 0 };
	FOR_EACH(route, routes) {
		struct contrast_sums own = route_sums(contrast, *route);
		contrast_sums_add(&sums, &own, 1);
		owners[*route] = 1;
	}
	AUTO_ARRAY(struct hit_counter) counters = NULL;
	arrput(counters, hit_counter_of(contrast, &sums));
	hits_count(contrast, CATEGORY_ROUTE, slowdown, owners, counters);
	return hits_among_all(contrast, counters);
}

ptrdiff_t find_owner(const struct contrast *contrast, ARRAY(const struct cause) causes, uint32_t category,
                     uint32_t item)
{
	for (;; item = call_tree_node(contrast->tree, item)->parent) {
		FOR_EACH(cause, causes) {
			if ((cause->idle_span ? CATEGORY_IDLE : cause->kind) == category && cause->item == item)
				return cause - causes;
		}
		if (category == CATEGORY_IDLE || item == CALL_TREE_ROOT)
			return -1;
	}
}
