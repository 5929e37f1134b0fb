#include "ingest/jit_reader.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/work_queue.h"

/* The most reads that may be queued for one process. */
#define PENDING_READ_LIMIT 64

struct cached_block {
	struct jit_block_key key;
	/* NULL until the first read has ended. */
	struct jit_block *block;
	/* When the latest read of the block began. */
	uint64_t read_ns;
	bool is_requested;
};

struct jit_reader {
	const struct system_access *system;
	struct work_queue *queue;
	size_t block_limit;
	void (*ready)(void *context);
	void *context;

	/* Guards the members below, and the changes to each file's `pending_jit_reads`. */
	pthread_mutex_t lock;
	MAP(struct cached_block) blocks;
	uint32_t last_serial;
};

/* A blocked job can outlive the reader, so only finish_read() may use `reader`. */
struct read_job {
	struct jit_reader *reader;
	const struct system_access *system;
	struct jit_request request;
	struct jit_block *block;
	uint64_t read_ns;
};

void jit_block_release(struct jit_block *block)
{
	if (block && !--block->references)
		free(block);
}

struct jit_reader *jit_reader_create(const struct system_access *system, size_t limit_bytes,
                                     void (*ready)(void *context), void *context)
{
	struct jit_reader *reader = NEW(struct jit_reader);
	*reader = (struct jit_reader){ .system = system,
		                       .queue = work_queue_create("spperf-jit"),
		                       .block_limit = MAX(limit_bytes / JIT_BLOCK_LIMIT_BYTES, PENDING_READ_LIMIT),
		                       .ready = ready,
		                       .context = context,
		                       .lock = PTHREAD_MUTEX_INITIALIZER };
	return reader;
}

struct error *jit_reader_start(struct jit_reader *reader)
{
	return work_queue_start(reader->queue);
}

static void run_read(void *context)
{
	struct read_job *job = context;
	struct jit_block_key key = job->request.key;
	struct jit_block *block = job->block = allocate(1, sizeof(*block) + key.size_bytes);
	block->references = 1;
	job->read_ns = job->system->now_ns();
	block->size_bytes = job->system->read_memory(job->request.tid, key.address, block->bytes, key.size_bytes)
	                            ?: job->system->read_memory(key.pid, key.address, block->bytes, key.size_bytes);
}

/* A block that is in use is read again and again, so the one that was read longest ago is the least recently used. */
static void evict_oldest(struct jit_reader *reader)
{
	struct cached_block *oldest = NULL;
	FOR_EACH(cached, reader->blocks)
		if (!cached->is_requested && (!oldest || cached->read_ns < oldest->read_ns))
			oldest = cached;
	if (!oldest)
		return;
	jit_block_release(oldest->block);
	map_remove(reader->blocks, oldest->key);
}

/*
 * The old block stays if the code is the same, so that its rules stay cached. It also stays if the code is gone, as it
 * is then the best copy there is for the target's last samples.
 */
static bool replaces(const struct jit_block *block, const struct jit_block *old)
{
	return !old || (block->size_bytes && (block->size_bytes != old->size_bytes ||
	                                      memcmp(block->bytes, old->bytes, old->size_bytes) != 0));
}

/* Returns whether the file has become ready. */
static bool store_block(struct jit_reader *reader, struct read_job *job)
{
	LOCK_SCOPE(&reader->lock);
	if (arrlenu(reader->blocks) > reader->block_limit)
		evict_oldest(reader);
	struct cached_block *cached = map_find_or_add(reader->blocks, job->request.key);
	if (replaces(job->block, cached->block)) {
		jit_block_release(cached->block);
		cached->block = TAKE(job->block);
		cached->block->serial = ++reader->last_serial ?: ++reader->last_serial;
	}
	cached->read_ns = job->read_ns;
	cached->is_requested = false;
	struct file_state *state = file_state_of(job->request.file);
	if (--state->pending_jit_reads)
		return false;
	state->load_requested_ns = 0;
	return true;
}

static void finish_read(void *context)
{
	struct read_job *job = context;
	if (store_block(job->reader, job))
		job->reader->ready(job->reader->context);
}

static void release_job(void *context)
{
	struct read_job *job = context;
	jit_block_release(job->block);
	code_file_release(job->request.file);
	free(job);
}

/* Does what jit_reader_get() does under the lock. Sets `*needs_job` if the caller must queue a read. */
static struct jit_block *find_block(struct jit_reader *reader, const struct jit_request *request, bool *needs_job)
{
	LOCK_SCOPE(&reader->lock);
	struct cached_block *cached = map_find(reader->blocks, request->key);
	struct jit_block *block = cached && cached->read_ns >= request->since_ns ? cached->block : NULL;
	if (block)
		block->references++;
	struct file_state *state = file_state_of(request->file);
	*needs_job = (!block || cached->read_ns < request->renew_before_ns) && !(cached && cached->is_requested) &&
	             state->pending_jit_reads < PENDING_READ_LIMIT;
	if (*needs_job) {
		map_find_or_add(reader->blocks, request->key)->is_requested = true;
		if (!state->pending_jit_reads++)
			state->load_requested_ns = monotonic_ns();
	}
	return block;
}

struct jit_block *jit_reader_get(struct jit_reader *reader, const struct jit_request *request)
{
	bool needs_job;
	struct jit_block *block = find_block(reader, request, &needs_job);
	if (needs_job) {
		struct read_job *job = NEW(struct read_job);
		*job = (struct read_job){ .reader = reader, .system = reader->system, .request = *request };
		code_file_retain(request->file);
		work_queue_add(reader->queue,
		               (struct job){ job, request->key.pid, run_read, finish_read, release_job });
	}
	return block;
}

void jit_reader_free(struct jit_reader *reader)
{
	if (!reader)
		return;
	work_queue_free(reader->queue);
	FOR_EACH(cached, reader->blocks)
		jit_block_release(cached->block);
	map_free(reader->blocks);
	free(reader);
}
