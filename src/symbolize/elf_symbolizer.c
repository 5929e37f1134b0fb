#include "symbolize/elf_symbolizer.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/threads.h"
#include "symbolize/marker_code.h"

/*
 * A worker that uses no CPU time in BLOCKED_INTERVALS checks in a row counts as blocked. After PATIENT_STALL_LIMIT
 * workers have been blocked, one such check is enough.
 */
#define CHECK_INTERVAL_NS (500 * NS_PER_MS)
#define BLOCKED_INTERVALS 6
#define PATIENT_STALL_LIMIT 3

/* The symbols of a file that no process maps any more are dropped after they have been unused for this long. */
#define IDLE_NS (4 * NS_PER_SECOND)

/*
 * After a file's symbols were evicted, its queries are postponed for this long, so that one reload of the symbols
 * serves many queries.
 */
#define RELOAD_DELAY_NS (10 * NS_PER_SECOND)

/* Reading symbols of this size repeatedly costs enough CPU time to be worth a notice. */
#define COSTLY_BYTES (8u << 20)

/* The most files for which identical code folding gets a notice. */
#define FOLDING_NOTICE_LIMIT 8

struct cached_symbols {
	/* The entry holds a reference to the file. */
	struct code_file *key;
	struct symbols *symbols;
	struct marker_code markers;
	size_t size_bytes;
	uint64_t used_ns;
	bool has_noticed_folding;
};

/* A worker thread and everything that it touches, so that it can be abandoned when it blocks. */
struct symbol_worker {
	pthread_t thread;
	bool has_thread;
	struct debug_search *search;
	bool is_for_spans;
	/* Guards the members below. While `is_busy` is set, `task` and `queries` belong to the thread. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cached_symbols task;
	ARRAY(struct symbol_query) queries;
	/* The batch being answered. It is no longer valid once the worker has been abandoned. */
	const struct symbol_batch *batch;
	bool is_busy;
	bool is_ending;
	/* The caller has stopped waiting. The thread frees the worker once its blocked call returns. */
	bool is_abandoned;
};

struct elf_symbolizer {
	struct symbolizer base;
	struct elf_symbolizer_settings settings;
	/* NULL until it is needed. The cached symbols refer to its debug search. */
	struct symbol_worker *worker;
	MAP(struct cached_symbols) cache;
	unsigned stall_count;
	unsigned folding_notice_count;
	struct notices notices;
};

static struct symbols_status *status_of(struct code_file *file, bool is_for_spans)
{
	return is_for_spans ? &file->for_spans : &file->for_stacks;
}

static void cached_symbols_deinit(struct cached_symbols *entry)
{
	symbols_free(entry->symbols);
	marker_code_deinit(&entry->markers);
	code_file_release(entry->key);
}

static void worker_free(struct symbol_worker *worker)
{
	cached_symbols_deinit(&worker->task);
	debug_search_free(worker->search);
	arrfree(worker->queries);
	free(worker);
}

/* Names may point into a mapped file. Reading them here takes their page faults while no lock is held. */
static void fault_in(struct source_chain chain)
{
	for (const struct source_frame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
		const char *const texts[] = { frame->function, frame->long_name, frame->function_file, frame->file };
		for (size_t i = 0; i < COUNT_OF(texts); i++) {
			volatile size_t length = texts[i] ? strnlen(texts[i], CATALOG_STRING_LIMIT + 1) : 0;
			(void)length;
		}
	}
}

static void resolve_addresses(struct symbol_worker *worker)
{
	struct cached_symbols *task = &worker->task;
	struct code_file *file = task->key;
	if (!task->symbols) {
		task->symbols = symbols_create(worker->search, file->binary, file->path, file->root);
		if (worker->is_for_spans)
			symbols_skip_dwarf(task->symbols);
	}
	for (size_t i = 0; i < arrlenu(worker->queries); i++) {
		bool is_marker = worker->queries[i].generation == GENERATION_OF_MARKER;
		uint64_t address = worker->queries[i].address;
		struct symbol_answer answer = { .chain = is_marker ? marker_code_resolve(&task->markers, file->binary,
			                                                                 task->symbols, address)
			                                           : symbols_resolve(task->symbols, address) };
		answer.quality = symbols_quality(task->symbols);
		answer.lacks_symbols = !answer.chain.named && !is_marker && answer.quality < QUALITY_FUNCTIONS &&
		                       file->kind == MODULE_FILE;
		fault_in(answer.chain);
		LOCK_SCOPE(&worker->lock);
		if (worker->is_abandoned)
			return;
		worker->batch->receive(worker->batch->context, i, &answer);
	}
	task->size_bytes = symbols_memory_bytes(task->symbols);
	/*
	 * The unwinder also reads this file for each new location, and each page fault maps in many more pages than the
	 * read needs. Releasing the pages here keeps our resident memory low. Spans are named one at a time, and would
	 * fault the same pages in again for each name.
	 */
	if (!worker->is_for_spans)
		binary_release_pages(file->binary);
}

