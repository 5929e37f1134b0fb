/*
 * Without probes in the scheduler, a goroutine's waits are inferred. It counts as not running between two of its events
 * if its thread did something else meanwhile, if it comes back on another thread, or if it should have been sampled.
 */
#include "query/goroutines/router.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "query/goroutines/park_reason.h"

/* A goroutine that has no event for this many sampling intervals was not running. */
#define SILENT_INTERVALS 3

/* The state of one row of the catalog's table of threads. */
struct routed_thread {
	/* For a goroutine: the thread of its last event, and the time up to which its events account for it. */
	thread_id carrier;
	uint64_t seen_ns;
	/* For a goroutine: the async id of the last request that it took up, or 0. */
	uint64_t request_id;
	/* For a thread: the goroutine of its last event, or 0 for one without a row or for none. */
	thread_id goroutine;
	/* For a thread: the last goroutine that was sampled on it, and when. */
	thread_id sampled_goroutine;
	uint64_t sample_ns;
};

/* The goroutines of a process that have had an event since its spans were last closed. The key is the pid. */
struct process_goroutines {
	uint32_t key;
	ARRAY(thread_id) value;
};

struct known_reason {
	stack_id key;
	struct park_reason value;
};

struct request_worker {
	struct worked_request {
		uint64_t pid;
		uint64_t id;
	} key;
	thread_id value;
};

struct goroutine_router {
	struct router_settings settings;
	const struct catalog *catalog;
	const struct session *session;
	/* Indexed by thread id. */
	struct routed_thread *threads;
	MAP(struct process_goroutines) seen;
	MAP(struct known_reason) reasons;
	/* The goroutine of each open request, in the processes whose waits are inferred. */
	MAP(struct request_worker) workers;
	/* The longest time that a running goroutine can go without an event. */
	uint64_t silence_limit_ns;
};

struct goroutine_router *goroutine_router_create(const struct router_settings *settings)
{
	struct goroutine_router *router = NEW(struct goroutine_router);
	const struct session *session = recording_session(settings->recording);
	router->settings = *settings;
	router->catalog = recording_catalog(settings->recording);
	router->session = session;
	router->threads = NEW_ARRAY(struct routed_thread, catalog_count(router->catalog, TABLE_THREADS));
	router->silence_limit_ns = session_cpu_source(session)
	                                   ? SILENT_INTERVALS * NS_PER_SECOND / MAX(session->frequency_hz, 1)
	                                   : UINT64_MAX;
	return router;
}

void goroutine_router_free(struct goroutine_router *router)
{
	if (!router)
		return;
	free(router->threads);
	FOR_EACH(process, router->seen)
		arrfree(process->value);
	map_free(router->seen);
	map_free(router->reasons);
	map_free(router->workers);
	free(router);
}

static uint32_t pid_of(const struct goroutine_router *router, thread_id thread)
{
	return catalog_thread(router->catalog, thread)->pid;
}

static bool has_recorded_waits(const struct goroutine_router *router, thread_id thread)
{
	return goroutines_have_waits(router->settings.goroutines, pid_of(router, thread));
}

static bool has_open_span(const struct goroutine_router *router, thread_id thread)
{
	const struct track *track = router->settings.tracks[thread];
	return track && arrlen(track->open);
}

static bool is_at_work(const struct goroutine_router *router, thread_id thread)
{
	const struct track *track = router->settings.tracks[thread];
	return track && (arrlen(track->open) || arrlen(track->resumed));
}

static bool keeps_events(const struct goroutine_router *router, thread_id thread)
{
	return router->settings.keeps_events && router->settings.keeps_events[thread];
}

static void emit(const struct goroutine_router *router, struct event event, thread_id thread, thread_id carrier)
{
	event.thread = thread;
	router->settings.take(router->settings.context, &event, carrier);
}

/* Emits a wait for the time from the goroutine's last event to `end_ns`, if it was not running then. */
static void infer_wait(struct goroutine_router *router, thread_id goroutine, bool has_left_thread, uint64_t end_ns)
{
	struct routed_thread *state = &router->threads[goroutine];
	uint64_t duration_ns = end_ns - MIN(state->seen_ns, end_ns);
	if (!(router->session->features & FEATURE_OFF_CPU) || !is_at_work(router, goroutine) || !duration_ns ||
	    (!has_left_thread && duration_ns <= router->silence_limit_ns))
		return;
	struct event wait = { .time_ns = end_ns,
		              .kind = EVENT_WAIT,
		              .stack = goroutines_not_running_stack(router->settings.goroutines),
		              .weight = duration_ns,
		              .duration_ns = duration_ns };
	emit(router, wait, goroutine, 0);
}

