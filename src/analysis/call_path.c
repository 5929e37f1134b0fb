#include "analysis/call_path.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

/* A trunk goes on into a callee that has this share of its weight. */
#define TRUNK_SHARE 0.5

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (!strncmp(text, *prefixes, strlen(*prefixes)))
			return true;
	}
	return false;
}

bool function_is_system(const struct catalog *catalog, function_id id)
{
	static const char *const libraries[] = { "libc.so", "libc-2.",  "libc.musl", "libpthread",
		                                 "libm.so", "ld-linux", "ld-musl",   "libstdc++",
		                                 "libc++",  "libgcc_s", NULL };
	/* These are found in the program's own module when they are inlined or linked statically. */
	static const char *const names[] = { "std::",  "core::",      "__gthread",    "__libc_",
		                             "__GI_",  "__gnu_cxx::", "operator new", "__futex_",
		                             "__lll_", "pthread_",    "__pthread_",   NULL };
	const struct function *function = catalog_function(catalog, id);
	const struct module *module = catalog_module(catalog, function->module);
	const char *name = catalog_string(catalog, function->name);
	return module->kind == MODULE_KERNEL || module->kind == MODULE_VDSO ||
	       starts_with_any(path_basename(catalog_string(catalog, module->path)), libraries) ||
	       starts_with_any(name, names) || !strcmp(name, "_start") || !strcmp(name, "start_thread") ||
	       !strcmp(name, "clone3") || strstr(name, "@plt");
}

frame_id own_frame(const struct catalog *catalog, stack_id stack)
{
	for (; stack && stack != STACK_TRUNCATED; stack = catalog_stack(catalog, stack)->caller) {
		frame_id frame = catalog_location(catalog, catalog_stack(catalog, stack)->location)->frame;
		for (; frame; frame = catalog_frame(catalog, frame)->inlined_into) {
			if (!function_is_system(catalog, catalog_frame(catalog, frame)->function))
				return frame;
		}
	}
	return 0;
}

static bool is_kernel(const struct catalog *catalog, function_id function)
{
	return catalog_module(catalog, catalog_function(catalog, function)->module)->kind == MODULE_KERNEL;
}

static uint32_t climb_while(const struct call_tree *tree, const struct catalog *catalog, uint32_t node,
                            bool (*test)(const struct catalog *, function_id))
{
	while (node && test(catalog, call_tree_node(tree, node)->function))
		node = call_tree_node(tree, node)->parent;
	return node;
}

/* The last of the program's own functions. A stack that has none keeps its library, or else its kernel, frames. */
static uint32_t own_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	uint32_t own = climb_while(tree, catalog, node, function_is_system);
	if (!own)
		own = climb_while(tree, catalog, node, is_kernel);
	return own ? own : node;
}

/* The names of the kernel's entry points mean little to those who do not work on it. */
static const char *name_of_call(const struct catalog *catalog, const struct call_node *call)
{
	const char *name = catalog_string(catalog, call->name);
	if (!is_kernel(catalog, call->function))
		return name;
	return strstr(name, "page_fault") ? "page fault" : NULL;
}

struct place place_of_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	struct place place = { 0 };
	for (uint32_t own = own_node(tree, catalog, node); node != own; node = call_tree_node(tree, node)->parent)
		place.call = name_of_call(catalog, call_tree_node(tree, node));

	size_t depth = call_tree_node(tree, node)->depth;
	if (depth) {
		arrsetlen(place.names, depth);
		place.first_shown = depth - 1;
	}
	for (; node; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		place.names[call->depth - 1] = catalog_string(catalog, call->name);
		if (!function_is_system(catalog, call->function))
			place.first_shown = call->depth - 1;
	}
	return place;
}

void place_deinit(struct place *place)
{
	arrfree(place->names);
}

void crowd_add(struct crowd *crowd, struct sighting sighting, uint64_t weight)
{
	struct crowd_entry *entry = map_find(crowd->entries, sighting);
	if (entry)
		entry->value += weight;
	else
		map_put(crowd->entries, sighting, weight);
}

void crowd_deinit(struct crowd *crowd)
{
	map_free(crowd->entries);
}

/* Weights by some id. */
struct vote {
	uint32_t key;
	uint64_t value;
};

static void vote(MAP(struct vote) *votes, uint32_t id, uint64_t weight)
{
	struct vote *entry = map_find(*votes, id);
	if (entry)
		entry->value += weight;
	else
		map_put(*votes, id, weight);
}

