#include "analysis/explain/related_causes.h"

/* The call path of a further member is listed if it has this share of the time of the first. */
#define OTHER_PATH_SHARE 0.2
#define OTHER_PATH_LIMIT 2

/* The innermost calls in which most of the routes' time waited for another thread, or 0 if there are none such. */
static uint64_t followed_calls(const struct contrast *contrast, ARRAY(const uint32_t) routes)
{
	MAP(struct route_group) by_calls = NULL;
	FOR_EACH(index, routes) {
		const struct route *route = &contrast->routes[*index];
		route_groups_add(&by_calls, route->key.hop_count > 1 ? route->example.hops->innermost_calls : 0, *index,
		                 route_slow_weight(contrast, *index, true));
	}
	uint64_t calls = by_calls ? route_groups_heaviest(by_calls)->key : 0;
	route_groups_free(by_calls);
	return calls;
}

static void add_member(struct related_causes *group, const struct cause *cause, ARRAY(const uint32_t) routes)
{
	if (!group->members) {
		group->sum = *cause;
	} else {
		group->sum.excess += cause->excess;
		group->sum.samples = group->sum.samples && cause->samples ? group->sum.samples + cause->samples : 0;
		group->sum.is_lower_bound |= cause->is_lower_bound;
	}
	arrput(group->members, *cause);
	FOR_EACH(route, routes)
		arrput(group->routes, *route);
}

/* Groups routes by the index of the cause that they belong to, with their slow weight. */
static void group_by_owner(const struct contrast *contrast, ARRAY(const struct cause) causes, uint32_t route,
                           MAP(struct route_group) *groups)
{
	const struct route_key *key = &contrast->routes[route].key;
	ptrdiff_t owner = find_owner(contrast, causes, key->category, key->item);
	if (owner >= 0)
		route_groups_add(groups, (uint64_t)owner, route, route_slow_weight(contrast, route, true));
}

ARRAY(struct related_causes) related_causes_group(const struct contrast *contrast, double slowdown,
                                                  ARRAY(const struct cause) causes)
{
	MAP(struct route_group) by_cause = NULL;
	for (uint32_t route = 0; route < arrlenu(contrast->routes); route++)
		group_by_owner(contrast, causes, route, &by_cause);

	ARRAY(struct related_causes) groups = NULL;
	AUTO_ARRAY(uint64_t) group_calls = NULL;
	FOR_EACH(cause, causes) {
		const struct route_group *own = map_find(by_cause, (uint64_t)(cause - causes));
		uint64_t calls = own ? followed_calls(contrast, own->routes) : 0;
		size_t index = calls ? 0 : arrlenu(groups);
		while (index < arrlenu(groups) && group_calls[index] != calls)
			index++;
		if (index == arrlenu(groups)) {
			arrput(groups, (struct related_causes){ 0 });
			arrput(group_calls, calls);
		}
		add_member(&groups[index], cause, own ? own->routes : NULL);
	}
	FOR_EACH(group, groups) {
		if (arrlen(group->members) > 1)
			group->sum.hits = route_hits(contrast, slowdown, group->routes);
	}
	route_groups_free(by_cause);
	return groups;
}

void related_causes_free(ARRAY(struct related_causes) groups)
{
	FOR_EACH(group, groups) {
		arrfree(group->members);
		arrfree(group->routes);
	}
	arrfree(groups);
}

static int compare_weights(const void *left, const void *right)
{
	return COMPARE(((const struct route_group *)right)->weight, ((const struct route_group *)left)->weight);
}

struct cause related_causes_along(const struct contrast *contrast, const struct related_causes *group,
                                  ARRAY(const uint32_t) routes)
{
	MAP(struct route_group) by_member = NULL;
	FOR_EACH(route, routes)
		group_by_owner(contrast, group->members, *route, &by_member);
	AUTO_ARRAY(struct route_group) ranked = NULL;
	FOR_EACH(member, by_member) {
		if (member->weight > 0)
			arrput(ranked, *member);
	}
	ARRAY_SORT(ranked, compare_weights);

	const struct cause *first = &group->members[ranked ? ranked->key : 0];
	struct cause cause = group->sum;
	cause.kind = first->kind;
	cause.item = first->item;
	cause.is_remainder = first->is_remainder;
	cause.path = call_path_copy(&first->path);
	for (size_t i = 1; i < arrlenu(ranked); i++) {
		if (i <= OTHER_PATH_LIMIT && ranked[i].weight >= OTHER_PATH_SHARE * ranked->weight)
			arrput(cause.other_paths, call_path_copy(&group->members[ranked[i].key].path));
	}
	route_groups_free(by_member);
	return cause;
}
