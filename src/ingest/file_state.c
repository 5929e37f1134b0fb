#include "ingest/file_state.h"

static void destroy(struct file_extension *extension)
{
	struct file_state *state = (struct file_state *)extension;
	unwind_table_free(state->table);
	symbolizer_free(state->runtime_state);
	if (state->owns_runtime_file)
		code_file_release(state->runtime_file);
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

/* An ELF file has symbols of its own, so the frames of a runtime inside it need a separate module. */
static void set_runtime(struct code_file *file, const struct runtime *runtime, struct symbolizer *runtime_state)
{
	struct file_state *state = file_state_of(file);
	state->owns_runtime_file = file->kind != MODULE_JIT;
	struct code_file *runtime_file =
		state->owns_runtime_file ? code_file_create(MODULE_JIT, runtime->module_name, NULL, NULL) : file;
	file_state_of(runtime_file)->runtime = runtime;
	file_state_of(runtime_file)->runtime_state = runtime_state;
	state->runtime_file = runtime_file;
}

void file_attach_runtime(struct code_file *file, struct runtime_settings settings)
{
	struct file_state *state = file_state_of(file);
	if (state->has_tried_runtimes)
		return;
	LOCK_SCOPE(&state->attach_lock);
	for (const struct runtime *const *runtime = settings.runtimes; *runtime && !state->has_tried_runtimes;
	     runtime++) {
		struct symbolizer *runtime_state = (*runtime)->attach(file, settings.limit_bytes);
		if (runtime_state) {
			set_runtime(file, *runtime, runtime_state);
			break;
		}
	}
	state->has_tried_runtimes = true;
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
