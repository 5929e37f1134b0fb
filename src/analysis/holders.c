#include "analysis/holders.h"

#include "base/array.h"
#include "query/wait.h"

/* Of a longer wait, the holder's last this many samples and waits stand for the whole. */
#define HISTORY_LIMIT 512

struct deed {
	struct window time;
	stack_id stack;
	uint8_t activity;
	bool is_sample;
};

struct lock_wait {
	uint64_t address;
	struct window blocked;
	/* The seam between two files cuts a wait into pieces. `blocked` includes the earlier ones. */
	bool is_cut;
	uint64_t earlier_pieces_ns;
	thread_id holder;
	/* When the holder released the lock, and where. */
	uint64_t released_ns;
	stack_id release_stack;
};

struct history {
	/* A ring, once it is full. */
	ARRAY(struct deed) deeds;
	uint64_t deed_count;
	struct lock_wait last_lock_wait;
	/* From the wake-up of the wait that is going on. */
	thread_id waker;
	stack_id waker_stack;
};

struct holders {
	/* By thread id. */
	struct history *threads;
	uint32_t thread_count;
	ARRAY(struct holding) blamed;
};

struct holders *holders_create(const struct catalog *catalog)
{
	struct holders *holders = NEW(struct holders);
	holders->thread_count = catalog_count(catalog, TABLE_THREADS);
	holders->threads = NEW_ARRAY(struct history, holders->thread_count);
	return holders;
}

void holders_free(struct holders *holders)
{
	if (!holders)
		return;
	for (thread_id thread = 0; thread < holders->thread_count; thread++)
		arrfree(holders->threads[thread].deeds);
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

static void remember(struct history *history, const struct event *event, enum activity activity)
{
	struct deed deed = { .time = { event->time_ns - MIN(event->duration_ns, event->time_ns), event->time_ns },
		             .stack = event->stack,
		             .activity = (uint8_t)activity,
		             .is_sample = event->kind == EVENT_SAMPLE };
	if (arrlen(history->deeds) < HISTORY_LIMIT)
		arrput(history->deeds, deed);
	else
		history->deeds[history->deed_count % HISTORY_LIMIT] = deed;
	history->deed_count++;
}

static struct lock_wait find_holder(const struct holders *holders, const struct event *event)
{
	const struct history *waiter = &holders->threads[event->thread];
	struct lock_wait wait = { .address = event->id,
		                  .blocked = blocked_part(event),
		                  .holder = event->peer ? event->peer : waiter->waker };
	const struct lock_wait *piece = &waiter->last_lock_wait;
	wait.is_cut = event->flags & EVENT_FLAG_CUT;
	if (piece->is_cut && piece->address == wait.address && piece->blocked.end_ns == wait.blocked.start_ns) {
		wait.earlier_pieces_ns = piece->blocked.end_ns - piece->blocked.start_ns;
		wait.blocked.start_ns = piece->blocked.start_ns;
	}
	wait.released_ns = wait.blocked.end_ns;
	wait.release_stack = wait.holder == waiter->waker ? waiter->waker_stack : 0;

	const struct lock_wait *earlier = &holders->threads[wait.holder].last_lock_wait;
	if (earlier->holder && earlier->holder != event->thread && earlier->address == wait.address &&
	    overlap_ns(earlier->blocked, wait.blocked) > (wait.blocked.end_ns - wait.blocked.start_ns) / 2) {
		wait.holder = earlier->holder;
		wait.released_ns = earlier->released_ns;
		wait.release_stack = earlier->release_stack;
	}
	return wait;
}

void holders_observe(struct holders *holders, const struct event *event)
{
	struct history *history = &holders->threads[event->thread];
	if (event->kind == EVENT_SAMPLE && event->duration_ns) {
		remember(history, event, ACTIVITY_CPU);
	} else if (event->kind == EVENT_WAKE && event->peer) {
		holders->threads[event->peer].waker = event->thread;
		holders->threads[event->peer].waker_stack = event->stack;
	} else if (event->kind == EVENT_WAIT) {
		if (event->wait_kind == WAIT_LOCK)
			history->last_lock_wait = find_holder(holders, event);
		remember(history, event, blocked_activity(event));
		history->waker = 0;
		history->waker_stack = 0;
	}
}

uint64_t holders_waited_before_ns(const struct holders *holders, const struct slice *slice)
{
	return holders->threads[slice->thread].last_lock_wait.earlier_pieces_ns;
}

/* A sample says where the thread was at its end, and nothing of the time before. */
static uint64_t deed_weight(const struct deed *deed, struct window held)
{
	if (!deed->is_sample)
		return overlap_ns(deed->time, held);
	return deed->time.end_ns <= held.end_ns ? deed->time.end_ns - deed->time.start_ns : 0;
}

ARRAY(const struct holding) holders_blame(struct holders *holders, const struct slice *slice)
{
	ARRAY_CLEAR(holders->blamed);
	const struct lock_wait *wait = &holders->threads[slice->thread].last_lock_wait;
	if (!wait->holder)
		return holders->blamed;

	const struct history *holder = &holders->threads[wait->holder];
	struct window held = { wait->blocked.start_ns, wait->released_ns };
	double total = 0;
	for (size_t age = 1; age <= arrlenu(holder->deeds); age++) {
		const struct deed *deed = &holder->deeds[(holder->deed_count - age) % HISTORY_LIMIT];
		if (deed->time.end_ns <= held.start_ns)
			break;
		struct holding holding = { wait->holder, deed->stack, deed->activity, deed_weight(deed, held) };
		total += (double)holding.weight;
		if (holding.weight)
			arrput(holders->blamed, holding);
	}
	FOR_EACH(holding, holders->blamed)
		holding->weight = round_weight((double)holding->weight / total * (double)slice->weight);
	if (!arrlen(holders->blamed))
		arrput(holders->blamed,
		       ((struct holding){ wait->holder, wait->release_stack, ACTIVITY_CPU, slice->weight }));
	return holders->blamed;
}
