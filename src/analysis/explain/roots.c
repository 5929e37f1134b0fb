/*
 * The routes of one cause are grouped by the identity of their root (see routes.h). For each group that has a notable
 * excess, this builds a contrast in which the roots' stacks take the place of the waiting thread's, and lets
 * causes_find() search it. So the rules that tell causes apart on one thread also tell roots apart on another.
 */
#include "analysis/explain/roots.h"

#include <math.h>

#include "analysis/explain/causes.h"
#include "analysis/explain/hits.h"

/* A root with this share of a cause's excess is taken for all of it, unless another root stands out too. */
#define WHOLE_SHARE 0.85

/* If no root stands out, the likeliest is still shown, as rough, if it has this share of the excess on the path. */
#define LIKELY_SHARE 0.5

/* The most groups of holders that a lock cause lists. */
#define HOLDER_LIMIT 3

/* The indexes of some routes. */
struct route_group {
	uint64_t key;
	ARRAY(uint32_t) routes;
	double weight;
};

/* A root that stands out, as causes_find() describes it, and the routes that lead to it. */
struct root {
	struct cause cause;
	ARRAY(uint32_t) routes;
};

struct root_search {
	const struct contrast *contrast;
	double slowdown;
	/* For the stacks of the hops, which must not be added to the contrast's finished tree. */
	struct call_tree *tree;
	ARRAY(struct cause) causes;
};

static struct contrast_sums sums_of(const struct contrast *contrast, unsigned category, uint32_t route)
{
	ARRAY(const struct contrast_sums) sums = contrast->item_sums[category];
	return route < arrlenu(sums) ? sums[route] : (struct contrast_sums){ 0 };
}

static double excess_of(const struct contrast *contrast, uint32_t route)
{
	struct contrast_sums sums = sums_of(contrast, CATEGORY_ROUTE, route);
	return contrast_excess(contrast, &sums);
}

static void add_to_group(MAP(struct route_group) *groups, uint64_t key, uint32_t route, double weight)
{
	struct route_group *group = map_find_or_add(*groups, key);
	arrput(group->routes, route);
	group->weight += weight;
}

static const struct route_group *heaviest_group(MAP(const struct route_group) groups)
{
	const struct route_group *heaviest = groups;
	FOR_EACH(group, groups)
		heaviest = group->weight > heaviest->weight ? group : heaviest;
	return heaviest;
}

static void groups_free(MAP(struct route_group) groups)
{
	FOR_EACH(group, groups)
		arrfree(group->routes);
	map_free(groups);
}

