/* The sink's thread that names locations. It takes the sink's lock only to fetch work and to store a result. */
#include "base/clock.h"
#include "base/map.h"
#include "binary/kallsyms.h"
#include "ingest/segment.h"
#include "ingest/sink.h"
#include "symbolize/locations.h"
#include "symbolize/symbol_reader.h"

#define ROUND_INTERVAL_NS (200 * NS_PER_MS)
#define JIT_RETRY_INTERVAL_NS NS_PER_SECOND

struct task {
	location_id id;
	struct location location;
	struct code_file *file;
};

/* A process's JIT code that its map has not named yet. */
struct waiting_code {
	struct code_file *key;
	ARRAY(struct task) tasks;
	/* How many names the map had when they were last tried. */
	size_t name_count;
};

struct symbolizer {
	struct sink *sink;
	struct segment *segment;
	struct kallsyms *kallsyms;
	struct symbol_reader *reader;
	/* An array of the tasks whose file blocks, or was read only lately. Each round tries them again. */
	ARRAY(struct task) postponed;
	MAP(struct waiting_code) waiting;
	uint64_t retried_ns;
};

/* `name` may be NULL. */
static void store_name(struct symbolizer *symbolizer, const struct task *task, const char *name)
{
	LOCK_SCOPE(&symbolizer->sink->lock);
	struct catalog *catalog = symbolizer->segment->catalog;
	module_id module = task->location.module;
	catalog_set_location_frame(catalog, task->id,
	                           name ? naming_add_name(catalog, module, name)
	                                : naming_add_unknown(catalog, module, task->location.address));
	if (name || catalog_module(catalog, module)->symbols == SYMBOLS_NOT_READ)
		catalog_set_module_symbols(catalog, module, name ? SYMBOLS_FUNCTIONS : SYMBOLS_NONE);
}

static void note_unnamed(struct symbolizer *symbolizer, const struct code_file *file)
{
	LOCK_SCOPE(&symbolizer->sink->lock);
	sink_note_unnamed_module(symbolizer->sink, file->path);
}

/* Tasks that are all in one binary. */
struct file_tasks {
	struct symbolizer *symbolizer;
	const struct task *first;
};

static void store_chain(void *context, size_t index, struct source_chain chain, enum symbol_quality quality)
{
	const struct file_tasks *tasks = context;
	const struct task *task = &tasks->first[index];
	struct symbolizer *symbolizer = tasks->symbolizer;
	if (!chain.named && quality < QUALITY_FUNCTIONS && task->file->kind == MODULE_FILE)
		note_unnamed(symbolizer, task->file);

	LOCK_SCOPE(&symbolizer->sink->lock);
	struct catalog *catalog = symbolizer->segment->catalog;
	catalog_set_location_frame(catalog, task->id, naming_add_chain(catalog, task->location.module, chain));
	catalog_set_module_symbols(catalog, task->location.module, naming_module_symbols(quality));
	symbolizer->sink->named_location_count++;
}

static void name_in_binary(struct symbolizer *symbolizer, const struct task *first, size_t count, bool is_last)
{
	struct code_file *file = first->file;
	AUTO_ARRAY(uint64_t) addresses = NULL;
	for (size_t i = 0; i < count; i++)
		arrput(addresses, first[i].location.address);
	size_t done_count = 0;
	if (is_last || !symbol_reader_is_resting(file))
		done_count = symbol_reader_resolve(symbolizer->reader, file, addresses, store_chain,
		                                   &(struct file_tasks){ symbolizer, first });
	if (done_count < count && is_last)
		sink_notice(symbolizer->sink,
		            "reading the symbols of %s blocked, so some of its code has no names (give a local copy to "
		            "--debug-dir when you read the recording)",
		            file->path);
	/* A reader gives `module+0xOFFSET` to the locations that are left. */
	for (size_t i = done_count; i < count && !is_last; i++)
		arrput(symbolizer->postponed, first[i]);
}

static bool name_from_map(struct symbolizer *symbolizer, const struct task *task)
{
	AUTO_FREE char *name = jit_map_name(task->file->jit_map, task->location.address, task->location.generation);
	if (name)
		store_name(symbolizer, task, name);
	return name;
}

static void name_in_jit(struct symbolizer *symbolizer, const struct task *task)
{
	if (name_from_map(symbolizer, task))
		return;
	store_name(symbolizer, task, NULL);
	if (!map_contains(symbolizer->waiting, task->file))
		map_put_entry(symbolizer->waiting, (struct waiting_code){ .key = task->file });
	struct waiting_code *waiting = map_find(symbolizer->waiting, task->file);
	arrput(waiting->tasks, *task);
	/* The map may have been in the middle of its backlog. */
	waiting->name_count = 0;
}