/* Notes that the goroutine was on `carrier` for the `duration_ns` that end at `time_ns`. */
static void note_running(struct goroutine_router *router, thread_id goroutine, thread_id carrier, uint64_t time_ns,
                         uint64_t duration_ns)
{
	struct routed_thread *state = &router->threads[goroutine];
	if (!state->carrier) {
		struct process_goroutines *process = map_find_or_add(router->seen, pid_of(router, goroutine));
		arrput(process->value, goroutine);
	} else if (!has_recorded_waits(router, goroutine)) {
		infer_wait(router, goroutine,
		           state->carrier != carrier || router->threads[carrier].goroutine != goroutine,
		           time_ns - MIN(duration_ns, time_ns));
	}
	state->carrier = carrier;
	state->seen_ns = time_ns;
	router->threads[carrier].goroutine = goroutine;
}

static struct park_reason reason_of(struct goroutine_router *router, stack_id stack)
{
	if (!map_contains(router->reasons, stack))
		map_put(router->reasons, stack, park_reason_of(router->catalog, stack));
	return map_find(router->reasons, stack)->value;
}

/* A runnable goroutine gets a thread when another gives that up, so that one was in its way. */
static void emit_cpu_holder(const struct goroutine_router *router, const struct event *wait, thread_id goroutine)
{
	const struct routed_thread *carrier = &router->threads[wait->thread];
	struct event holder = { .time_ns = wait->time_ns,
		                .kind = EVENT_CPU_HOLDER,
		                .peer = carrier->sampled_goroutine };
	if (holder.peer && holder.peer != goroutine && carrier->sample_ns + wait->runnable_ns > wait->time_ns)
		emit(router, holder, goroutine, 0);
}

/* A thread can lose its CPU while it parks a goroutine. That wait has been counted, and is cut out here. */
static void trim_wait(struct event *wait, uint64_t seen_ns)
{
	uint64_t duration_ns = MIN(wait->duration_ns, wait->time_ns - MIN(seen_ns, wait->time_ns));
	if (wait->weight <= wait->duration_ns || !duration_ns)
		wait->weight = duration_ns;
	wait->duration_ns = duration_ns;
	wait->runnable_ns = MIN(wait->runnable_ns, duration_ns);
}

static void route_goroutine_wait(struct goroutine_router *router, struct event wait, thread_id goroutine)
{
	struct park_reason reason = wait.runnable_ns < wait.duration_ns
	                                    ? reason_of(router, wait.stack)
	                                    : (struct park_reason){ .kind = WAIT_PREEMPTED };
	trim_wait(&wait, router->threads[goroutine].seen_ns);
	wait.kind = EVENT_WAIT;
	wait.wait_kind = reason.kind;
	wait.text = reason.object;
	wait.text_length = reason.object ? (uint32_t)strlen(reason.object) : 0;
	wait.id = reason.is_on_semaphore ? wait.id : 0;
	/* A goroutine that polls the network or runs timers on its way only passes the wake-up on. */
	bool has_waker = reason.kind == WAIT_LOCK || reason.kind == WAIT_OTHER;
	wait.peer = goroutines_row(router->settings.goroutines, pid_of(router, goroutine),
	                           has_waker ? wait.peer_goroutine : 0);
	wait.flags |= wait.peer ? EVENT_FLAG_EXACT_PEER : 0;
	emit_cpu_holder(router, &wait, goroutine);
	note_running(router, goroutine, wait.thread, wait.time_ns, 0);
	emit(router, wait, goroutine, 0);
}

static void route_with_peer(const struct goroutine_router *router, struct event event, enum event_kind kind,
                            thread_id goroutine)
{
	event.kind = kind;
	event.peer = goroutines_row(router->settings.goroutines, pid_of(router, goroutine), event.peer_goroutine);
	emit(router, event, goroutine, 0);
}

static void route_thread_event(struct goroutine_router *router, const struct event *event, thread_id goroutine)
{
	note_running(router, goroutine, event->thread, event->time_ns, event->duration_ns);
	if (event->kind == EVENT_SAMPLE) {
		router->threads[event->thread].sampled_goroutine = goroutine;
		router->threads[event->thread].sample_ns = event->time_ns;
	}
	/* The markers of C code that the goroutine has called make spans on the thread, which would lose the event. */
	if (keeps_events(router, event->thread) || is_at_work(router, event->thread))
		emit(router, *event, event->thread, 0);
	else
		emit(router, *event, goroutine, event->thread);
}

static void route_call_edge(struct goroutine_router *router, struct event edge, thread_id goroutine)
{
	note_running(router, goroutine, edge.thread, edge.time_ns, 0);
	edge.kind = edge.kind == EVENT_ASYNC_BEGIN ? EVENT_SPAN_BEGIN : EVENT_SPAN_END;
	edge.id = 0;
	/* An end that has no begin is that of a call from before the recording. */
	if (edge.kind == EVENT_SPAN_BEGIN || has_open_span(router, goroutine))
		emit(router, edge, goroutine, 0);
}