static void *run_worker(void *context)
{
	struct symbol_worker *worker = context;
	pthread_mutex_lock(&worker->lock);
	while (!worker->is_ending) {
		if (!worker->is_busy) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		resolve_addresses(worker);
		pthread_mutex_lock(&worker->lock);
		worker->is_busy = false;
		pthread_cond_signal(&worker->changed);
	}
	bool is_abandoned = worker->is_abandoned;
	pthread_mutex_unlock(&worker->lock);
	if (is_abandoned) {
		status_of(worker->task.key, worker->is_for_spans)->is_blocking = false;
		worker_free(worker);
	}
	return NULL;
}

static struct symbol_worker *worker_create(const struct elf_symbolizer_settings *settings)
{
	struct symbol_worker *worker = NEW(struct symbol_worker);
	*worker = (struct symbol_worker){ .search = debug_search_create(settings->debug_directories,
		                                                        arrlenu(settings->debug_directories)),
		                          .is_for_spans = settings->is_for_spans,
		                          .lock = PTHREAD_MUTEX_INITIALIZER,
		                          .changed = PTHREAD_COND_INITIALIZER };
	if (settings->is_for_spans)
		debug_search_disable_downloads(worker->search);
	/* If no thread can be started, the caller does the work itself, and a slow file can block it. */
	struct error *error = thread_start(&worker->thread, "spperf-dwarf", run_worker, worker);
	worker->has_thread = !error;
	error_free(error);
	return worker;
}

/* Returns false if the thread is blocked. The worker then belongs to that thread, and must not be used again. */
static bool run_task(struct symbol_worker *worker, unsigned idle_limit)
{
	if (!worker->has_thread || (worker->is_for_spans && worker->task.symbols)) {
		resolve_addresses(worker);
		return true;
	}
	clockid_t clock = CLOCK_MONOTONIC;
	pthread_getcpuclockid(worker->thread, &clock);
	LOCK_SCOPE(&worker->lock);
	worker->is_busy = true;
	pthread_cond_signal(&worker->changed);
	for (uint64_t used_ns = clock_read_ns(clock), idle_count = 0; worker->is_busy && idle_count < idle_limit;) {
		struct timespec deadline = timespec_from_ns(monotonic_ns() + CHECK_INTERVAL_NS);
		pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &deadline);
		uint64_t before_ns = used_ns;
		used_ns = clock_read_ns(clock);
		idle_count = used_ns == before_ns ? idle_count + 1 : 0;
	}
	if (!worker->is_busy)
		return true;
	worker->is_abandoned = worker->is_ending = true;
	status_of(worker->task.key, worker->is_for_spans)->is_blocking = true;
	pthread_detach(worker->thread);
	return false;
}

static void drop_entry(struct elf_symbolizer *symbolizer, struct cached_symbols entry)
{
	map_remove(symbolizer->cache, entry.key);
	cached_symbols_deinit(&entry);
}

static void drop_all(struct elf_symbolizer *symbolizer)
{
	while (arrlen(symbolizer->cache))
		drop_entry(symbolizer, symbolizer->cache[0]);
}

/* If the symbols of all files but the largest are over the limit, returns the least recently used. Otherwise NULL. */
static const struct cached_symbols *find_excess(const struct elf_symbolizer *symbolizer)
{
	const struct cached_symbols *end = symbolizer->cache + arrlen(symbolizer->cache), *largest = symbolizer->cache,
				    *oldest = NULL;
	size_t size_bytes = 0;
	for (const struct cached_symbols *entry = symbolizer->cache; entry < end; entry++) {
		size_bytes += entry->size_bytes;
		largest = entry->size_bytes > largest->size_bytes ? entry : largest;
	}
	if (size_bytes - largest->size_bytes <= symbolizer->settings.limit_bytes)
		return NULL;
	for (const struct cached_symbols *entry = symbolizer->cache; entry < end; entry++)
		if (entry != largest && (!oldest || entry->used_ns < oldest->used_ns))
			oldest = entry;
	return oldest;
}

static void limit_memory(struct elf_symbolizer *symbolizer)
{
	for (const struct cached_symbols *entry; (entry = find_excess(symbolizer));) {
		struct symbols_status *status = status_of(entry->key, symbolizer->settings.is_for_spans);
		if (status->evicted_ns && entry->size_bytes > COSTLY_BYTES)
			notices_add(&symbolizer->notices,
			            "the targets' symbols do not fit in the recorder's memory, so some are read again "
			            "and again (raise --memory-limit to save CPU time)");
		status->evicted_ns = monotonic_ns();
		drop_entry(symbolizer, *entry);
	}
}

