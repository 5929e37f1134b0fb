#include "ingest/deferred_stacks.h"

#include <sys/queue.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/threads.h"

/* How long a stack waits for its file before it is truncated. */
#define WAIT_LIMIT_NS (2 * NS_PER_SECOND)

/*
 * A file that has taken this long counts as slow. Neither the end of a segment nor a producer that finds the queue full
 * waits for a slow file. The end of the recording allows more time.
 */
#define SLOW_NS (250 * NS_PER_MS)
#define SLOW_AT_THE_END_NS NS_PER_SECOND

#define CHECK_INTERVAL_NS (50 * NS_PER_MS)

/* A copy of an event. The data that its pointers refer to follows it in the same allocation. */
struct deferred_event {
	TAILQ_ENTRY(deferred_event) link;
	struct stack_event event;
	struct thread_identity peer;
	struct snapshot snapshot;
	struct code_file *awaited;
	uint64_t added_ns;
	size_t size_bytes;
};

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
	TAILQ_HEAD(, deferred_event) entries;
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

static size_t aligned(size_t size_bytes)
{
	return roundup(size_bytes, sizeof(uint64_t));
}

static size_t size_of_copy(const struct stack_event *event)
{
	const struct snapshot *snapshot = event->stack.user;
	size_t size_bytes = sizeof(struct deferred_event) + aligned(event->event.text_length) +
	                    event->stack.kernel_frame_count * sizeof(uint64_t);
	for (size_t i = 0; i < snapshot->section_count; i++)
		size_bytes += sizeof(struct snapshot_section) + aligned(snapshot->sections[i].size_bytes);
	for (size_t i = 0; i < snapshot->piece_count; i++)
		size_bytes += sizeof(struct stack_piece) + aligned(snapshot->pieces[i].size_bytes);
	return size_bytes;
}

/* Copies the bytes to `*end`, and advances `*end` past them. Returns the copy, or NULL if there are no bytes. */
static void *append(uint8_t **end, const void *bytes, size_t size_bytes)
{
	void *copy = bytes && size_bytes ? memcpy(*end, bytes, size_bytes) : NULL;
	*end += aligned(size_bytes);
	return copy;
}

static struct deferred_event *copy_event(const struct stack_event *event, size_t size_bytes)
{
	struct deferred_event *entry = reallocate(NULL, size_bytes);
	*entry = (struct deferred_event){ .event = *event,
		                          .peer = event->peer ? *event->peer : (struct thread_identity){ 0 },
		                          .snapshot = *event->stack.user,
		                          .added_ns = monotonic_ns(),
		                          .size_bytes = size_bytes };
	struct raw_stack *stack = &entry->event.stack;
	struct snapshot *snapshot = &entry->snapshot;
	uint8_t *end = (uint8_t *)(entry + 1);
	entry->event.event.text = append(&end, event->event.text, event->event.text_length);
	entry->event.peer = event->peer ? &entry->peer : NULL;
	stack->user = snapshot;
	stack->kernel_frames = append(&end, stack->kernel_frames, stack->kernel_frame_count * sizeof(uint64_t));
	struct snapshot_section *sections =
		append(&end, snapshot->sections, snapshot->section_count * sizeof(*sections));
	for (size_t i = 0; i < snapshot->section_count; i++)
		sections[i].bytes = append(&end, sections[i].bytes, sections[i].size_bytes);
	snapshot->sections = sections;
	struct stack_piece *pieces = append(&end, snapshot->pieces, snapshot->piece_count * sizeof(*pieces));
	for (size_t i = 0; i < snapshot->piece_count; i++)
		pieces[i].bytes = append(&end, pieces[i].bytes, pieces[i].size_bytes);
	snapshot->pieces = pieces;
	return entry;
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
	for (const struct deferred_event *entry = TAILQ_FIRST(&stacks->entries); entry; entry = TAILQ_NEXT(entry, link))
		if (entry->added_ns <= before_ns && !is_slow(entry->awaited, slow_ns))
			return true;
	return false;
}

bool deferred_stacks_add(struct deferred_stacks *stacks, const struct stack_event *event, struct code_file *awaited)
{
	size_t size_bytes = size_of_copy(event), limit_bytes = stacks->limit_bytes;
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
	struct deferred_event *entry = copy_event(event, size_bytes);
	entry->awaited = code_file_retain(awaited);
	bool was_empty = TAILQ_EMPTY(&stacks->entries);
	TAILQ_INSERT_TAIL(&stacks->entries, entry, link);
	stacks->size_bytes += size_bytes;
	if (was_empty || file_is_ready(awaited))
		wake(stacks);
	return true;
}

/* The caller holds the lock. */
static void remove_entry(struct deferred_stacks *stacks, struct deferred_event *entry)
{
	TAILQ_REMOVE(&stacks->entries, entry, link);
	stacks->size_bytes -= entry->size_bytes;
	code_file_release(entry->awaited);
	free(entry);
}

/* Returns the next entry. The caller holds the lock, which is released during the unwinding. */
static struct deferred_event *retry_entry(struct deferred_stacks *stacks, struct deferred_event *entry)
{
	bool is_last_try = stacks->is_ending || monotonic_ns() - entry->added_ns >= WAIT_LIMIT_NS;
	if (!is_last_try && !file_is_ready(entry->awaited))
		return TAILQ_NEXT(entry, link);
	pthread_mutex_unlock(&stacks->lock);
	struct code_file *awaited = stack_processor_try(stacks->processor, &entry->event, is_last_try);
	pthread_mutex_lock(&stacks->lock);
	struct deferred_event *next = TAILQ_NEXT(entry, link);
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
		for (struct deferred_event *entry = TAILQ_FIRST(&stacks->entries); entry && !stacks->is_stopped;)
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
	uint64_t earliest_ns = UINT64_MAX;
	for (const struct deferred_event *entry = TAILQ_FIRST(&stacks->entries); entry; entry = TAILQ_NEXT(entry, link))
		earliest_ns = MIN(earliest_ns, entry->event.event.time_ns);
	return earliest_ns;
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
