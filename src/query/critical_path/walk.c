/*
 * The basic rule is that the time of a wait goes to the thread that ended it, over the same interval. If that thread
 * was waiting too, its time goes on to its own waker, and so on. A wait that no target ended is a root.
 *
 * That rule alone would blame the wrong thread in two cases, because the waker need not have been in the way for the
 * whole wait:
 *
 * - A lock passes from thread to thread, and only the last of them wakes the waiter. So each wake-up on a futex ends
 *   the turn of its waker, and the time before the previous wake-up on that futex goes to that one's waker.
 * - Some locks, such as JVM monitors and PostgreSQL's, give each waiter a futex or a signal of its own. A waker that
 *   was itself waiting in the same functions is a fellow victim, and all earlier time goes to the thread that woke it.
 *
 * A wait for the reply to a call goes to the request that served the call, and not to its waker (see crossing.h).
 */
#include "query/critical_path/walk.h"

/*
 * If thousands of threads or async spans wait for one thread, each of its samples lies on thousands of paths. So once
 * all walks together have made this many pieces from samples, and that many more for each sample in the recording, a
 * turn gets only about THINNED_PIECE_COUNT such pieces. Each then stands for several samples in a row.
 */
#define FREE_PIECE_COUNT 1000000
#define PIECES_PER_SAMPLE 16
#define THINNED_PIECE_COUNT 16

/* A thread that seems to have run for this many sampling intervals without a sample was not really seen. */
#define UNSAMPLED_INTERVALS 3

static struct path_hop hop_of(const struct thread_interval *interval, uint32_t waiter, enum activity activity)
{
	return (struct path_hop){ .waiter = waiter,
		                  .thread = interval->thread,
		                  .stack = interval->stack,
		                  .activity = activity,
		                  .span = label_of(interval->span) };
}

static struct path_hop blocked_hop(const struct thread_interval *interval, uint32_t waiter)
{
	const struct recorded_wait *wait = interval->wait;
	struct path_hop hop = hop_of(interval, waiter, wait->activity);
	hop.site = wait->site.type;
	hop.innermost_calls = wait->site.innermost_calls;
	hop.lock_address = wait->lock_address;
	hop.earlier_tries_ns = wait->earlier_tries_ns;
	hop.object = wait->object;
	hop.waker = wait->waker;
	hop.call = wait->call ? wait->call->label : (struct span_label){ 0 };
	hop.last_span = label_of(wait->last_span);
	hop.last_stack = interval->span ? 0 : wait->last_stack;
	return hop;
}

/* The stack of a sample from the middle of the time, or 0 if there is none. */
static stack_id stack_during(const struct thread_history *thread, struct window time)
{
	size_t first = history_first_after(thread, time.start_ns), end = history_first_after(thread, time.end_ns);
	const struct thread_interval *middle = first < end ? &thread->intervals[first + (end - first) / 2] : NULL;
	return middle && !middle->wait ? middle->stack : 0;
}

static struct path_hop runnable_hop(const struct path_walker *walk, const struct thread_interval *interval,
                                    uint32_t waiter, struct window time)
{
	struct path_hop hop = hop_of(interval, waiter, ACTIVITY_RUNQUEUE);
	hop.cpu_holder = interval->wait->cpu_holder;
	hop.cpu_holder_stack = stack_during(history_of(walk->history, hop.cpu_holder.thread), time);
	hop.throttled_cgroup = interval->wait->throttled_cgroup;
	return hop;
}

/* The most samples that one piece may stand for, in a turn with this many intervals. */
static size_t samples_per_piece(const struct path_walker *walk, size_t interval_count)
{
	uint64_t allowed = FREE_PIECE_COUNT + PIECES_PER_SAMPLE * history_sample_count(walk->history);
	return walk->extent == PATH_WHOLE && walk->sample_piece_count > allowed
	               ? interval_count / THINNED_PIECE_COUNT + 1
	               : 1;
}

/*
 * Adds one piece for the sample `last` and those directly before it, at most `limit` in all. The middle one gives the
 * stack. Returns their number, and adds their weight to `sampled_ns`.
 */
