#include "capture/sources/requests/socket_span.h"

#include <string.h>
#include <sys/param.h>

#include "model/request_spans.h"

/* A request that holds back this many switches or calls is announced. */
#define HELD_LIMIT 256

#define UNUSED_SPAN_LIMIT 1024

static void free_span(struct socket_span *span)
{
	arrfree(span->switches);
	arrfree(span->calls);
	free(span);
}

void span_pool_deinit(struct span_pool *pool)
{
	for (struct socket_span *span = pool->unused, *next; span; span = next) {
		next = span->next_unused;
		free_span(span);
	}
}

static void release(struct span_pool *pool, struct socket_span *span)
{
	if (!span || --span->references)
		return;
	release(pool, span->parent);
	if (pool->unused_count == UNUSED_SPAN_LIMIT) {
		free_span(span);
		return;
	}
	span->next_unused = pool->unused;
	pool->unused = span;
	pool->unused_count++;
}

void socket_span_assign(struct span_pool *pool, struct socket_span **reference, struct socket_span *span)
{
	if (span)
		span->references++;
	release(pool, *reference);
	*reference = span;
}

struct socket_span *socket_span_begin(struct span_pool *pool, const struct thread_identity *thread, uint64_t begin_ns,
                                      bool is_call, struct socket_span *parent)
{
	struct socket_span *span = pool->unused ?: NEW(struct socket_span);
	pool->unused_count -= pool->unused != NULL;
	pool->unused = span->next_unused;
	memset(span, 0, offsetof(struct socket_span, exchange));
	span->references = 1;
	pool->open_count++;
	span->is_call = is_call;
	span->is_silent = begin_ns < pool->start_ns;
	span->id = FIRST_REQUEST_ID + pool->id_count++;
	span->begin_ns = begin_ns;
	span->thread = *thread;
	if (!parent || parent->thread.pid != thread->pid)
		return span;
	if (arrlen(parent->calls) >= HELD_LIMIT && parent->has_ended_call)
		socket_span_announce(pool, parent);
	socket_span_assign(pool, &span->parent, parent);
	if (arrlen(parent->calls) < HELD_LIMIT) {
		span->references++;
		arrput(parent->calls, span);
	}
	return span;
}

static void write_begin(struct span_pool *pool, struct socket_span *span)
{
	const struct exchange *exchange = &span->exchange;
	struct span_start start = { .protocol = exchange->protocol,
		                    .is_call = span->is_call,
		                    .tag = exchange->tag,
		                    .tag_length = exchange->tag_length,
		                    .trace_id = exchange->trace_id,
		                    .request_id = span->request_id,
		                    .server = span->server };
	if (span->has_ended && span->reply_arrival_ns > span->begin_ns)
		start.reply_delay_ns = MIN(span->reply_arrival_ns, span->end_ns) - span->begin_ns;
	event_batch_begin(pool->batch, &span->thread, span->id, span->begin_ns, &start);
	span->is_announced = true;
}

static void write_end(struct span_pool *pool, struct socket_span *span)
{
	if (!span->stays_open)
		event_batch_add(pool->batch, EVENT_ASYNC_END, span->is_abandoned ? EVENT_FLAG_ABANDONED : 0,
		                &span->end_thread, span->id, span->end_ns);
	span->is_silent = true;
}

static void write_switch(struct span_pool *pool, const struct socket_span *request, const struct held_switch *held)
{
	if (held->is_resume)
		event_batch_resume(pool->batch, &held->thread, held->goroutine, request->id, held->time_ns);
	else
		event_batch_add(pool->batch, EVENT_ASYNC_SUSPEND, 0, &held->thread, request->id, held->time_ns);
}

/* Writes a call that has ended, unless it is to have no events. */
static void write_call(struct span_pool *pool, struct socket_span *call)
{
	if (call->is_silent)
		return;
	if (call->end_ns <= call->nested_until_ns)
		call->id = call->parent->id;
	if (!call->is_announced)
		write_begin(pool, call);
	write_end(pool, call);
}

/* When the span ended, or else UINT64_MAX. By the rule of turns, it has probably ended at its latest reply. */
static uint64_t likely_end_ns(const struct socket_span *span)
{
	if (span->has_ended)
		return span->end_ns;
	bool may_have_ended = span->exchange.last_reply_ns && conversation_follows_turns(span->conversation);
	return may_have_ended ? span->exchange.last_reply_ns + span->is_call : UINT64_MAX;
}

static int compare_ends(const void *left, const void *right)
{
	return COMPARE(likely_end_ns(*(struct socket_span *const *)left),
	               likely_end_ns(*(struct socket_span *const *)right));
}

/*
 * Lets go of the request's calls that have probably ended before `limit_ns`. From the last backwards, each nests if it
 * ends before `nest_until_ns` and overlaps none that does.
 */
static void write_calls(struct span_pool *pool, struct socket_span *request, uint64_t limit_ns, uint64_t nest_until_ns)
{
	if (arrlen(request->calls) > 1)
		ARRAY_SORT(request->calls, compare_ends);
	uint64_t since_ns = MAX(request->begin_ns, request->nested_until_ns);
	if (!request->is_announced || request->nested_call)
		nest_until_ns = 0;
	request->has_ended_call = false;
	size_t written_count = 0;
	for (ptrdiff_t i = arrlen(request->calls) - 1; i >= 0; i--) {
		struct socket_span *call = request->calls[i];
		uint64_t end_ns = likely_end_ns(call);
		if (end_ns >= limit_ns)
			continue;
		if (!call->is_silent && call->begin_ns > since_ns && end_ns < nest_until_ns) {
			call->nested_until_ns = end_ns;
			nest_until_ns = call->begin_ns;
			request->nested_until_ns = MAX(request->nested_until_ns, end_ns);
		}
		if (call->has_ended)
			write_call(pool, call);
		release(pool, call);
		written_count++;
	}
	if (written_count)
		arrdeln(request->calls, 0, written_count);
}