/*
 * The recorder resumes a request on each thread on which it sees the request's goroutine. For the goroutine, only the
 * first of those counts, and it works for the request until that ends or it takes up another.
 */
static void route_switch(struct goroutine_router *router, const struct event *event, thread_id goroutine)
{
	struct routed_thread *state = &router->threads[goroutine];
	bool is_request = event->kind == EVENT_ASYNC_RESUME && event->flags & EVENT_FLAG_REQUEST;
	if (is_request && state->request_id == event->id)
		return;
	note_running(router, goroutine, event->thread, event->time_ns, 0);
	if (is_request) {
		struct event suspend = { .time_ns = event->time_ns,
			                 .kind = EVENT_ASYNC_SUSPEND,
			                 .id = state->request_id };
		struct worked_request key = { pid_of(router, goroutine), event->id };
		if (state->request_id)
			emit(router, suspend, goroutine, 0);
		if (!has_recorded_waits(router, goroutine))
			map_put(router->workers, key, goroutine);
		state->request_id = event->id;
	}
	emit(router, *event, goroutine, event->thread);
}

static void end_request(struct goroutine_router *router, const struct event *end)
{
	struct worked_request key = { pid_of(router, end->thread), end->id };
	thread_id goroutine = map_get(router->workers, key);
	if (!goroutine)
		return;
	map_remove(router->workers, key);
	if (router->threads[goroutine].request_id == end->id)
		note_running(router, goroutine, end->thread, end->time_ns, 0);
}

/* A gap may hide an end of any goroutine of the process, and the process's end is theirs too. */
static void close_goroutines(struct goroutine_router *router, const struct event *event)
{
	struct process_goroutines *process = map_find(router->seen, pid_of(router, event->thread));
	if (!process)
		return;
	FOR_EACH(goroutine, process->value) {
		if (is_at_work(router, *goroutine)) {
			infer_wait(router, *goroutine, false, event->time_ns);
			emit(router, (struct event){ .time_ns = event->time_ns, .kind = event->kind }, *goroutine, 0);
		}
		router->threads[*goroutine].request_id = 0;
		router->threads[*goroutine].carrier = 0;
	}
	ARRAY_CLEAR(process->value);
}

/* For an event that names no goroutine with a row. */
static void pass_on(struct goroutine_router *router, const struct event *event)
{
	bool is_scheduling = event->flags & EVENT_FLAG_NO_GOROUTINE;
	if (event->goroutine || is_scheduling)
		router->threads[event->thread].goroutine = 0;
	if (event->kind == EVENT_ASYNC_END)
		end_request(router, event);
	if (event->kind == EVENT_SPAN_GAP ||
	    (event->kind == EVENT_THREAD_EXIT && event->flags & EVENT_FLAG_PROCESS_END))
		close_goroutines(router, event);
	if (event->kind == EVENT_WAIT && is_scheduling && has_recorded_waits(router, event->thread) &&
	    !keeps_events(router, event->thread))
		router->settings.take_idle(router->settings.context, event);
	else
		emit(router, *event, event->thread, 0);
}

void goroutine_router_add(struct goroutine_router *router, const struct event *event)
{
	uint32_t pid = pid_of(router, event->thread);
	thread_id goroutine = goroutines_row(router->settings.goroutines, pid, event->goroutine);
	switch (goroutine ? event->kind : 0) {
	case EVENT_SAMPLE:
	case EVENT_WAIT:
	case EVENT_ALLOCATE:
		route_thread_event(router, event, goroutine);
		break;
	case EVENT_ASYNC_BEGIN:
	case EVENT_ASYNC_END:
		route_call_edge(router, *event, goroutine);
		break;
	case EVENT_ASYNC_RESUME:
	case EVENT_ASYNC_SUSPEND:
		route_switch(router, event, goroutine);
		break;
	case EVENT_GOROUTINE_WAIT:
		route_goroutine_wait(router, *event, goroutine);
		break;
	case EVENT_GOROUTINE_WAKE:
		route_with_peer(router, *event, EVENT_WAKE, goroutine);
		break;
	case EVENT_GOROUTINE_START:
		route_with_peer(router, *event, EVENT_THREAD_START, goroutine);
		break;
	case EVENT_WAKE:
		emit(router, *event, event->thread, 0);
		break;
	default:
		pass_on(router, event);
	}
}

void goroutine_router_finish(struct goroutine_router *router)
{
	FOR_EACH(process, router->seen)
		FOR_EACH(goroutine, process->value)
			infer_wait(router, *goroutine, false, router->session->end_ns);
}
