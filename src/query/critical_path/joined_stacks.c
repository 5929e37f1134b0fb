#include "query/critical_path/joined_stacks.h"

#include <ctype.h>
#include <string.h>

#include "base/map.h"
#include "query/code_origin.h"
#include "query/placeholder.h"
#include "query/runtime_state.h"
#include "query/visitor.h"

/* One step of joining: `inner` goes below `outer`. If a thread name is given, `inner` is waiting for that thread. */
struct join {
	stack_id outer;
	stack_id inner;
	string_id awaited_name;
	/* The name is that of a call, to which no thread of the recording is linked. */
	uint32_t awaits_call;
};

struct known_join {
	struct join key;
	stack_id value;
};

struct joined_stacks {
	struct catalog *catalog;
	struct code_origins *origins;
	stack_id unsampled;
	MAP(struct known_join) known;
	ARRAY(location_id) locations;
};

struct joined_stacks *joined_stacks_create(struct catalog *catalog)
{
	struct joined_stacks *stacks = NEW(struct joined_stacks);
	*stacks = (struct joined_stacks){ .catalog = catalog,
		                          .origins = code_origins_create(catalog),
		                          .unsampled = add_placeholder(catalog, 0, UNSAMPLED_FRAME_NAME) };
	return stacks;
}

void joined_stacks_free(struct joined_stacks *stacks)
{
	if (!stacks)
		return;
	code_origins_free(stacks->origins);
	map_free(stacks->known);
	arrfree(stacks->locations);
	free(stacks);
}

size_t thread_pool_name_length(const char *name)
{
	size_t whole = strlen(name), length = whole;
	while (length && isdigit((unsigned char)name[length - 1]))
		length--;
	while (length && length < whole && strchr(" -_#:/", name[length - 1]))
		length--;
	return length ?: whole;
}

static bool is_system_location(struct joined_stacks *stacks, location_id location)
{
	const struct catalog *catalog = stacks->catalog;
	frame_id frame = catalog_location(catalog, location)->frame;
	for (; frame; frame = catalog_frame(catalog, frame)->inlined_into) {
		function_id function = catalog_frame(catalog, frame)->function;
		if (code_origin_of(stacks->origins, function) != ORIGIN_SYSTEM ||
		    runtime_state_of_function(catalog, function))
			return false;
	}
	return true;
}

static stack_id add_join(struct joined_stacks *stacks, struct join join, thread_id awaited)
{
	struct catalog *catalog = stacks->catalog;
	for (stack_id stack = join.inner; stack; stack = catalog_stack(catalog, stack)->caller) {
		location_id location = catalog_stack(catalog, stack)->location;
		if (!awaited || arrlen(stacks->locations) || !is_system_location(stacks, location))
			arrput(stacks->locations, location);
	}
	/* An awaited thread's stack is shown from its first own function, without `clone3` and the like. */
	size_t count = arrlenu(stacks->locations);
	while (join.outer && count && is_system_location(stacks, stacks->locations[count - 1]))
		count--;
	if (count)
		arrsetlen(stacks->locations, count);
	bool fits = catalog_stack(catalog, join.outer)->depth + arrlenu(stacks->locations) < CATALOG_DEPTH_LIMIT;
	stack_id joined = fits ? join.outer : STACK_TRUNCATED;
	if (arrlenu(stacks->locations) > CATALOG_DEPTH_LIMIT - 2)
		arrsetlen(stacks->locations, CATALOG_DEPTH_LIMIT - 2);
	while (arrlen(stacks->locations))
		joined = catalog_add_stack(catalog, joined, arrpop(stacks->locations));
	if (!awaited)
		return joined;
	const char *who =
		join.awaits_call ? catalog_string(catalog, join.awaited_name) : catalog_thread_name(catalog, awaited);
	AUTO_FREE char *name = format_string("[waiting for %.*s]", (int)thread_pool_name_length(who), who);
	return add_placeholder(catalog, joined, name);
}

stack_id joined_stack_of(struct joined_stacks *stacks, const struct critical_path *path, uint32_t hop)
{
	if (!hop)
		return path->hops[0].stack;
	const struct path_hop *chain[PATH_DEPTH_LIMIT];
	size_t count = critical_path_chain(path, hop, chain);
	stack_id joined = 0;
	for (size_t i = 0; i < count; i++) {
		thread_id awaited = i + 1 < count ? chain[i + 1]->thread : 0;
		struct join join = { joined, chain[i]->is_unsampled ? stacks->unsampled : chain[i]->stack,
			             catalog_thread(stacks->catalog, awaited)->name,
			             awaited && hop_is_call(chain[i + 1]) };
		if (join.awaits_call)
			join.awaited_name = chain[i + 1]->span.name;
		joined = map_get(stacks->known, join);
		if (!joined) {
			joined = add_join(stacks, join, awaited);
			map_put(stacks->known, join, joined);
		}
	}
	return joined;
}