static bool should_retry(struct symbolizer *base, struct code_file *file, bool is_last_chance)
{
	const struct symbols_status *status = status_of(file, ((struct elf_symbolizer *)base)->settings.is_for_spans);
	bool is_reload_delayed = status->evicted_ns && monotonic_ns() - status->evicted_ns < RELOAD_DELAY_NS;
	return !status->is_blocking && (is_last_chance || !is_reload_delayed);
}

static void notice_folding(struct elf_symbolizer *symbolizer, struct cached_symbols *entry)
{
	if (entry->has_noticed_folding || symbolizer->folding_notice_count > FOLDING_NOTICE_LIMIT)
		return;
	AUTO_FREE char *notice = symbols_describe_folding(entry->symbols);
	entry->has_noticed_folding = notice != NULL;
	if (notice)
		notices_add(&symbolizer->notices, "%s",
		            symbolizer->folding_notice_count++ < FOLDING_NOTICE_LIMIT
		                    ? notice
		                    : "further files with identical code folding are not listed");
}

static void resolve(struct symbolizer *base, const struct symbol_batch *batch)
{
	struct elf_symbolizer *symbolizer = (struct elf_symbolizer *)base;
	struct code_file *file = batch->file;
	if (!should_retry(base, file, batch->is_last_chance))
		return;
	if (!symbolizer->worker)
		symbolizer->worker = worker_create(&symbolizer->settings);
	struct symbol_worker *worker = symbolizer->worker;
	const struct cached_symbols *cached = map_find(symbolizer->cache, file);
	worker->task = cached ? *cached : (struct cached_symbols){ .key = code_file_retain(file) };
	map_remove(symbolizer->cache, file);
	ARRAY_CLEAR(worker->queries);
	FOR_EACH(query, batch->queries)
		arrput(worker->queries, *query);
	worker->batch = batch;

	if (!run_task(worker, symbolizer->stall_count < PATIENT_STALL_LIMIT ? BLOCKED_INTERVALS : 1)) {
		symbolizer->worker = NULL;
		symbolizer->stall_count++;
		drop_all(symbolizer);
		return;
	}
	notice_folding(symbolizer, &worker->task);
	worker->task.used_ns = monotonic_ns();
	map_put_entry(symbolizer->cache, worker->task);
	worker->task = (struct cached_symbols){ 0 };
	limit_memory(symbolizer);
}

static bool give_up(struct symbolizer *base, struct code_file *file, struct notices *notices)
{
	if (((struct elf_symbolizer *)base)->settings.is_for_spans)
		notices_add(notices,
		            "reading the symbols of %s blocked, so some of its spans are named by address (copy it and "
		            "its debug file to a local disk)",
		            file->path);
	else
		notices_add(notices,
		            "reading the symbols of %s blocked, so some of its code has no names (give a local copy to "
		            "--debug-dir when you read the recording)",
		            file->path);
	return false;
}

static void sweep(struct symbolizer *base, struct notices *notices)
{
	struct elf_symbolizer *symbolizer = (struct elf_symbolizer *)base;
	/* The loop runs backwards, because a removal moves the last entry into the gap. */
	for (ptrdiff_t i = arrlen(symbolizer->cache); i--;) {
		struct cached_symbols entry = symbolizer->cache[i];
		/* Two references mean that only this cache and the file cache still hold the file. */
		if (entry.key->references <= 2 && monotonic_ns() - entry.used_ns > IDLE_NS)
			drop_entry(symbolizer, entry);
	}
	notices_move(notices, &symbolizer->notices);
	if (symbolizer->worker)
		notices_move(notices, &(struct notices){ debug_search_take_notices(symbolizer->worker->search), 0 });
}

static void stop_worker(struct symbol_worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	worker->is_ending = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (worker->has_thread)
		pthread_join(worker->thread, NULL);
	worker_free(worker);
}

static void free_symbolizer(struct symbolizer *base)
{
	struct elf_symbolizer *symbolizer = (struct elf_symbolizer *)base;
	drop_all(symbolizer);
	map_free(symbolizer->cache);
	notices_clear(&symbolizer->notices);
	if (symbolizer->worker)
		stop_worker(symbolizer->worker);
	free(symbolizer);
}

struct symbolizer *elf_symbolizer_create(struct elf_symbolizer_settings settings)
{
	static const struct symbolizer_type type = { .resolve = resolve,
		                                     .should_retry = should_retry,
		                                     .give_up = give_up,
		                                     .sweep = sweep,
		                                     .free = free_symbolizer };
	struct elf_symbolizer *symbolizer = NEW(struct elf_symbolizer);
	*symbolizer = (struct elf_symbolizer){ .base = { &type }, .settings = settings };
	return &symbolizer->base;
}