static void name_location(struct symbolizer *symbolizer, const struct task *task)
{
	if (task->file->jit_map) {
		name_in_jit(symbolizer, task);
	} else if (task->file->kind == MODULE_KERNEL && kallsyms_available(symbolizer->kallsyms)) {
		store_name(symbolizer, task, kallsyms_find(symbolizer->kallsyms, task->location.address));
	} else {
		store_name(symbolizer, task, NULL);
		note_unnamed(symbolizer, task->file);
	}
	LOCK_SCOPE(&symbolizer->sink->lock);
	symbolizer->sink->named_location_count++;
}

static void retry_jit_code(struct symbolizer *symbolizer, bool is_last)
{
	/* Backwards, since deleting moves the last one into the gap. */
	for (ptrdiff_t i = arrlen(symbolizer->waiting); i--;) {
		struct waiting_code *waiting = &symbolizer->waiting[i];
		size_t name_count = jit_map_update(waiting->key->jit_map);
		if (is_last)
			jit_map_take_last_line(waiting->key->jit_map);
		else if (name_count == waiting->name_count)
			continue;
		waiting->name_count = name_count;
		AUTO_ARRAY(struct task) tasks = TAKE(waiting->tasks);
		FOR_EACH(task, tasks)
			if (!name_from_map(symbolizer, task))
				arrput(waiting->tasks, *task);
		struct code_file *file = waiting->key;
		if (!waiting->tasks)
			map_remove(symbolizer->waiting, file);
	}
	symbolizer->retried_ns = monotonic_ns();
}

static void give_up_on_jit_code(struct symbolizer *symbolizer)
{
	for (ptrdiff_t i = 0; i < arrlen(symbolizer->waiting); i++) {
		struct waiting_code *waiting = &symbolizer->waiting[i];
		AUTO_FREE char *problem = jit_map_problem(waiting->key->jit_map);
		if (problem)
			sink_notice(symbolizer->sink, "%s", problem);
		/* Every runtime leaves a few stubs out of its map. */
		if (problem || !waiting->name_count)
			note_unnamed(symbolizer, waiting->key);
		arrfree(waiting->tasks);
	}
	map_free(symbolizer->waiting);
}

static int compare_places(const void *left_task, const void *right_task)
{
	const struct task *left = left_task, *right = right_task;
	return COMPARE(left->location.module, right->location.module) ?: COMPARE((uintptr_t)left->file, (uintptr_t)right->file) ?: COMPARE(left->location.address, right->location.address);
}

/* Returns whether these are the segment's last. */
static bool await_tasks(struct symbolizer *symbolizer, ARRAY(struct task) *tasks)
{
	struct sink *sink = symbolizer->sink;
	struct segment *segment = symbolizer->segment;
	LOCK_SCOPE(&sink->lock);
	if (!segment->is_closed)
		sink_wait(sink, monotonic_ns() + ROUND_INTERVAL_NS);
	FOR_EACH(unnamed, segment->unnamed) {
		struct task task = { unnamed->location, *catalog_location(segment->catalog, unnamed->location),
			             unnamed->file };
		arrput(*tasks, task);
	}
	ARRAY_CLEAR(segment->unnamed);
	return segment->is_closed;
}

static void name_segment(struct symbolizer *symbolizer)
{
	struct sink *sink = symbolizer->sink;
	for (bool is_last = false; !is_last;) {
		AUTO_ARRAY(struct task) tasks = TAKE(symbolizer->postponed);
		is_last = await_tasks(symbolizer, &tasks);
		/* Neighbours share what was read for the first of them. */
		ARRAY_SORT(tasks, compare_places);
		/* What is left of the memory is for ending the recording. */
		for (size_t first = 0, end = 0; first < arrlenu(tasks) && !memory_ran_out(); first = end) {
			const struct code_file *file = tasks[end++].file;
			while (file->binary && end < arrlenu(tasks) && tasks[end].file == file)
				end++;
			if (file->binary)
				name_in_binary(symbolizer, tasks + first, end - first, is_last);
			else
				name_location(symbolizer, tasks + first);
		}
		if (is_last || monotonic_ns() - symbolizer->retried_ns > JIT_RETRY_INTERVAL_NS)
			retry_jit_code(symbolizer, is_last);
		ARRAY(char *) notices = symbol_reader_sweep(symbolizer->reader);
		FOR_EACH(notice, notices)
			sink_notice(sink, "%s", *notice);
		strings_free(notices);
	}
	give_up_on_jit_code(symbolizer);
}

void *run_symbolizer(void *context)
{
	struct sink *sink = context;
	AUTO(kallsyms_free) struct kallsyms *kallsyms = kallsyms_create("/proc/kallsyms");
	struct symbolizer symbolizer = { .sink = sink,
		                         .segment = sink->first_unnamed,
		                         .kallsyms = kallsyms,
		                         .reader = symbol_reader_create(sink->options) };
	while (symbolizer.segment) {
		name_segment(&symbolizer);
		LOCK_SCOPE(&sink->lock);
		symbolizer.segment->is_named = true;
		symbolizer.segment = symbolizer.segment->next;
		pthread_cond_broadcast(&sink->changed);
	}
	symbol_reader_free(symbolizer.reader);
	return NULL;
}
