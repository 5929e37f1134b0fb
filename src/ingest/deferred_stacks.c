#include "ingest/deferred_stacks.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/threads.h"
#include "ingest/event_copy.h"

/* How long a stack waits for its file before it is truncated. */
#define WAIT_LIMIT_NS (2 * NS_PER_SECOND)

/*
 * A file that has taken this long counts as slow. Neither the end of a segment nor a producer that finds the queue full
 * waits for a slow file. The end of the recording allows more time.
 */
#define SLOW_NS (250 * NS_PER_MS)
#define SLOW_AT_THE_END_NS NS_PER_SECOND

#define CHECK_INTERVAL_NS (50 * NS_PER_MS)

struct deferred_stacks {
	/* Only the queue's thread uses it. */
	struct stack_processor *processor;
	size_t limit_bytes;

	/* Guards the members below. Only the queue's thread removes or changes an entry. */
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	pthread_cond_t has_progressed;
	pthread_t thread;
	bool has_thread;
	struct event_copies entries;
	size_t size_bytes;
	bool is_woken;
	/* The recording is ending, so no stack waits for its file any more. */
	bool is_ending;
	bool is_stopped;
};

struct deferred_stacks *deferred_stacks_create(struct stack_processor *processor, size_t limit_bytes)
{
	struct deferred_stacks *stacks = NEW(struct deferred_stacks);
	*stacks = (struct deferred_stacks){ .processor = processor,
		                            .limit_bytes = limit_bytes,
		                            .lock = PTHREAD_MUTEX_INITIALIZER,
		                            .has_work = PTHREAD_COND_INITIALIZER,
		                            .has_progressed = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&stacks->entries);
	return stacks;
}

/* The caller holds the lock. */
static void wait_for(struct deferred_stacks *stacks, pthread_cond_t *condition)
{
	struct timespec deadline = timespec_from_ns(monotonic_ns() + CHECK_INTERVAL_NS);
	pthread_cond_clockwait(condition, &stacks->lock, CLOCK_MONOTONIC, &deadline);
}

/* The caller holds the lock. */
static void wake(struct deferred_stacks *stacks)
{
	stacks->is_woken = true;
	if (!TAILQ_EMPTY(&stacks->entries))
		pthread_cond_signal(&stacks->has_work);
}

static bool is_slow(struct code_file *file, uint64_t slow_ns)
{
	uint64_t requested_ns = file_awaited_since_ns(file);
	return !file_is_ready(file) && requested_ns && monotonic_ns() - requested_ns >= slow_ns;
}

/* Whether an entry that was added by `before_ns` waits for a file that is not slow. The caller holds the lock. */
static bool expects_progress(const struct deferred_stacks *stacks, uint64_t before_ns, uint64_t slow_ns)
{
	for (const struct event_copy *entry = TAILQ_FIRST(&stacks->entries); entry; entry = TAILQ_NEXT(entry, link))
		if (entry->added_ns <= before_ns && !is_slow(entry->awaited, slow_ns))
			return true;
	return false;
}

bool deferred_stacks_add(struct deferred_stacks *stacks, const struct stack_event *event, struct code_file *awaited)
{
	size_t size_bytes = event_copy_size_bytes(event), limit_bytes = stacks->limit_bytes;
	LOCK_SCOPE(&stacks->lock);
	/*
	 * Stacks that wait for slow files may fill only half of the queue, so that other files still find room. The
	 * same holds for all that wait for JIT code, so that a target can never make the caller wait for room.
	 */
	if (!stacks->has_thread || stacks->is_ending ||
	    (stacks->size_bytes > limit_bytes / 2 && (awaited->kind == MODULE_JIT || is_slow(awaited, SLOW_NS))))
		return false;
	while (stacks->size_bytes > limit_bytes) {
		if (expects_progress(stacks, UINT64_MAX, SLOW_NS))
			wait_for(stacks, &stacks->has_progressed);
		else if (is_slow(awaited, SLOW_NS) || stacks->size_bytes > limit_bytes + limit_bytes / 8)
			return false;
		else
			break;
	}
	struct event_copy *entry = event_copy_create(event);
	entry->awaited = code_file_retain(awaited);
	bool was_empty = TAILQ_EMPTY(&stacks->entries);
	TAILQ_INSERT_TAIL(&stacks->entries, entry, link);
	stacks->size_bytes += size_bytes;
	if (was_empty || file_is_ready(awaited))
		wake(stacks);
	return true;
}

