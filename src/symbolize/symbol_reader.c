#include "symbolize/symbol_reader.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/threads.h"

/* A thread that uses no CPU time in this many intervals is blocked. After a few such threads, one interval is enough.
 */
#define CHECK_INTERVAL_NS (500 * NS_PER_MS)
#define BLOCKED_INTERVALS 6
#define PATIENT_STALLS 3

#define IDLE_NS (4 * NS_PER_SECOND)
#define REST_NS (10 * NS_PER_SECOND)

/* Reading this much again costs enough to be worth a notice. */
#define COSTLY_BYTES (8u << 20)

/* It holds a reference to its file. */
struct cached_symbols {
	struct code_file *key;
	struct symbols *symbols;
	size_t size_bytes;
	uint64_t used_ns;
};

/* All that the thread touches, so that it can be left behind. */
struct worker {
	pthread_t thread;
	bool has_thread;
	struct debug_search *search;
	/* Guards all below. While `is_busy`, the task belongs to the thread. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cached_symbols task;
	ARRAY(uint64_t) addresses;
	symbol_receiver receive;
	void *context;
	size_t done_count;
	bool is_busy;
	bool is_ending;
	/* The thread frees the worker once its file lets it go on. */
	bool is_abandoned;
};

struct symbol_reader {
	const struct capture_options *options;
	/* NULL until it is needed. The cached symbols use its search. */
	struct worker *worker;
	MAP(struct cached_symbols) cache;
	unsigned stall_count;
	ARRAY(char *) notices;
};

struct symbol_reader *symbol_reader_create(const struct capture_options *options)
{
	struct symbol_reader *reader = NEW(struct symbol_reader);
	reader->options = options;
	return reader;
}

static void cached_symbols_deinit(struct cached_symbols *entry)
{
	symbols_free(entry->symbols);
	code_file_release(entry->key);
}

static void worker_free(struct worker *worker)
{
	cached_symbols_deinit(&worker->task);
	debug_search_free(worker->search);
	arrfree(worker->addresses);
	free(worker);
}

/* Names may lie in a mapped file. Reading them here takes their page faults before any lock is held. */
static void fault_in(struct source_chain chain)
{
	for (const struct source_frame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
		const char *const texts[] = { frame->function, frame->function_file, frame->file };
		for (size_t i = 0; i < COUNT_OF(texts); i++) {
			volatile size_t length = texts[i] ? strnlen(texts[i], CATALOG_STRING_LIMIT + 1) : 0;
			(void)length;
		}
	}
}

static void resolve_addresses(struct worker *worker)
{
	struct cached_symbols *task = &worker->task;
	struct code_file *file = task->key;
	if (!task->symbols)
		task->symbols = symbols_create(worker->search, file->binary, file->path, file->root);
	FOR_EACH(address, worker->addresses) {
		struct source_chain chain = symbols_resolve(task->symbols, *address);
		enum symbol_quality quality = symbols_quality(task->symbols);
		fault_in(chain);
		LOCK_SCOPE(&worker->lock);
		if (worker->is_abandoned)
			return;
		worker->receive(worker->context, worker->done_count++, chain, quality);
	}
	task->size_bytes = symbols_memory_bytes(task->symbols);
	/* A new location is also when the unwinder reads the file, and each read maps far more than it needs. */
	binary_release_pages(file->binary);
}

static void *run_worker(void *context)
{
	struct worker *worker = context;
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
		worker->task.key->blocks_symbols = false;
		worker_free(worker);
	}
	return NULL;
}

static struct worker *worker_create(const struct capture_options *options)
{
	struct worker *worker = NEW(struct worker);
	*worker = (struct worker){ .search = debug_search_create(options->debug_directories,
		                                                 arrlenu(options->debug_directories)),
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .changed = PTHREAD_COND_INITIALIZER };
	/* Without a thread, the caller does the work, and can be blocked. */
	struct error *error = thread_start(&worker->thread, "spperf-dwarf", run_worker, worker);
	worker->has_thread = !error;
	error_free(error);
	return worker;
}

/* False if the thread is blocked: the worker then belongs to that thread. */
static bool run_task(struct worker *worker, unsigned patience, size_t *done_count)
{
	if (!worker->has_thread) {
		resolve_addresses(worker);
		*done_count = worker->done_count;
		return true;
	}
	clockid_t clock = CLOCK_MONOTONIC;
	pthread_getcpuclockid(worker->thread, &clock);
	LOCK_SCOPE(&worker->lock);
	worker->is_busy = true;
	pthread_cond_signal(&worker->changed);
	for (uint64_t used_ns = clock_read_ns(clock), idle_count = 0; worker->is_busy && idle_count < patience;) {
		struct timespec deadline = timespec_from_ns(monotonic_ns() + CHECK_INTERVAL_NS);
		pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &deadline);
		uint64_t before_ns = used_ns;
		used_ns = clock_read_ns(clock);
		idle_count = used_ns == before_ns ? idle_count + 1 : 0;
	}
	*done_count = worker->done_count;
	if (!worker->is_busy)
		return true;
	worker->is_abandoned = worker->is_ending = true;
	worker->task.key->blocks_symbols = true;
	pthread_detach(worker->thread);
	return false;
}