/* Frees the votes. */
static struct vote winner(MAP(struct vote) votes)
{
	struct vote best = { 0 };
	for (ptrdiff_t i = 0; i < arrlen(votes); i++) {
		if (votes[i].value > best.value)
			best = votes[i];
	}
	map_free(votes);
	return best;
}

struct member {
	struct sighting sighting;
	uint32_t own;
	uint64_t weight;
};

static uint32_t ancestor_at(const struct call_tree *tree, uint32_t node, uint32_t depth)
{
	while (call_tree_node(tree, node)->depth > depth)
		node = call_tree_node(tree, node)->parent;
	return node;
}

static uint32_t heaviest_stack(ARRAY(const struct member) members)
{
	MAP(struct vote) votes = NULL;
	FOR_EACH(member, members)
		vote(&votes, member->own, member->weight);
	return winner(votes).key;
}

static uint32_t heaviest_trunk(const struct call_tree *tree, const struct catalog *catalog,
                               ARRAY(const struct member) members)
{
	MAP(struct vote) totals = NULL;
	FOR_EACH(member, members) {
		for (uint32_t node = member->own; node; node = call_tree_node(tree, node)->parent)
			vote(&totals, node, member->weight);
	}
	struct vote trunk = { 0 };
	for (;;) {
		struct vote branch = { 0 };
		for (ptrdiff_t i = 0; i < arrlen(totals); i++) {
			if (call_tree_node(tree, totals[i].key)->parent == trunk.key && totals[i].value > branch.value)
				branch = totals[i];
		}
		bool says_nothing =
			!trunk.key || function_is_system(catalog, call_tree_node(tree, trunk.key)->function);
		if (!branch.key || (!says_nothing && (double)branch.value < TRUNK_SHARE * (double)trunk.value))
			break;
		trunk = branch;
	}
	map_free(totals);
	return trunk.key;
}

/* Takes those at `node`, or with GROUP_BY_TRUNK below it, out of the members. */
static struct party take_party(const struct call_tree *tree, const struct catalog *catalog,
                               ARRAY(struct member) members, uint32_t node, enum party_grouping grouping)
{
	struct party party = { 0 };
	struct vote *threads = NULL, *activities = NULL, *calls = NULL;
	uint32_t depth = call_tree_node(tree, node)->depth;
	for (ptrdiff_t i = arrlen(members) - 1; i >= 0; i--) {
		struct member member = members[i];
		if ((grouping == GROUP_BY_TRUNK ? ancestor_at(tree, member.own, depth) : member.own) != node)
			continue;
		party.weight += member.weight;
		vote(&threads, member.sighting.thread_name, member.weight);
		vote(&activities, member.sighting.activity, member.weight);
		vote(&calls, member.own == node ? ancestor_at(tree, member.sighting.node, depth + 1) : node,
		     member.weight);
		arrdelswap(members, i);
	}
	party.other_threads = arrlenu(threads) - 1;
	party.thread_name = catalog_string(catalog, winner(threads).key);
	party.activity = winner(activities).key;
	struct vote call = winner(calls);
	party.place = place_of_node(tree, catalog, call.value > party.weight / 2 ? call.key : node);
	return party;
}

static int compare_parties(const void *left, const void *right)
{
	return COMPARE(((const struct party *)right)->weight, ((const struct party *)left)->weight);
}

void parties_sort(ARRAY(struct party) parties)
{
	ARRAY_SORT(parties, compare_parties);
}

ARRAY(struct party) crowd_parties(const struct crowd *crowd, const struct call_tree *tree,
                                  const struct catalog *catalog, enum party_grouping grouping, size_t limit)
{
	AUTO_ARRAY(struct member) members = NULL;
	for (ptrdiff_t i = 0; i < arrlen(crowd->entries); i++) {
		const struct crowd_entry *entry = &crowd->entries[i];
		struct member member = { entry->key, own_node(tree, catalog, entry->key.node), entry->value };
		if (member.weight)
			arrput(members, member);
	}
	ARRAY(struct party) parties = NULL;
	while (arrlen(members) && arrlenu(parties) < limit) {
		uint32_t node =
			grouping == GROUP_BY_TRUNK ? heaviest_trunk(tree, catalog, members) : heaviest_stack(members);
		struct party party = take_party(tree, catalog, members, node, grouping);
		arrput(parties, party);
	}
	parties_sort(parties);
	return parties;
}

void parties_free(ARRAY(struct party) parties)
{
	FOR_EACH(party, parties)
		place_deinit(&party->place);
	arrfree(parties);
}
