#include "analysis/lock_holders.h"

#include "base/array.h"
#include "query/wait.h"

/*
 * How many samples and waits are remembered for each thread. If a holder had more during one lock wait, the latest ones
 * stand for the whole wait.
 */
#define HISTORY_LIMIT 512

/* A sample or a wait of a thread. */
struct thread_interval {
	struct window time;
	stack_id stack;
	uint8_t activity;
	bool is_sample;
};

struct lock_wait {
	uint64_t address;
	struct window blocked;
	/*
	 * A wait is clipped at the end of a recording file, and continues as another piece in the next file. `blocked`
	 * includes the earlier pieces, which lasted `earlier_pieces_ns` in total.
	 */
	bool is_clipped;
	uint64_t earlier_pieces_ns;
	thread_id holder;
	/* When the holder released the lock, and in which stack. */
	uint64_t released_ns;
	stack_id release_stack;
};

struct thread_history {
	/* The latest intervals. Once the array is full it is a ring, whose oldest element is overwritten. */
	ARRAY(struct thread_interval) intervals;
	/* Counts all intervals, including the overwritten ones. */
	uint64_t interval_count;
	struct lock_wait last_lock_wait;
	/*
	 * The thread that woke this one from its current wait, and its stack then. A wake-up comes before the event of
	 * the wait that it ends.
	 */
	thread_id waker;
	stack_id waker_stack;
};

struct lock_holders {
	/* Indexed by thread id. */
	struct thread_history *threads;
	uint32_t thread_count;
	ARRAY(struct lock_blame) blamed;
};

struct lock_holders *lock_holders_create(const struct catalog *catalog)
{
	struct lock_holders *holders = NEW(struct lock_holders);
	holders->thread_count = catalog_count(catalog, TABLE_THREADS);
	holders->threads = NEW_ARRAY(struct thread_history, holders->thread_count);
	return holders;
}

void lock_holders_free(struct lock_holders *holders)
{
	if (!holders)
		return;
	for (thread_id thread = 0; thread < holders->thread_count; thread++)
		arrfree(holders->threads[thread].intervals);
	free(holders->threads);
	arrfree(holders->blamed);
	free(holders);
}

static uint64_t overlap_ns(struct window left, struct window right)
{
	uint64_t start_ns = MAX(left.start_ns, right.start_ns);
	uint64_t end_ns = MIN(left.end_ns, right.end_ns);
	return end_ns > start_ns ? end_ns - start_ns : 0;
}

static void add_interval(struct thread_history *history, const struct event *event, enum activity activity)
{
	struct thread_interval interval = { .time = { event->time_ns - MIN(event->duration_ns, event->time_ns),
		                                      event->time_ns },
		                            .stack = event->stack,
		                            .activity = (uint8_t)activity,
		                            .is_sample = event->kind == EVENT_SAMPLE };
	if (arrlen(history->intervals) < HISTORY_LIMIT)
		arrput(history->intervals, interval);
	else
		history->intervals[history->interval_count % HISTORY_LIMIT] = interval;
	history->interval_count++;
}

static struct lock_wait find_holder(const struct lock_holders *holders, const struct event *event)
{
	const struct thread_history *waiter = &holders->threads[event->thread];
	struct lock_wait wait = { .address = event->id,
		                  .blocked = blocked_part(event),
		                  .holder = event->peer ? event->peer : waiter->waker };
	const struct lock_wait *piece = &waiter->last_lock_wait;
	wait.is_clipped = event->flags & EVENT_FLAG_CLIPPED;
	if (piece->is_clipped && piece->address == wait.address && piece->blocked.end_ns == wait.blocked.start_ns) {
		wait.earlier_pieces_ns = piece->blocked.end_ns - piece->blocked.start_ns;
		wait.blocked.start_ns = piece->blocked.start_ns;
	}
	wait.released_ns = wait.blocked.end_ns;
	wait.release_stack = wait.holder == waiter->waker ? waiter->waker_stack : 0;

	/* If the waker was queueing for the same lock during most of this wait, blame the holder that it waited for. */
	const struct lock_wait *earlier = &holders->threads[wait.holder].last_lock_wait;
	if (earlier->holder && earlier->holder != event->thread && earlier->address == wait.address &&
	    overlap_ns(earlier->blocked, wait.blocked) > (wait.blocked.end_ns - wait.blocked.start_ns) / 2) {
		wait.holder = earlier->holder;
		wait.released_ns = earlier->released_ns;
		wait.release_stack = earlier->release_stack;
	}
	return wait;
}

void lock_holders_observe(struct lock_holders *holders, const struct event *event)
{
	struct thread_history *history = &holders->threads[event->thread];
	if (event->kind == EVENT_SAMPLE && event->duration_ns) {
		add_interval(history, event, ACTIVITY_CPU);
	} else if (event->kind == EVENT_WAKE && event->peer) {
		holders->threads[event->peer].waker = event->thread;
		holders->threads[event->peer].waker_stack = event->stack;
	} else if (event->kind == EVENT_WAIT) {
		if (event->wait_kind == WAIT_LOCK)
			history->last_lock_wait = find_holder(holders, event);
		add_interval(history, event, blocked_activity(event));
		history->waker = 0;
		history->waker_stack = 0;
	}
}

uint64_t lock_holders_earlier_pieces_ns(const struct lock_holders *holders, const struct profile_slice *slice)
{
	return holders->threads[slice->thread].last_lock_wait.earlier_pieces_ns;
}

/*
 * The weight of an interval within `held`, given that it ends after `held` starts. A sample shows only where the thread
 * was at the end of its interval, so it counts either in full or not at all.
 */
static uint64_t interval_weight(const struct thread_interval *interval, struct window held)
{
	if (!interval->is_sample)
		return overlap_ns(interval->time, held);
	return interval->time.end_ns <= held.end_ns ? interval->time.end_ns - interval->time.start_ns : 0;
}

ARRAY(const struct lock_blame) lock_holders_blame(struct lock_holders *holders, const struct profile_slice *slice)
{
	ARRAY_CLEAR(holders->blamed);
	const struct lock_wait *wait = &holders->threads[slice->thread].last_lock_wait;
	if (!wait->holder)
		return holders->blamed;

	const struct thread_history *holder = &holders->threads[wait->holder];
	struct window held = { wait->blocked.start_ns, wait->released_ns };
	double total = 0;
	for (size_t age = 1; age <= arrlenu(holder->intervals); age++) {
		const struct thread_interval *interval =
			&holder->intervals[(holder->interval_count - age) % HISTORY_LIMIT];
		if (interval->time.end_ns <= held.start_ns)
			break;
		struct lock_blame blame = { wait->holder, interval->stack, interval->activity,
			                    interval_weight(interval, held) };
		total += (double)blame.weight;
		if (blame.weight)
			arrput(holders->blamed, blame);
	}
	FOR_EACH(blame, holders->blamed)
		blame->weight = round_weight((double)blame->weight / total * (double)slice->weight);
	if (!arrlen(holders->blamed))
		arrput(holders->blamed,
		       ((struct lock_blame){ wait->holder, wait->release_stack, ACTIVITY_CPU, slice->weight }));
	return holders->blamed;
}
