#include "ingest/deferred_stacks.h"

#include <sys/queue.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/threads.h"

/* How long a stack waits for its file. */
#define WAIT_LIMIT_NS (2 * NS_PER_SECOND)

/* A file that has taken this long is slow: the end of a segment and a full queue no longer wait for it. */
#define SLOW_NS (250 * NS_PER_MS)
#define SLOW_AT_THE_END_NS NS_PER_SECOND

#define CHECK_INTERVAL_NS (50 * NS_PER_MS)

/* What its pointers lead to follows it in the same allocation. */
struct entry {
	TAILQ_ENTRY(entry) link;
	struct stack_event event;
	struct record_header header;
	struct thread_identity peer;
	struct raw_stack stack;
	struct snapshot snapshot;
	struct code_file *awaited;
	uint64_t added_ns;
	size_t size_bytes;
};

struct deferred_stacks {
	const struct capture_parts *parts;
	/* The thread's. */
	struct stack_decoder *decoder;

	/* Guards all below. Only the thread removes or changes an entry. */
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	pthread_cond_t has_progressed;
	pthread_t thread;
	bool has_thread;
	TAILQ_HEAD(, entry) entries;
	size_t size_bytes;
	bool is_woken;
	/* No stack waits any more. */
	bool is_ending;
	bool is_stopped;
};

