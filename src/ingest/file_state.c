#include "ingest/file_state.h"

#include "runtime/perf_map/perf_map.h"

static void destroy(struct file_extension *extension)
{
	struct file_state *state = (struct file_state *)extension;
	unwind_table_free(state->table);
	symbolizer_free(state->symbolizer);
	free(state);
}

struct file_state *file_state_create(struct code_file *file)
{
	struct file_state *state = NEW(struct file_state);
	state->base.destroy = destroy;
	pthread_mutex_init(&state->attach_lock, NULL);
	/* A table without a binary never has a rule, so it stops every stack at a file that was not read. */
	if (file->binary || file->is_unread)
		state->table = unwind_table_create(file->binary);
	if (file->binary)
		unwind_table_load_on_request(state->table);

	struct file_extension *existing = NULL;
	if (atomic_compare_exchange_strong(&file->extension, &existing, &state->base))
		return state;
	destroy(&state->base);
	return (struct file_state *)existing;
}

void file_attach_perf_map(struct code_file *file, size_t limit_bytes)
{
	struct file_state *state = file_state_of(file);
	if (state->has_tried_perf_map)
		return;
	LOCK_SCOPE(&state->attach_lock);
	if (!state->has_tried_perf_map)
		state->symbolizer = perf_map_symbolizer_create(file, limit_bytes);
	state->has_tried_perf_map = true;
}

uint32_t file_jit_generation(struct code_file *file, uint64_t address, uint64_t time_ns, size_t limit_bytes)
{
	file_attach_perf_map(file, limit_bytes);
	struct symbolizer *perf_map = file_state_of(file)->symbolizer;
	return perf_map ? perf_map_frame_generation(perf_map, address, time_ns) : file->generation;
}

bool file_is_ready(struct code_file *file)
{
	const struct file_state *state = file_state_of(file);
	return !file->request && !state->pending_jit_reads && !(state->table && unwind_table_lacks_data(state->table));
}

uint64_t file_awaited_since_ns(struct code_file *file)
{
	return file->is_unread ? file->requested_ns : file_state_of(file)->load_requested_ns;
}