static void drop_entry(struct symbol_reader *reader, struct cached_symbols entry)
{
	map_remove(reader->cache, entry.key);
	cached_symbols_deinit(&entry);
}

static void drop_all(struct symbol_reader *reader)
{
	while (arrlen(reader->cache))
		drop_entry(reader, reader->cache[0]);
}

/* The symbols that were used longest ago, if those of all files but the largest are over the limit; or NULL. */
static const struct cached_symbols *find_excess(const struct symbol_reader *reader)
{
	const struct cached_symbols *end = reader->cache + arrlen(reader->cache), *largest = reader->cache,
				    *oldest = NULL;
	size_t size_bytes = 0;
	for (const struct cached_symbols *entry = reader->cache; entry < end; entry++) {
		size_bytes += entry->size_bytes;
		largest = entry->size_bytes > largest->size_bytes ? entry : largest;
	}
	if (size_bytes - largest->size_bytes <= memory_for_symbols(&reader->options->memory))
		return NULL;
	for (const struct cached_symbols *entry = reader->cache; entry < end; entry++)
		if (entry != largest && (!oldest || entry->used_ns < oldest->used_ns))
			oldest = entry;
	return oldest;
}

static void limit_memory(struct symbol_reader *reader)
{
	for (const struct cached_symbols *entry; (entry = find_excess(reader));) {
		if (entry->key->symbols_dropped_ns && entry->size_bytes > COSTLY_BYTES)
			arrput(reader->notices,
			       copy_string("the targets' symbols do not fit in the recorder's memory, so some "
			                   "are read again and again (raise --memory-limit to save CPU time)"));
		entry->key->symbols_dropped_ns = monotonic_ns();
		drop_entry(reader, *entry);
	}
}

size_t symbol_reader_resolve(struct symbol_reader *reader, struct code_file *file, ARRAY(const uint64_t) addresses,
                             symbol_receiver receive, void *context)
{
	if (file->blocks_symbols)
		return 0;
	struct worker *worker = reader->worker = reader->worker ?: worker_create(reader->options);
	const struct cached_symbols *cached = map_find(reader->cache, file);
	worker->task = cached ? *cached : (struct cached_symbols){ .key = code_file_retain(file) };
	map_remove(reader->cache, file);
	ARRAY_CLEAR(worker->addresses);
	FOR_EACH(address, addresses)
		arrput(worker->addresses, *address);
	worker->receive = receive;
	worker->context = context;
	worker->done_count = 0;

	size_t done_count;
	if (!run_task(worker, reader->stall_count < PATIENT_STALLS ? BLOCKED_INTERVALS : 1, &done_count)) {
		reader->worker = NULL;
		reader->stall_count++;
		drop_all(reader);
		return done_count;
	}
	worker->task.used_ns = monotonic_ns();
	map_put_entry(reader->cache, worker->task);
	worker->task = (struct cached_symbols){ 0 };
	limit_memory(reader);
	return done_count;
}

bool symbol_reader_is_resting(const struct code_file *file)
{
	return file->symbols_dropped_ns && monotonic_ns() - file->symbols_dropped_ns < REST_NS;
}

ARRAY(char *) symbol_reader_sweep(struct symbol_reader *reader)
{
	/* Backwards, since deleting moves the last one into the gap. The two references are ours and the file cache's.
	 */
	for (ptrdiff_t i = arrlen(reader->cache); i--;)
		if (reader->cache[i].key->references <= 2 && monotonic_ns() - reader->cache[i].used_ns > IDLE_NS)
			drop_entry(reader, reader->cache[i]);
	AUTO_ARRAY(char *) said = reader->worker ? debug_search_take_notices(reader->worker->search) : NULL;
	FOR_EACH(notice, said)
		arrput(reader->notices, *notice);
	return TAKE(reader->notices);
}

void symbol_reader_free(struct symbol_reader *reader)
{
	drop_all(reader);
	map_free(reader->cache);
	strings_free(reader->notices);
	struct worker *worker = reader->worker;
	free(reader);
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->is_ending = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (worker->has_thread)
		pthread_join(worker->thread, NULL);
	worker_free(worker);
}