static size_t add_samples(struct path_walker *walk, const struct turn *turn, const struct thread_interval *last,
                          size_t limit, uint64_t *sampled_ns)
{
	uint64_t weight = 0;
	size_t count = 0;
	for (; count < limit && !(last - count)->wait; count++)
		weight += (last - count)->weight;
	const struct thread_interval *sample = last - count / 2;
	struct path_piece piece = {
		.hop = walker_add_hop(walk, hop_of(sample, turn->waiter, ACTIVITY_CPU)),
		.time = { MAX(last->end_ns - MIN(weight, last->end_ns), turn->time.start_ns), last->end_ns },
		.event = { .kind = EVENT_SAMPLE,
		           .flags = sample->is_in_kernel ? EVENT_FLAG_KERNEL : 0,
		           .weight = round_weight((double)weight * turn->scale),
		           .duration_ns = weight },
	};
	arrput(walk->path.pieces, piece);
	walk->sample_piece_count++;
	*sampled_ns += weight;
	return count;
}

static uint32_t add_unsampled_hop(struct path_walker *walk, const struct turn *turn)
{
	return walker_add_hop(walk, (struct path_hop){ .waiter = turn->waiter,
	                                               .thread = turn->thread,
	                                               .stack = turn->wake_stack,
	                                               .activity = ACTIVITY_CPU,
	                                               .is_unsampled = true });
}

/*
 * The thread had no measured wait from `start_ns` to the end of the turn, and its samples there stand for
 * `sampled_ns`. If that is far too little, events were lost or a hypervisor had the CPU, and a piece says so.
 */
static void cover_unsampled(struct path_walker *walk, const struct turn *turn, uint64_t start_ns, uint64_t sampled_ns)
{
	struct window time = { MAX(start_ns, turn->time.start_ns), turn->time.end_ns };
	uint64_t interval_ns = MAX(walk->sampling_interval_ns, history_of(walk->history, turn->thread)->sample_ns);
	uint64_t missing_ns = window_duration_ns(time) - MIN(sampled_ns, window_duration_ns(time));
	if (missing_ns > sampled_ns && missing_ns / UNSAMPLED_INTERVALS >= interval_ns)
		walker_add_piece(walk, add_unsampled_hop(walk, turn),
		                 (struct window){ time.start_ns, time.start_ns + missing_ns }, turn->scale);
}

static bool is_fellow_victim(const struct turn *turn, const struct recorded_wait *wait)
{
	return turn->wait && can_follow(wait->waker) && wait->site.innermost_calls &&
	       wait->site.innermost_calls == turn->wait->site.innermost_calls && wait->activity == turn->wait->activity;
}

/*
 * Whether the waker of a lock was idle, at the place where the waiter had been idle too. It then got the lock without a
 * recorded wait, just before it passed the lock on, and the recording does not show who had the lock until then.
 */
static bool was_idle_in_same_pool(const struct turn *turn, const struct thread_interval *interval)
{
	return turn->wait && turn->wait->site.type == SITE_LOCK && !interval->span &&
	       interval->wait->site.type == SITE_CONDITION &&
	       interval->wait->site.user_stack == turn->wait->previous_user_stack;
}

static void follow_wait(struct path_walker *walk, struct turn turn, thread_id waiter);

void walk_into_wait(struct path_walker *walk, const struct turn *turn, const struct thread_interval *interval)
{
	if (window_duration_ns(turn->time))
		follow_wait(walk,
		            (struct turn){ .waiter = walker_add_hop(walk, blocked_hop(interval, turn->waiter)),
		                           .wait = interval->wait,
		                           .depth = turn->depth + 1,
		                           .scale = turn->scale,
		                           .time = turn->time },
		            interval->thread);
}

/*
 * Takes a wait of the turn's thread, which overlaps the turn. Returns true if that settles the turn's earlier time too.
 * The turn is then empty, or has become another thread's.
 */
static bool take_wait(struct path_walker *walk, struct turn *turn, const struct thread_interval *interval)
{
	const struct recorded_wait *wait = interval->wait;
	struct window runnable =
		window_intersection((struct window){ wait->blocked.end_ns, interval->end_ns }, turn->time);
	struct window blocked = window_intersection(wait->blocked, turn->time);
	double scale = turn->scale;
	if (!wait->is_exact)
		scale *= (double)interval->weight / (double)MAX(interval->end_ns - wait->blocked.start_ns, 1);
	if (window_duration_ns(runnable))
		walker_add_piece(walk, walker_add_hop(walk, runnable_hop(walk, interval, turn->waiter, runnable)),
		                 runnable, scale);
	if (!window_duration_ns(blocked))
		return false;

	struct window earlier = { turn->time.start_ns, blocked.end_ns };
	if (is_fellow_victim(turn, wait)) {
		turn->thread = wait->waker.thread;
		turn->wake_stack = wait->waker_stack;
		turn->time = earlier;
		return true;
	}
	if (!was_idle_in_same_pool(turn, interval)) {
		struct turn part = *turn;
		part.time = blocked;
		part.scale = scale;
		walk_into_wait(walk, &part, interval);
		return false;
	}
	walker_add_piece(walk, turn->waiter, earlier, turn->scale);
	arrlast(walk->path.pieces).is_waker_cleared = true;
	turn->time.end_ns = turn->time.start_ns;
	return true;
}

