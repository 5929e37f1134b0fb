/* The runtime for any JIT compiler that names its code in /tmp/perf-PID.map, as Node, the JVM, .NET and Mono can. */
#include "base/clock.h"
#include "runtime/perf_map/map_file.h"
#include "runtime/runtime.h"

#define RETRY_INTERVAL_NS NS_PER_SECOND

struct perf_map_symbolizer {
	struct symbolizer base;
	struct perf_map *map;
	/* When the unnamed addresses were last looked up again, and how many names the file had then. */
	uint64_t retried_ns;
	size_t name_count;
	/* Some address has not been looked up since the file was last read to its end. */
	bool has_new_unnamed;
};

static struct perf_map_symbolizer *perf_map_of(struct symbolizer *symbolizer)
{
	return (struct perf_map_symbolizer *)symbolizer;
}

static void resolve(struct symbolizer *symbolizer, const struct symbol_batch *batch)
{
	struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	for (size_t i = 0; i < arrlenu(batch->queries); i++) {
		const struct symbol_query *query = &batch->queries[i];
		AUTO_FREE char *name = perf_map_name(perf_map->map, query->address, query->generation);
		if (name) {
			symbol_batch_answer_name(batch, i, name);
		} else if (!query->is_repeat) {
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
	perf_map->name_count = perf_map_update(perf_map->map);
	perf_map->retried_ns = monotonic_ns();
	if (is_last_chance)
		perf_map_take_last_line(perf_map->map);
	return is_last_chance || has_new_unnamed || perf_map->name_count != earlier_count;
}

static bool give_up(struct symbolizer *symbolizer, __attribute__((unused)) struct code_file *file,
                    struct notices *notices)
{
	struct perf_map_symbolizer *perf_map = perf_map_of(symbolizer);
	AUTO_FREE char *problem = perf_map_problem(perf_map->map);
	if (problem)
		notices_add(notices, "%s", problem);
	/* Every JIT leaves a few stubs out of its map, so a map that has any names counts as having symbols. */
	return problem || !perf_map->name_count;
}

static void free_symbolizer(struct symbolizer *symbolizer)
{
	perf_map_free(perf_map_of(symbolizer)->map);
	free(symbolizer);
}

static struct symbolizer *attach(const struct code_file *file, size_t limit_bytes)
{
	static const struct symbolizer_type type = {
		.resolve = resolve, .should_retry = should_retry, .give_up = give_up, .free = free_symbolizer
	};
	if (file->kind != MODULE_JIT || !file->root)
		return NULL;
	struct perf_map_symbolizer *perf_map = NEW(struct perf_map_symbolizer);
	perf_map->base.type = &type;
	perf_map->map = perf_map_create(file->root, file->owner.inner_pid, file->owner.started_unix_ns);
	perf_map_limit_memory(perf_map->map, limit_bytes);
	return &perf_map->base;
}

/* A JIT reuses addresses, so the frame records which line of the map covered its address at the time of the sample. */
static bool merge_frame(struct symbolizer *state, const struct native_frame *native,
                        ARRAY(struct runtime_frame) *frames)
{
	uint32_t generation = perf_map_generation(perf_map_of(state)->map, native->address, native->time_ns);
	arrput(*frames, ((struct runtime_frame){ native->address, generation }));
	return false;
}

const struct runtime perf_map_runtime = { .attach = attach, .merge_frame = merge_frame };