/* The calls that ended before this time overlap none that may yet end later, and so deserve to nest instead. */
static uint64_t calls_settled_until_ns(const struct socket_span *request)
{
	uint64_t until_ns = UINT64_MAX;
	FOR_EACH(call, request->calls)
		if (!(*call)->has_ended && arrlen(request->calls) < HELD_LIMIT)
			until_ns = MIN(until_ns, (*call)->begin_ns);
	return until_ns;
}

/* Returns whether the call was among those that its request has not written yet. */
static bool take_from_parent(struct span_pool *pool, struct socket_span *call)
{
	ARRAY(struct socket_span *) calls = call->parent ? call->parent->calls : NULL;
	for (ptrdiff_t i = 0; i < arrlen(calls); i++) {
		if (calls[i] == call) {
			arrdel(calls, i);
			release(pool, call);
			return true;
		}
	}
	return false;
}

static void announce_request(struct span_pool *pool, struct socket_span *request)
{
	if (!request->is_announced && !request->is_silent) {
		write_begin(pool, request);
		FOR_EACH(held, request->switches)
			if (!request->has_ended || held->time_ns < request->end_ns)
				write_switch(pool, request, held);
	}
	ARRAY_CLEAR(request->switches);
}

static void announce_call(struct span_pool *pool, struct socket_span *call)
{
	if (call->is_announced || call->is_silent)
		return;
	struct socket_span *request = call->parent;
	if (take_from_parent(pool, call) && likely_end_ns(request) == UINT64_MAX) {
		announce_request(pool, request);
		write_calls(pool, request, UINT64_MAX, call->begin_ns);
		if (request->is_announced && !request->nested_call &&
		    call->begin_ns > MAX(request->begin_ns, request->nested_until_ns)) {
			call->id = request->id;
			request->nested_call = call;
		}
	}
	write_begin(pool, call);
}

void socket_span_announce(struct span_pool *pool, struct socket_span *span)
{
	if (span->is_call) {
		announce_call(pool, span);
		return;
	}
	announce_request(pool, span);
	write_calls(pool, span, calls_settled_until_ns(span), likely_end_ns(span));
}

void socket_span_switch(struct span_pool *pool, struct socket_span *request, struct held_switch held)
{
	if (request->is_silent)
		return;
	held.time_ns = MAX(held.time_ns, request->begin_ns + 1);
	if (arrlen(request->switches) >= HELD_LIMIT)
		announce_request(pool, request);
	if (request->is_announced) {
		write_switch(pool, request, &held);
		request->last_switch = held;
	} else {
		arrput(request->switches, held);
	}
}

static bool is_held_by_parent(const struct socket_span *call)
{
	FOR_EACH(held, call->parent->calls)
		if (*held == call)
			return true;
	return false;
}

static void end_call(struct span_pool *pool, struct socket_span *call)
{
	struct socket_span *request = call->parent;
	if (request && request->nested_call == call) {
		request->nested_call = NULL;
		request->nested_until_ns = call->end_ns;
	}
	if (request && is_held_by_parent(call))
		request->has_ended_call = true;
	else
		write_call(pool, call);
}

/* An announced call cannot give up its request's id, so it must end first. */
static void settle_nested_call(struct socket_span *request)
{
	if (request->nested_call)
		conversation_settle(request->nested_call->conversation);
}

static void end_request(struct span_pool *pool, struct socket_span *request)
{
	request->end_ns = MAX(request->end_ns, request->nested_until_ns + 1);
	struct socket_span *nested = TAKE(request->nested_call);
	if (nested) {
		nested->is_abandoned = true;
		nested->end_thread = request->end_thread;
		request->nested_until_ns = nested->end_ns = MAX(request->end_ns - 1, nested->begin_ns + 1);
		request->end_ns = nested->end_ns + 1;
		write_end(pool, nested);
	}
	/* A request that ends by the rule of turns may have been resumed since, by mistake. */
	if (request->last_switch.is_resume && request->last_switch.time_ns >= request->end_ns) {
		request->last_switch.is_resume = false;
		request->last_switch.time_ns++;
		write_switch(pool, request, &request->last_switch);
	}
	announce_request(pool, request);
	write_calls(pool, request, UINT64_MAX, request->end_ns);
	FOR_EACH(call, request->calls)
		release(pool, *call);
	ARRAY_CLEAR(request->calls);
	if (!request->is_silent)
		write_end(pool, request);
}

void socket_span_end(struct span_pool *pool, struct socket_span *span, const struct thread_identity *thread,
                     uint64_t time_ns, bool is_measured)
{
	settle_nested_call(span);
	span->has_ended = true;
	pool->open_count--;
	span->is_abandoned = !is_measured;
	span->is_silent |= !is_measured && !span->is_announced;
	/* The end of a call comes after the resumption of its request, which has the time of the same read. */
	span->end_ns = MAX(time_ns + span->is_call, span->begin_ns + 2);
	span->end_thread = thread->pid == span->thread.pid ? *thread : span->thread;
	if (span->is_call)
		end_call(pool, span);
	else
		end_request(pool, span);
	release(pool, span);
}