/* Before a thread existed, the thread that was about to create it was in the way. */
static void pass_to_creator(struct path_walker *walk, struct turn *turn, const struct thread_history *thread)
{
	if (window_duration_ns(turn->time) && thread->start_ns >= turn->time.end_ns && can_follow(thread->creator)) {
		turn->thread = thread->creator.thread;
		turn->wake_stack = 0;
		return;
	}
	/* A goroutine without a creator was started by a timer, so there is nothing more to follow. */
	if (thread->start_ns >= turn->time.end_ns && thread_is_goroutine(catalog_thread(walk->catalog, turn->thread)))
		walker_add_piece(walk, turn->waiter, turn->time, turn->scale);
	else if (window_duration_ns(turn->time))
		walker_give_up(walk, turn);
	turn->time.end_ns = turn->time.start_ns;
}

/* Takes the turn from its end, until it is empty or has become another thread's. */
static void take_thread(struct path_walker *walk, struct turn *turn)
{
	const struct thread_history *thread = history_of(walk->history, turn->thread);
	uint64_t start_ns = MAX(turn->time.start_ns, MAX(thread->start_ns, thread->dropped_until_ns)), sampled_ns = 0;
	/* Of the intervals that end after the turn, the first may be a wait that began within it. */
	size_t index = MIN(history_first_after(thread, turn->time.end_ns) + 1, arrlenu(thread->intervals));
	size_t first = history_first_after(thread, start_ns),
	       run_limit = samples_per_piece(walk, index - MIN(first, index));
	for (; index > first && walk->steps_left; index--) {
		const struct thread_interval *interval = &thread->intervals[index - 1];
		const struct recorded_wait *wait = interval->wait;
		if (wait ? wait->blocked.start_ns >= turn->time.end_ns : interval->end_ns > turn->time.end_ns)
			continue;
		walk->steps_left--;
		if (!wait) {
			index -= add_samples(walk, turn, interval, MIN(run_limit, index - first), &sampled_ns) - 1;
			continue;
		}
		if (wait->is_exact)
			cover_unsampled(walk, turn, interval->end_ns, sampled_ns);
		else
			sampled_ns += interval->weight;
		if (take_wait(walk, turn, interval))
			return;
		if (wait->is_exact) {
			turn->time.end_ns = wait->blocked.start_ns;
			turn->wake_stack = 0;
			sampled_ns = 0;
		}
	}
	if (!walk->steps_left && index)
		start_ns = MAX(start_ns, thread->intervals[index - 1].end_ns);
	cover_unsampled(walk, turn, start_ns, sampled_ns);
	turn->time.end_ns = MIN(turn->time.end_ns, start_ns);
	pass_to_creator(walk, turn, thread);
}

void walk_turn(struct path_walker *walk, struct turn turn)
{
	size_t piece_count = arrlenu(walk->path.pieces);
	struct turn whole = turn;
	/* In a damaged recording, threads could pass the same time round in a circle. */
	for (unsigned passes = 0; window_duration_ns(turn.time) && walk->steps_left && passes < PATH_DEPTH_LIMIT;) {
		uint64_t end_ns = turn.time.end_ns;
		walk->steps_left--;
		take_thread(walk, &turn);
		passes = turn.time.end_ns == end_ns ? passes + 1 : 0;
	}
	if (window_duration_ns(turn.time))
		walker_give_up(walk, &turn);
	if (turn.must_name_thread && arrlenu(walk->path.pieces) == piece_count && window_duration_ns(whole.time)) {
		struct path_piece piece = {
			add_unsampled_hop(walk, &turn), whole.time, { .kind = EVENT_SAMPLE }, false
		};
		arrput(walk->path.pieces, piece);
	}
}

/*
 * The wake-up that ends the turn which is going on at `time_ns`. That is the next one on the futex, `other`, if its
 * thread was waiting by then, and otherwise the wait's own. So a wait that only ever timed out can have a waker too.
 */
