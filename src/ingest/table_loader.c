#include "ingest/table_loader.h"

#include "base/clock.h"
#include "base/work_queue.h"

struct table_loader {
	struct work_queue *queue;
	void (*loaded)(void *context);
	void *context;
	struct jit_reader *jit_reader;
};

/* A blocked job can outlive the loader, so only finish_load() may use `loader`. */
struct load_job {
	struct table_loader *loader;
	struct code_file *file;
};

struct table_loader *table_loader_create(void (*loaded)(void *context), void *context)
{
	struct table_loader *loader = NEW(struct table_loader);
	*loader = (struct table_loader){ work_queue_create("spperf-unwind"), loaded, context, NULL };
	return loader;
}

void table_loader_enable_jit(struct table_loader *loader, const struct system_access *system, size_t limit_bytes)
{
	if (system->read_memory)
		loader->jit_reader = jit_reader_create(system, limit_bytes, loader->loaded, loader->context);
}

struct jit_reader *table_loader_jit_reader(const struct table_loader *loader)
{
	return loader->jit_reader;
}

struct error *table_loader_start(struct table_loader *loader)
{
	if (loader->jit_reader)
		TRY(jit_reader_start(loader->jit_reader));
	return work_queue_start(loader->queue);
}

static void run_load(void *context)
{
	const struct load_job *job = context;
	struct file_state *state = file_state_of(job->file);
	/* From here on, a stack that needs more unwind data queues another job, which runs after this one. */
	state->is_loading = false;
	while (unwind_table_lacks_data(state->table))
		unwind_table_load(state->table);
	state->load_requested_ns = unwind_table_lacks_data(state->table) ? monotonic_ns() : 0;
}

static void finish_load(void *context)
{
	const struct table_loader *loader = ((struct load_job *)context)->loader;
	loader->loaded(loader->context);
}

static void release_job(void *context)
{
	code_file_release(((struct load_job *)context)->file);
	free(context);
}

void table_loader_request(struct table_loader *loader, struct code_file *file)
{
	struct file_state *state = file_state_of(file);
	if (!state->table || !unwind_table_lacks_data(state->table) || atomic_exchange(&state->is_loading, true))
		return;
	struct load_job *job = NEW(struct load_job);
	*job = (struct load_job){ loader, code_file_retain(file) };
	uint64_t none = 0;
	atomic_compare_exchange_strong(&state->load_requested_ns, &none, monotonic_ns());
	work_queue_add(loader->queue, (struct job){ job, (uintptr_t)file, run_load, finish_load, release_job });
}

void table_loader_free(struct table_loader *loader)
{
	work_queue_free(loader->queue);
	jit_reader_free(loader->jit_reader);
	free(loader);
}