/* The caller holds the lock. */
static void remove_entry(struct deferred_stacks *stacks, struct event_copy *entry)
{
	TAILQ_REMOVE(&stacks->entries, entry, link);
	stacks->size_bytes -= entry->size_bytes;
	code_file_release(entry->awaited);
	free(entry);
}

/* Returns the next entry. The caller holds the lock, which is released during the unwinding. */
static struct event_copy *retry_entry(struct deferred_stacks *stacks, struct event_copy *entry)
{
	bool is_last_try = stacks->is_ending || monotonic_ns() - entry->added_ns >= WAIT_LIMIT_NS;
	if (!is_last_try && !file_is_ready(entry->awaited))
		return TAILQ_NEXT(entry, link);
	pthread_mutex_unlock(&stacks->lock);
	struct code_file *awaited = stack_processor_try(stacks->processor, &entry->event, is_last_try);
	pthread_mutex_lock(&stacks->lock);
	struct event_copy *next = TAILQ_NEXT(entry, link);
	if (awaited) {
		code_file_release(entry->awaited);
		entry->awaited = awaited;
		stacks->is_woken |= file_is_ready(awaited);
	} else {
		remove_entry(stacks, entry);
	}
	pthread_cond_broadcast(&stacks->has_progressed);
	return next;
}

static void *run_retries(void *context)
{
	struct deferred_stacks *stacks = context;
	LOCK_SCOPE(&stacks->lock);
	while (!stacks->is_stopped) {
		if (TAILQ_EMPTY(&stacks->entries))
			pthread_cond_wait(&stacks->has_work, &stacks->lock);
		else if (!stacks->is_woken)
			wait_for(stacks, &stacks->has_work);
		stacks->is_woken = false;
		for (struct event_copy *entry = TAILQ_FIRST(&stacks->entries); entry && !stacks->is_stopped;)
			entry = retry_entry(stacks, entry);
	}
	return NULL;
}

struct error *deferred_stacks_start(struct deferred_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	TRY(thread_start(&stacks->thread, "spperf-retry", run_retries, stacks));
	stacks->has_thread = true;
	return NULL;
}

void deferred_stacks_wake(struct deferred_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	wake(stacks);
}

uint64_t deferred_stacks_earliest_ns(struct deferred_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	return event_copies_earliest_ns(&stacks->entries);
}

void deferred_stacks_flush(struct deferred_stacks *stacks, bool is_last)
{
	uint64_t now_ns = monotonic_ns();
	LOCK_SCOPE(&stacks->lock);
	while (expects_progress(stacks, now_ns, is_last ? SLOW_AT_THE_END_NS : SLOW_NS))
		wait_for(stacks, &stacks->has_progressed);
	if (!is_last)
		return;
	stacks->is_ending = true;
	wake(stacks);
	while (!TAILQ_EMPTY(&stacks->entries))
		wait_for(stacks, &stacks->has_progressed);
}

void deferred_stacks_stop(struct deferred_stacks *stacks)
{
	pthread_mutex_lock(&stacks->lock);
	stacks->is_stopped = true;
	pthread_cond_signal(&stacks->has_work);
	pthread_mutex_unlock(&stacks->lock);
	if (stacks->has_thread)
		pthread_join(stacks->thread, NULL);
}

void deferred_stacks_free(struct deferred_stacks *stacks)
{
	while (!TAILQ_EMPTY(&stacks->entries))
		remove_entry(stacks, TAILQ_FIRST(&stacks->entries));
	stack_processor_free(stacks->processor);
	free(stacks);
}