static struct logged_wake next_wake(const struct recorded_wait *wait, const struct logged_wake *other, uint64_t time_ns)
{
	bool is_before_own = other && (other->time_ns < wait->blocked.end_ns || other->since_ns < time_ns);
	if (is_before_own && can_follow(other->waker) &&
	    (other->time_ns != wait->blocked.end_ns || !wait->waker.thread))
		return *other;
	return (struct logged_wake){ .waker = wait->waker, .waker_stack = wait->waker_stack };
}

/*
 * Divides a wait of the thread `waiter` into the turns of the threads that were in its way. `turn` has no thread yet.
 */
static void follow_wakers(struct path_walker *walk, struct turn turn, thread_id waiter)
{
	const struct recorded_wait *wait = turn.wait;
	turn.must_name_thread = !turn.depth;
	size_t index;
	struct wake_key key = futex_key_of(catalog_thread(walk->catalog, waiter)->pid, wait->lock_address, wait->site);
	ARRAY(const struct logged_wake) wakes =
		wake_log_find(history_wakes(walk->history), key, turn.time.end_ns, &index);
	struct logged_wake next = next_wake(wait, index < arrlenu(wakes) ? &wakes[index] : NULL, turn.time.end_ns);
	uint64_t start_ns = turn.time.start_ns;
	for (;; index--) {
		const struct logged_wake *previous =
			index && wakes[index - 1].time_ns > start_ns && walk->steps_left ? &wakes[index - 1] : NULL;
		walk->steps_left -= previous != NULL;
		if (previous && (previous->waker.thread == next.waker.thread || !can_follow(previous->waker)))
			continue;
		turn.thread = next.waker.thread;
		turn.wake_stack = next.waker_stack;
		turn.time.start_ns = previous ? previous->time_ns : start_ns;
		if (can_follow(next.waker) && turn.thread != waiter)
			walk_turn(walk, turn);
		else
			walker_add_piece(walk, turn.waiter, turn.time, turn.scale);
		if (!previous)
			return;
		next = *previous;
		turn.time.end_ns = previous->time_ns;
	}
}

/* The part of a wait that goes to its call. Without a link, a recorded waker shows more than the call does. */
static struct window time_of_call(const struct path_walker *walk, const struct turn *turn)
{
	const struct awaited_call *call = turn->wait->call;
	if (!call || walk->extent != PATH_WHOLE || (!call->reply.server && can_follow(turn->wait->waker)))
		return (struct window){ 0 };
	bool has_earlier_reply = call->reply.arrival_ns && !reply_ended_wait(call->reply, turn->wait->blocked);
	return window_intersection(
		turn->time, (struct window){ call->start_ns, has_earlier_reply ? call->reply.arrival_ns : UINT64_MAX });
}

static void follow_wait(struct path_walker *walk, struct turn turn, thread_id waiter)
{
	if (walk->extent == PATH_WAITER || (walk->extent == PATH_HOLDER && turn.depth)) {
		walker_add_piece(walk, turn.waiter, turn.time, turn.scale);
		return;
	}
	if (!walker_can_go_deeper(walk, &turn))
		return;
	struct window whole = turn.time, in_call = time_of_call(walk, &turn);
	if (!window_duration_ns(in_call)) {
		follow_wakers(walk, turn, waiter);
		return;
	}
	turn.time.start_ns = in_call.end_ns;
	if (window_duration_ns(turn.time))
		follow_wakers(walk, turn, waiter);
	turn.time = in_call;
	walk->walk_call(walk, turn, turn.wait->call, turn.wait->waker);
	walker_add_piece(walk, turn.waiter, (struct window){ whole.start_ns, in_call.start_ns }, turn.scale);
}

void walk_wait(struct path_walker *walk, const struct thread_interval *interval, struct window time, uint64_t weight)
{
	double scale =
		weight == window_duration_ns(time) ? 1 : (double)weight / (double)MAX(window_duration_ns(time), 1);
	if (time.start_ns >= interval->wait->blocked.end_ns) {
		walker_begin(walk, runnable_hop(walk, interval, 0, time));
		walker_add_piece(walk, 0, time, scale);
		return;
	}
	walker_begin(walk, blocked_hop(interval, 0));
	follow_wait(walk, (struct turn){ .wait = interval->wait, .scale = scale, .time = time }, interval->thread);
	walker_end(walk);
}
