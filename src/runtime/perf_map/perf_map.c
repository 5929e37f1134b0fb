/*
 * An address is looked up in the process's jitdump files first, and then in its perf map. A forked child also runs code
 * that only the maps of its ancestors name, so the last resort is each ancestor's map as it was at the fork.
 */
#include "runtime/perf_map/perf_map.h"

#include <string.h>

#include "base/clock.h"
#include "runtime/perf_map/jitdump.h"
#include "runtime/perf_map/map_file.h"

#define RETRY_INTERVAL_NS NS_PER_SECOND

/*
 * A frame's generation is that of the process's own map, unless no line there covered the address. In shared memory it
 * may then be that of an ancestor's map, with the ancestor's number, from 1, in the bits above the line's number.
 */
#define ANCESTOR_SHIFT PERF_MAP_GENERATION_BITS
#define LINE_MASK ((UINT32_C(1) << ANCESTOR_SHIFT) - 1)
/* With this bit, the rest of a generation is the number of an observation of the process's jitdump. */
#define GENERATION_OF_JITDUMP (UINT32_C(1) << 28)
_Static_assert(JIT_DEPTH_LIMIT < GENERATION_OF_JITDUMP >> ANCESTOR_SHIFT,
               "an ancestor's number must fit below the bit");
_Static_assert(GENERATION_OF_JITDUMP >> JITDUMP_OBSERVATION_BITS, "an observation's number must fit below the bit");

/* The files of one process, which live as long as that process's JIT code. */
struct published_names {
	struct file_extension base;
	struct jitdump *dump;
	struct perf_map *map;
	/* How much of the parent's map had been written at the fork. */
	struct perf_map_mark fork;
};

struct perf_map_symbolizer {
	struct symbolizer base;
	struct jit_code *jit;
	/* The maps of the process, of its parent, and so on. */
	ARRAY(const struct published_names *) lineage;
	/* When the unnamed addresses were last looked up again, and how many names the maps had then. */
	uint64_t retried_ns;
	size_t name_count;
	size_t own_name_count;
	/* Some address has not been looked up since the files were last read to their ends. */
	bool has_new_unnamed;
	/* The files have been read for the segment's last look-ups. */
	bool is_last_round;
	/* Why some address of this segment has no name, although a map was or could be written. May be NULL. */
	char *unnamed_reason;
	struct notices notices;
};

static struct perf_map_symbolizer *perf_map_of(struct symbolizer *symbolizer)
{
	return (struct perf_map_symbolizer *)symbolizer;
}

PRINTF_LIKE(2) static void set_reason(struct perf_map_symbolizer *perf_map, const char *format, ...)
{
	if (!perf_map->unnamed_reason)
		perf_map->unnamed_reason = FORMAT_ARGUMENTS(format);
}

static char *find_inherited_name(struct perf_map_symbolizer *perf_map, uint64_t address)
{
	for (size_t i = 1; i < arrlenu(perf_map->lineage); i++) {
		bool is_ambiguous;
		char *name = perf_map_name_at(perf_map->lineage[i]->map, address, perf_map->lineage[i - 1]->fork,
		                              &is_ambiguous);
		if (is_ambiguous && perf_map->is_last_round)
			set_reason(perf_map,
			           "some JIT code that a process inherited has no name, because its parent's perf "
			           "map has several names for the address, and does not tell which held at the fork");
		if (name || is_ambiguous)
			return name;
	}
	return NULL;
}

/* A child that writes no map of its own may write to its parent's, through a descriptor that it has inherited. */
static char *find_name_after_fork(struct perf_map_symbolizer *perf_map, uint64_t address)
{
	for (size_t i = 1; i < arrlenu(perf_map->lineage); i++) {
		bool is_ambiguous;
		char *name = perf_map_name_at(perf_map->lineage[i]->map, address,
		                              (struct perf_map_mark){ 0, UINT64_MAX }, &is_ambiguous);
		if (name)
			notices_add(&perf_map->notices,
			            "a forked process wrote no perf map, so some of its JIT code has "
			            "names that its parent's map gained after the fork, and that may be of the "
			            "parent's code");
		if (name || is_ambiguous)
			return name;
	}
	return NULL;
}

static char *find_name(struct perf_map_symbolizer *perf_map, const struct symbol_query *query)
{
	struct perf_map *own = perf_map->lineage[0]->map;
	size_t ancestor = query->generation >> ANCESTOR_SHIFT;
	if (ancestor)
		return perf_map_name(perf_map->lineage[ancestor]->map, query->address, query->generation & LINE_MASK);
	if (arrlen(perf_map->lineage) == 1)
		return perf_map_name(own, query->address, query->generation);
	char *name = query->generation ? perf_map_name(own, query->address, query->generation) : NULL;
	/* The ancestors' maps are used only for a repeated query, because by then they have been read to their ends. */
	if (name || !query->is_repeat)
		return name;
	name = find_inherited_name(perf_map, query->address) ?: perf_map_name(own, query->address, 0);
	if (!name && perf_map->is_last_round && !perf_map->own_name_count)
		name = find_name_after_fork(perf_map, query->address);
	return name;
}

