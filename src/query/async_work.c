#include "query/async_work.h"

void async_work_deinit(struct async_work *work)
{
	map_free(work->expected);
}

/* The request that is the outermost span of the track, or NULL. */
static struct span *request_of(const struct track *async_track)
{
	struct span *outermost = async_track && arrlen(async_track->open) ? &async_track->open[0]->span : NULL;
	return outermost && outermost->flags & SPAN_REQUEST ? outermost : NULL;
}

/* The thread that takes up an async span at this time, by resuming it or by beginning or ending a part of it, or 0. */
static thread_id taker_at(const struct async_work *work, uint64_t time_ns)
{
	const struct event *event = work->event;
	if (!event || event->time_ns != time_ns || event->kind < EVENT_ASYNC_BEGIN || event->kind > EVENT_ASYNC_SUSPEND)
		return 0;
	/* A goroutine can take a span up only when a thread is free, so the span was queued for that thread. */
	return event->kind == EVENT_ASYNC_END && event->flags & EVENT_FLAG_ABANDONED ? 0 : work->carrier ?: event->thread;
}

static struct async_progress progress_of(const struct async_work *work, thread_id thread)
{
	return history_of(work->history, thread)->progress;
}

/* The suspension that would begin now, if the track had only its outermost `depth` spans. It has no taker. */
static struct suspension suspension_at_depth(struct track *async_track, size_t depth, struct window time)
{
	const struct track_work *state = work_of(async_track);
	struct suspension suspension = { .time = time,
		                         .last_worker = state->last_worker,
		                         .last_work_start_ns = state->last_resume_ns };
	const struct open_span *innermost = async_track->open[depth - 1];
	if (innermost->span.flags & SPAN_CALL) {
		suspension.kind = SUSPENSION_CALL;
		suspension.call = call_of_span(innermost);
	} else if (innermost->span.flags & SPAN_REQUEST) {
		suspension.kind = state->last_worker ? SUSPENSION_REQUEST : SUSPENSION_NEW_REQUEST;
	}
	return suspension;
}

struct suspension async_work_suspension(const struct async_work *work, struct track *async_track, struct window time)
{
	struct suspension suspension = suspension_at_depth(async_track, arrlenu(async_track->open), time);
	suspension.taker = taker_at(work, time.end_ns);
	suspension.taker_progress = progress_of(work, suspension.taker);
	return suspension;
}

/* If the track's request is logged, notes that it has changed and now has `depth` open spans. */
static void log_change(struct async_work *work, struct track *async_track, size_t depth, uint64_t time_ns)
{
	struct track_work *state = work_of(async_track);
	if (!state->logged)
		return;
	thread_id taker = taker_at(work, time_ns);
	if (!depth) {
		request_log_end(TAKE(state->logged), time_ns, taker, progress_of(work, taker));
		return;
	}
	struct request_phase next = { .suspension.time.start_ns = time_ns };
	if (state->active_workers)
		next.worker = state->last_worker;
	else
		next.suspension = suspension_at_depth(async_track, depth, next.suspension.time);
	request_log_change(history_requests(work->history), state->logged, next, taker, progress_of(work, taker));
}

static void link_request(struct async_work *work, struct track *async_track, string_id caller, uint64_t time_ns)
{
	struct span *request = request_of(async_track);
	request->caller = caller;
	if (!work->history || work_of(async_track)->logged)
		return;
	work_of(async_track)->logged = request_log_begin(
		history_requests(work->history), (struct request_key){ async_track->pid, async_track->id },
		(struct span_label){ request->name, request->tag, true }, request->thread);
	log_change(work, async_track, arrlenu(async_track->open), time_ns);
}

static struct request_key key_of(const struct async_work *work, struct call_reply reply)
{
	return (struct request_key){ catalog_thread(work->catalog, reply.server)->pid, reply.request_id };
}

/* On loopback a request arrives during the write of its call, so either of the two may begin first. */
static void begin_call(struct async_work *work, struct track *async_track, struct call_reply reply, uint64_t time_ns)
{
	const struct span *parent = request_of(async_track);
	string_id caller = parent ? parent->name : work_of(work->event_thread)->request_name;
	struct request_key key = key_of(work, reply);
	struct track *served = pairing_find_async(work->pairing, (uint32_t)key.pid, key.id);
	if (request_of(served))
		link_request(work, served, caller, time_ns);
	else
		map_put(work->expected, key, caller);
}

void async_work_opened(struct async_work *work, struct track *async_track, uint64_t time_ns)
{
	const struct open_span *open = arrlast(async_track->open);
	log_change(work, async_track, arrlenu(async_track->open), time_ns);
	if (work->history && open->span.flags & SPAN_CALL && arrlen(async_track->open) == 1)
		history_set_lone_call(work->history, open, true);
	if (open->reply.server)
		begin_call(work, async_track, open->reply, time_ns);
	if (&open->span != request_of(async_track))
		return;
	work_of(work->event_thread)->request_name = open->span.name;
	struct request_key key = { async_track->pid, async_track->id };
	const struct expected_request *expected = arrlen(work->expected) ? map_find(work->expected, key) : NULL;
	if (expected)
		link_request(work, async_track, expected->value, time_ns);
}

void async_work_closing(struct async_work *work, struct track *async_track, uint64_t time_ns)
{
	const struct open_span *open = arrlast(async_track->open);
	log_change(work, async_track, arrlenu(async_track->open) - 1, time_ns);
	if (work->history && open->span.flags & SPAN_CALL && arrlen(async_track->open) == 1)
		history_set_lone_call(work->history, open, false);
	if (open->reply.server)
		map_remove(work->expected, key_of(work, open->reply));
	/* A thread that only writes the reply has worked for the request too. */
	if (work->history && open->span.flags & SPAN_REQUEST && !arrlen(async_track->workers) &&
	    taker_at(work, time_ns))
		history_end_span(work->history, work->event_thread, open);
}

void async_work_resumed(struct async_work *work, struct track *thread, struct track *async_track, uint64_t time_ns)
{
	struct track_work *state = work_of(async_track);
	const struct span *request = request_of(async_track);
	bool is_new = !state->last_worker;
	state->active_workers++;
	state->last_worker = thread->thread;
	state->last_resume_ns = time_ns;
	if (!request)
		return;
	log_change(work, async_track, arrlenu(async_track->open), time_ns);
	work_of(thread)->request_name = request->name;
	work_of(thread)->request_resume_ns = time_ns;
	uint64_t arrival_ns = is_new ? request->origin_ns : arrlast(async_track->open)->reply.arrival_ns;
	if (work->history)
		history_take_up_request(work->history, thread->thread, arrival_ns <= time_ns ? arrival_ns : 0);
}

void async_work_suspended(struct async_work *work, struct track *thread, struct track *async_track, uint64_t time_ns)
{
	struct track_work *state = work_of(thread);
	work_of(async_track)->active_workers--;
	if (state->request_resume_ns)
		state->last_request_work = (struct window){ state->request_resume_ns, time_ns };
	state->request_resume_ns = 0;
	if (!arrlen(async_track->open))
		return;
	log_change(work, async_track, arrlenu(async_track->open), time_ns);
	if (work->history)
		history_end_span(work->history, thread, arrlast(async_track->open));
}