/* A contrast of the roots of some routes. It borrows from `whole`, and is freed with free_contrast_of_roots(). */
static struct contrast contrast_of_roots(const struct contrast *whole, ARRAY(const uint32_t) routes)
{
	struct contrast part = *whole;
	memset(part.item_sums, 0, sizeof(part.item_sums));
	part.kept = NULL;
	AUTO_FREE bool *is_included = NEW_ARRAY(bool, arrlenu(whole->routes));
	FOR_EACH(route, routes) {
		const struct route_key *key = &whole->routes[*route].key;
		struct contrast_sums sums = sums_of(whole, CATEGORY_ROUTE, *route);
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

/* The index of the cause that covers an item of a category, or -1. A node belongs to the nearest cause at or above it.
 */
static ptrdiff_t find_owner(const struct contrast *contrast, ARRAY(const struct cause) causes, uint32_t category,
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

static void find_roots(const struct root_search *search, const struct route_group *group, ARRAY(struct root) *roots)
{
	const struct contrast *contrast = search->contrast;
	struct contrast part = contrast_of_roots(contrast, group->routes);
	AUTO_ARRAY(struct cause) found = causes_find(&part, search->slowdown);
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

/* The weight of a route in the slow instances. Time without a sample counts only if `any` is set. */
static double slow_weight(const struct contrast *contrast, uint32_t route, bool any)
{
	return sums_of(contrast, CATEGORY_ROUTE, route).slow.weight +
	       (any ? sums_of(contrast, CATEGORY_UNSAMPLED_ROUTE, route).slow.weight : 0);
}

/* The example from the longest wait, among the routes that take the commonest way. */
static const struct route_example *choose_example(const struct contrast *contrast, ARRAY(const uint32_t) routes)
{
	MAP(struct route_group) chains = NULL;
	FOR_EACH(route, routes)
		add_to_group(&chains, contrast->routes[*route].key.chain, *route, slow_weight(contrast, *route, true));
	const struct route_example *best = NULL;
	FOR_EACH(route, chains ? heaviest_group(chains)->routes : NULL) {
		const struct route_example *example = &contrast->routes[*route].example;
		best = !best || example->wait_ns > best->wait_ns ? example : best;
	}
	groups_free(chains);
	return best;
}

/* What the threads that the first hop waited for were doing, or what the roots were. */
static ARRAY(struct stack_group) summarize(const struct contrast *contrast, ARRAY(const uint32_t) routes, bool of_roots)
{
	ARRAY(struct stack_group) groups = NULL;
	for (int any = 0; any < 2 && !groups; any++) {
		struct stack_set set = { 0 };
		FOR_EACH(route, routes) {
			const struct route_key *key = &contrast->routes[*route].key;
			struct stack_observation root = { key->root_node, key->awaited.thread_name,
				                          key->root_activity };
			if (key->awaited.thread_name)
				stack_set_add(&set, of_roots ? root : key->awaited,
				              round_weight(slow_weight(contrast, *route, any)));
		}
		groups = stack_set_groups(&set, contrast->tree, contrast->catalog, GROUP_BY_SUBTREE, HOLDER_LIMIT);
		stack_set_deinit(&set);
	}
	return groups;
}

static struct call_path path_of_stack(const struct root_search *search, stack_id stack)
{
	return call_path_of_node(search->tree, search->contrast->catalog,
	                         call_tree_stack(search->tree, CALL_TREE_ROOT, stack));
}

static struct call_path copy_of_path(const struct call_path *path)
{
	struct call_path copy = *path;
	copy.names = NULL;
	copy.is_system = NULL;
	FOR_EACH(name, path->names)
		arrput(copy.names, *name);
	FOR_EACH(is_system, path->is_system)
		arrput(copy.is_system, *is_system);
	return copy;
}

/* Gives a cause the first `count` hops of an example. The first has the cause's own call path. */
static void add_hops(const struct root_search *search, struct cause *cause, const struct route_example *example,
                     size_t count)
{
	for (const struct path_hop *hop = example->hops; hop < example->hops + count; hop++) {
		struct cause_hop added = { .hop = path_hop_copy(hop),
			                   .path = cause->hops ? path_of_stack(search, hop->stack)
			                                       : copy_of_path(&cause->path),
			                   .is_remainder = !cause->hops && cause->is_remainder,
			                   .last_path = path_of_stack(search, hop->last_stack),
			                   .cpu_holder_path = path_of_stack(search, hop->cpu_holder_stack) };
		arrput(cause->hops, added);
	}
}

/* A new cause like `whole`, which leads along the routes. The root's call path is still that of one example. */
static struct cause *add_cause(struct root_search *search, const struct cause *whole, ARRAY(const uint32_t) routes)
{
	struct cause cause = *whole;
	cause.path = copy_of_path(&whole->path);
	cause.holders = cause.kind == ACTIVITY_LOCK ? summarize(search->contrast, routes, false) : NULL;
	const struct route_example *example = choose_example(search->contrast, routes);
	add_hops(search, &cause, example, arrlenu(example->hops));
	arrput(search->causes, cause);
	return &arrlast(search->causes);
}

static void set_root_path(struct cause *cause, const struct call_path *path)
{
	if (arrlen(cause->hops) == 1)
		return;
	call_path_deinit(&arrlast(cause->hops).path);
	arrlast(cause->hops).path = copy_of_path(path);
}

/* Adds the cause with only the waiting thread's hop, and nothing on that hop that is true of just a few waits. */
static struct cause *add_cause_without_root(struct root_search *search, const struct cause *whole,
                                            ARRAY(const uint32_t) routes)
{
	struct cause cause = *whole;
	cause.path = copy_of_path(&whole->path);
	const struct route_example *example = choose_example(search->contrast, routes);
	struct path_hop hop = { .thread = search->contrast->slow_thread,
		                .activity = whole->kind,
		                .is_queue = whole->idle_span };
	if (example) {
		hop.thread = example->hops->thread;
		hop.site = example->hops->site;
		hop.span = example->hops->span;
		cause.has_scattered_roots = true;
		cause.holders = cause.kind == ACTIVITY_LOCK ? summarize(search->contrast, routes, false) : NULL;
	}
	add_hops(search, &cause, &(struct route_example){ .hops = &hop }, 1);
	arrput(search->causes, cause);
	return &arrlast(search->causes);
}

/* No root has enough samples to stand out. If one group of routes has most of the wait, its hops are shown as rough. */
static void add_cause_with_likeliest_root(struct root_search *search, const struct cause *whole,
                                          ARRAY(const uint32_t) routes, MAP(struct route_group) groups)
{
	const struct contrast *contrast = search->contrast;
	double total = 0;
	FOR_EACH(group, groups)
		total += fmax(group->weight, 0);
	if (total <= 0) {
		FOR_EACH(group, groups) {
			group->weight = 0;
			FOR_EACH(route, group->routes)
				group->weight += slow_weight(contrast, *route, true);
			total += group->weight;
		}
	}
	const struct route_group *likeliest = heaviest_group(groups);
	if (total <= 0 || likeliest->weight < LIKELY_SHARE * total) {
		add_cause_without_root(search, whole, routes);
		return;
	}
	struct cause *cause = add_cause(search, whole, likeliest->routes);
	ARRAY(struct stack_group) roots = summarize(contrast, likeliest->routes, true);
	if (roots && arrlen(cause->hops) > 1) {
		set_root_path(cause, &roots->path);
		arrlast(cause->hops).hop.activity = roots->activity;
		arrlast(cause->hops).is_rough = true;
	}
	stack_groups_free(roots);
}

/* What a cause's excess has beyond its roots becomes a cause too, if it is notable and hit some instance. */
static void add_rest(struct root_search *search, const struct cause *whole, ARRAY(const uint32_t) routes,
                     ARRAY(const struct root) roots, double excess)
{
	const struct contrast *contrast = search->contrast;
	if (excess < NOTABLE_SHARE * search->slowdown)
		return;
	AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, arrlenu(contrast->routes));
	FOR_EACH(route, routes)
		owners[*route] = 1;
	FOR_EACH(root, roots) {
		FOR_EACH(route, root->routes)
			owners[*route] = 0;
	}
	AUTO_ARRAY(uint32_t) rest = NULL;
	struct contrast_sums sums = { 0 };
	FOR_EACH(route, routes) {
		struct contrast_sums own = sums_of(contrast, CATEGORY_ROUTE, *route);
		if (!owners[*route])
			continue;
		arrput(rest, *route);
		contrast_sums_add(&sums, &own, 1);
	}
	AUTO_ARRAY(struct hit_counter) counters = NULL;
	arrput(counters, hit_counter_of(contrast, &sums));
	hits_count(contrast, CATEGORY_ROUTE, search->slowdown, owners, counters);
	struct cause *cause = add_cause_without_root(search, whole, rest);
	cause->excess = round_weight(excess);
	cause->hits = MIN(hits_among_all(contrast, counters), whole->hits);
}

/*
 * The roots' excesses come from samples, and the cause's own is usually exact. So each root gets its share of what was
 * found on the path, `path_excess`, out of the cause's own excess.
 */
static void add_causes_of_roots(struct root_search *search, const struct cause *whole, ARRAY(const uint32_t) routes,
                                ARRAY(const struct root) roots, double path_excess)
{
	double rooted_excess = 0;
	FOR_EACH(root, roots)
		rooted_excess += (double)root->cause.excess;
	double scale = (double)whole->excess / fmax(path_excess, rooted_excess);
	double rest = (double)whole->excess - scale * rooted_excess;
	bool is_whole = arrlen(roots) == 1 &&
	                (rest < NOTABLE_SHARE * search->slowdown || rest < (1 - WHOLE_SHARE) * (double)whole->excess);
	FOR_EACH(root, roots) {
		struct cause *cause = add_cause(search, whole, root->routes);
		set_root_path(cause, &root->cause.path);
		if (arrlen(cause->hops) > 1)
			arrlast(cause->hops).is_remainder = root->cause.is_remainder;
		if (is_whole)
			return;
		cause->excess = (uint64_t)(scale * (double)root->cause.excess);
		cause->hits = root->cause.hits;
		cause->samples = root->cause.samples;
		cause->is_lower_bound = root->cause.is_lower_bound;
	}
	add_rest(search, whole, routes, roots, rest);
}

static void split_cause(struct root_search *search, const struct cause *whole, ARRAY(const uint32_t) routes)
{
	const struct contrast *contrast = search->contrast;
	MAP(struct route_group) groups = NULL;
	double path_excess = 0;
	FOR_EACH(route, routes) {
		add_to_group(&groups, contrast->routes[*route].key.root_identity, *route, excess_of(contrast, *route));
		path_excess += excess_of(contrast, *route);
	}
	AUTO_ARRAY(struct root) roots = NULL;
	bool is_own_root = arrlen(groups) == 1 && contrast->routes[*routes].key.hop_count == 1;
	FOR_EACH(group, groups) {
		if (!is_own_root && group->weight >= NOTABLE_SHARE * search->slowdown)
			find_roots(search, group, &roots);
	}
	if (is_own_root)
		add_cause(search, whole, routes);
	else if (roots)
		add_causes_of_roots(search, whole, routes, roots, path_excess);
	else
		add_cause_with_likeliest_root(search, whole, routes, groups);
	FOR_EACH(root, roots) {
		cause_deinit(&root->cause);
		arrfree(root->routes);
	}
	groups_free(groups);
}

ARRAY(struct cause) roots_split_causes(const struct contrast *contrast, double slowdown, ARRAY(struct cause) causes)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(contrast->catalog);
	struct root_search search = { .contrast = contrast, .slowdown = slowdown, .tree = tree };
	MAP(struct route_group) by_cause = NULL;
	for (uint32_t route = 0; route < arrlenu(contrast->routes); route++) {
		const struct route_key *key = &contrast->routes[route].key;
		ptrdiff_t owner = find_owner(contrast, causes, key->category, key->item);
		if (owner >= 0)
			add_to_group(&by_cause, (uint64_t)owner, route, 0);
	}
	FOR_EACH(cause, causes) {
		const struct route_group *group = map_find(by_cause, (uint64_t)(cause - causes));
		if (group)
			split_cause(&search, cause, group->routes);
		else
			add_cause_without_root(&search, cause, NULL);
		cause_deinit(cause);
	}
	groups_free(by_cause);
	arrfree(causes);
	return search.causes;
}