static void answer_from_jitdump(const struct symbol_batch *batch, size_t index, struct jitdump_name name)
{
	struct source_frame frame = { .function = name.function, .file = name.file, .line = name.line };
	batch->receive(batch->context, index,
	               &(struct symbol_answer){ .chain = { .frames = &frame, .count = 1, .named = true },
	                                        .quality = name.file ? QUALITY_LINES : QUALITY_FUNCTIONS });
	free(name.function);
	free(name.file);
}

/* Answers the query with that index, and returns true, if its address has a name. */
static bool answer(struct perf_map_symbolizer *perf_map, const struct symbol_batch *batch, size_t index)
{
	struct symbol_query query = batch->queries[index];
	query.is_repeat |= perf_map->is_last_round;
	if (query.generation & GENERATION_OF_JITDUMP) {
		struct jitdump_name name;
		enum jitdump_outcome outcome =
			jitdump_name(perf_map->lineage[0]->dump, query.generation & ~GENERATION_OF_JITDUMP,
		                     perf_map->is_last_round, &name);
		if (outcome == JITDUMP_NAMED)
			answer_from_jitdump(batch, index, name);
		if (outcome != JITDUMP_UNLISTED)
			return outcome == JITDUMP_NAMED;
		query.generation = 0;
	}
	AUTO_FREE char *name = find_name(perf_map, &query);
	if (name)
		symbol_batch_answer_name(batch, index, name);
	return name != NULL;
}

/* The advice to write a perf map does not help for code that comes from a file, so such code gets its own reason. */
static void explain_unnamed(struct perf_map_symbolizer *perf_map, uint64_t address)
{
	const char *path = jit_code_find_foreign(perf_map->jit, address).path;
	const char *suffix = path ? strrchr(path, '.') : NULL;
	if (suffix && strcmp(suffix, ".dll") == 0 && perf_map->jit->is_dotnet) {
		/*
		 * A jitdump lists precompiled methods, and leaves out only some stubs. But unless it is told to list
		 * stubs one by one, .NET 10 breaks its jitdump off in the middle of one of the first records.
		 */
		if (perf_map->jit->dump_count &&
		    !(perf_map->is_last_round && jitdump_is_half_written(perf_map->lineage[0]->dump)))
			return;
		static const char advice[] =
			"precompiled (ReadyToRun) .NET methods have no names, because .NET leaves them out of its perf "
			"map (start the program with DOTNET_PerfMapEnabled=3 and DOTNET_ReadyToRun=0, or for a jitdump "
			"with DOTNET_PerfMapEnabled=2 and DOTNET_PerfMapStubGranularity=2)";
		notices_add(&perf_map->notices, "%s", advice);
		set_reason(perf_map, "%s", advice);
	} else if (path && perf_map->is_last_round) {
		set_reason(perf_map,
		           "code in %s has no names, because that is not an ELF file and no perf map lists the code",
		           path);
	}
}

static void resolve(struct symbolizer *symbolizer, const struct symbol_batch *batch)
{
	struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	perf_map->is_last_round &= batch->is_last_chance;
	for (size_t i = 0; i < arrlenu(batch->queries); i++) {
		if (answer(perf_map, batch, i))
			continue;
		bool is_first = !batch->queries[i].is_repeat;
		if (is_first || perf_map->is_last_round)
			explain_unnamed(perf_map, batch->queries[i].address);
		if (is_first) {
			batch->receive(batch->context, i, &(struct symbol_answer){ .is_provisional = true });
			/* The name may be in a line that is written but not read yet, so one retry is always due. */
			perf_map->has_new_unnamed = true;
		}
	}
}

static bool should_retry(struct symbolizer *symbolizer, __attribute__((unused)) struct code_file *file,
                         bool is_last_chance)
{
	struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	if (!is_last_chance && monotonic_ns() - perf_map->retried_ns <= RETRY_INTERVAL_NS)
		return false;
	size_t earlier_count = perf_map->name_count;
	bool has_new_unnamed = perf_map->has_new_unnamed;
	perf_map->has_new_unnamed = false;
	perf_map->name_count = jitdump_update(perf_map->lineage[0]->dump);
	FOR_EACH(names, perf_map->lineage) {
		size_t count = perf_map_update((*names)->map);
		perf_map->name_count += count;
		if (names == perf_map->lineage)
			perf_map->own_name_count = count;
		if (is_last_chance)
			perf_map_take_last_line((*names)->map);
	}
	perf_map->retried_ns = monotonic_ns();
	perf_map->is_last_round = is_last_chance;
	return is_last_chance || has_new_unnamed || perf_map->name_count != earlier_count;
}