struct deferred_stacks *deferred_stacks_create(const struct capture_parts *parts)
{
	struct deferred_stacks *stacks = NEW(struct deferred_stacks);
	*stacks = (struct deferred_stacks){ .parts = parts,
		                            .decoder = stack_decoder_create(parts),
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
	const struct snapshot *snapshot = event->stack->user;
	size_t size_bytes = sizeof(struct entry) + aligned(event->event.text_length) +
	                    event->stack->kernel_frame_count * sizeof(uint64_t) +
	                    snapshot->replaced_return_count * sizeof(struct replaced_return);
	for (size_t i = 0; i < snapshot->piece_count; i++)
		size_bytes += sizeof(struct stack_piece) + aligned(snapshot->pieces[i].size_bytes);
	return size_bytes;
}

/* Copies to `*end`, and moves that on. NULL for no bytes. */
static void *append(uint8_t **end, const void *bytes, size_t size_bytes)
{
	void *copy = bytes && size_bytes ? memcpy(*end, bytes, size_bytes) : NULL;
	*end += aligned(size_bytes);
	return copy;
}

static struct entry *copy_event(const struct stack_event *event, size_t size_bytes)
{
	struct entry *entry = reallocate(NULL, size_bytes);
	*entry = (struct entry){ .event = { &entry->header, &entry->stack, event->peer ? &entry->peer : NULL,
		                            event->event },
		                 .header = *event->header,
		                 .peer = event->peer ? *event->peer : (struct thread_identity){ 0 },
		                 .stack = *event->stack,
		                 .snapshot = *event->stack->user,
		                 .added_ns = monotonic_ns(),
		                 .size_bytes = size_bytes };
	struct raw_stack *stack = &entry->stack;
	struct snapshot *snapshot = &entry->snapshot;
	uint8_t *end = (uint8_t *)(entry + 1);
	entry->event.event.text = append(&end, event->event.text, event->event.text_length);
	stack->user = snapshot;
	stack->kernel_frames = append(&end, stack->kernel_frames, stack->kernel_frame_count * sizeof(uint64_t));
	snapshot->replaced_returns = append(&end, snapshot->replaced_returns,
	                                    snapshot->replaced_return_count * sizeof(struct replaced_return));
	struct stack_piece *pieces = append(&end, snapshot->pieces, snapshot->piece_count * sizeof(*pieces));
	for (size_t i = 0; i < snapshot->piece_count; i++)
		pieces[i].bytes = append(&end, pieces[i].bytes, pieces[i].size_bytes);
	snapshot->pieces = pieces;
	return entry;
}

/* With the lock held. */
static void wait_for(struct deferred_stacks *stacks, pthread_cond_t *condition)
{
	struct timespec deadline = timespec_from_ns(monotonic_ns() + CHECK_INTERVAL_NS);
	pthread_cond_clockwait(condition, &stacks->lock, CLOCK_MONOTONIC, &deadline);
}

/* With the lock held. */
static void wake(struct deferred_stacks *stacks)
{
	stacks->is_woken = true;
	if (!TAILQ_EMPTY(&stacks->entries))
		pthread_cond_signal(&stacks->has_work);
}

static bool is_slow(const struct code_file *file, uint64_t patience_ns)
{
	uint64_t requested_ns = file->requested_ns;
	return !code_file_is_ready(file) && requested_ns && monotonic_ns() - requested_ns >= patience_ns;
}

/* With the lock held: whether an entry from before that time is likely to be done soon. */
static bool has_prompt_entry(const struct deferred_stacks *stacks, uint64_t before_ns, uint64_t patience_ns)
{
	for (const struct entry *entry = TAILQ_FIRST(&stacks->entries); entry; entry = TAILQ_NEXT(entry, link))
		if (entry->added_ns <= before_ns && !is_slow(entry->awaited, patience_ns))
			return true;
	return false;
}

bool deferred_stacks_add(struct deferred_stacks *stacks, const struct stack_event *event, struct code_file *awaited)
{
	size_t size_bytes = size_of_copy(event),
	       limit_bytes = memory_for_deferred_stacks(&stacks->parts->options->memory);
	LOCK_SCOPE(&stacks->lock);
	/* The stacks of slow files leave half of the room to those of other files. */
	if (!stacks->has_thread || stacks->is_ending ||
	    (stacks->size_bytes > limit_bytes / 2 && is_slow(awaited, SLOW_NS)))
		return false;
	while (stacks->size_bytes > limit_bytes) {
		if (has_prompt_entry(stacks, UINT64_MAX, SLOW_NS))
			wait_for(stacks, &stacks->has_progressed);
		else if (is_slow(awaited, SLOW_NS) || stacks->size_bytes > limit_bytes + limit_bytes / 8)
			return false;
		else
			break;
	}
	struct entry *entry = copy_event(event, size_bytes);
	entry->awaited = code_file_retain(awaited);
	bool was_empty = TAILQ_EMPTY(&stacks->entries);
	TAILQ_INSERT_TAIL(&stacks->entries, entry, link);
	stacks->size_bytes += size_bytes;
	if (was_empty || code_file_is_ready(awaited))
		wake(stacks);
	return true;
}

/* With the lock held. */
static void remove_entry(struct deferred_stacks *stacks, struct entry *entry)
{
	TAILQ_REMOVE(&stacks->entries, entry, link);
	stacks->size_bytes -= entry->size_bytes;
	code_file_release(entry->awaited);
	free(entry);
}

/* With the lock held, which it releases while it unwinds. Returns the next entry. */
static struct entry *retry_entry(struct deferred_stacks *stacks, struct entry *entry)
{
	bool is_last_try = stacks->is_ending || monotonic_ns() - entry->added_ns >= WAIT_LIMIT_NS;
	if (!is_last_try && !code_file_is_ready(entry->awaited))
		return TAILQ_NEXT(entry, link);
	pthread_mutex_unlock(&stacks->lock);
	struct code_file *awaited = stack_decoder_try(stacks->decoder, &entry->event, is_last_try);
	pthread_mutex_lock(&stacks->lock);
	struct entry *next = TAILQ_NEXT(entry, link);
	if (awaited) {
		code_file_release(entry->awaited);
		entry->awaited = awaited;
		stacks->is_woken |= code_file_is_ready(awaited);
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
		for (struct entry *entry = TAILQ_FIRST(&stacks->entries); entry && !stacks->is_stopped;)
			entry = retry_entry(stacks, entry);
	}
	return NULL;
}

struct error *deferred_stacks_start(struct deferred_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	if (!stacks->has_thread)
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
	for (const struct entry *entry = TAILQ_FIRST(&stacks->entries); entry; entry = TAILQ_NEXT(entry, link))
		earliest_ns = MIN(earliest_ns, entry->header.time_ns);
	return earliest_ns;
}

void deferred_stacks_settle(struct deferred_stacks *stacks, bool is_last)
{
	uint64_t now_ns = monotonic_ns();
	LOCK_SCOPE(&stacks->lock);
	while (has_prompt_entry(stacks, now_ns, is_last ? SLOW_AT_THE_END_NS : SLOW_NS))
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
	stack_decoder_free(stacks->decoder);
	free(stacks);
}