static bool give_up(struct symbolizer *symbolizer, struct code_file *file, struct notices *notices)
{
	struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	jitdump_take_notices(perf_map->lineage[0]->dump, notices);
	bool has_problem = jitdump_add_problems(perf_map->lineage[0]->dump, notices);
	FOR_EACH(names, perf_map->lineage) {
		AUTO_FREE char *problem = perf_map_problem((*names)->map);
		if (problem)
			notices_add(notices, "%s", problem);
		has_problem |= problem != NULL;
	}
	AUTO_FREE char *reason = TAKE(perf_map->unnamed_reason);
	if (reason)
		notices_add(notices, "%s", reason);
	if (!file->owner.inner_pid && !file->jit->dump_count)
		notices_add(notices, "a process ended before spperf learned its pid in its container, so its perf map "
		                     "was not found");
	/* Every JIT leaves a few stubs out of its map, so a map that has any names counts as having symbols. */
	return has_problem || !perf_map->name_count;
}

static void sweep(struct symbolizer *symbolizer, struct notices *notices)
{
	notices_move(notices, &perf_map_of(symbolizer)->notices);
	jitdump_take_notices(perf_map_of(symbolizer)->lineage[0]->dump, notices);
}

static void free_symbolizer(struct symbolizer *symbolizer)
{
	struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	arrfree(perf_map->lineage);
	free(perf_map->unnamed_reason);
	notices_clear(&perf_map->notices);
	free(perf_map);
}

static void destroy_names(struct file_extension *extension)
{
	jitdump_free(((struct published_names *)extension)->dump);
	perf_map_free(((struct published_names *)extension)->map);
	free(extension);
}

/* Creates the map of a process when it is first needed, for the process itself or for one of its children. */
static const struct published_names *names_of(const struct code_file *file, size_t limit_bytes)
{
	struct jit_code *jit = file->jit;
	struct file_extension *existing = jit->published_names;
	if (existing)
		return (struct published_names *)existing;
	struct published_names *names = NEW(struct published_names);
	names->base.destroy = destroy_names;
	names->dump = jitdump_create(jit, file->root, file->owner, limit_bytes);
	names->map = perf_map_create(file->root, file->owner.inner_pid, file->owner.started_unix_ns);
	perf_map_limit_memory(names->map, limit_bytes);
	perf_map_follow(names->map, jit);
	if (jit->parent && jit->parent->root)
		names->fork = perf_map_mark(names_of(jit->parent, limit_bytes)->map,
		                            jit->since_ns ? monotonic_to_unix_ns(jit->since_ns)
		                                          : file->owner.started_unix_ns);
	if (atomic_compare_exchange_strong(&jit->published_names, &existing, &names->base))
		return names;
	destroy_names(&names->base);
	return (struct published_names *)existing;
}

struct symbolizer *perf_map_symbolizer_create(const struct code_file *file, size_t limit_bytes)
{
	static const struct symbolizer_type type = { .resolve = resolve,
		                                     .should_retry = should_retry,
		                                     .give_up = give_up,
		                                     .sweep = sweep,
		                                     .free = free_symbolizer };
	if (file->kind != MODULE_JIT || !file->root)
		return NULL;
	struct perf_map_symbolizer *perf_map = NEW(struct perf_map_symbolizer);
	perf_map->base.type = &type;
	perf_map->jit = file->jit;
	for (const struct code_file *member = file; member && member->root; member = member->jit->parent)
		arrput(perf_map->lineage, names_of(member, limit_bytes));
	return &perf_map->base;
}

uint32_t perf_map_frame_generation(struct symbolizer *symbolizer, uint64_t address, uint64_t time_ns)
{
	const struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	struct jitdump_sample dumped = jitdump_observe(perf_map->lineage[0]->dump, address, time_ns);
	if (dumped.observation && !dumped.is_unlisted)
		return GENERATION_OF_JITDUMP | dumped.observation;
	uint32_t generation = perf_map_generation(perf_map->lineage[0]->map, address, time_ns);
	for (uint32_t i = 1; !generation && perf_map->jit->is_shared && i < arrlenu(perf_map->lineage); i++) {
		uint32_t line = perf_map_generation(perf_map->lineage[i]->map, address, time_ns);
		generation = line ? i << ANCESTOR_SHIFT | line : 0;
	}
	return generation || !dumped.observation ? generation : GENERATION_OF_JITDUMP | dumped.observation;
}
