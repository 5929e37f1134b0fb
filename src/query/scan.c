#include "query/scan.h"

#include "query/goroutines/router.h"
#include "query/open_waits.h"
#include "query/span_filter.h"
#include "query/wait.h"
#include "query/window.h"

struct event_scan {
	struct span_filter filter;
	const struct scan_plan *plan;
	const struct visitor *visitor;
	const struct session *session;
	uint64_t allocations_seen;
	size_t edges_crossed;
	/* NULL unless the plan has goroutines. */
	struct goroutine_router *router;
};

static uint64_t scale(uint64_t value, double factor)
{
	return round_weight((double)value * factor);
}

/*
 * Delivers a slice of time. Its interval is first moved, if necessary, so that the thread's timeline never goes
 * backwards.
 */
static void send_time(struct event_scan *scan, struct track_visibility *visibility, struct profile_slice *slice,
                      struct window interval)
{
	slice->start_ns = MAX(interval.start_ns, visibility->reported_until_ns);
	visibility->reported_until_ns = MAX(interval.end_ns, visibility->reported_until_ns);
	slice->duration_ns = visibility->reported_until_ns - slice->start_ns;
	if (slice_is_exact(slice))
		visibility->exact_ns += slice->weight;
	if (scan->filter.follower)
		path_follower_add(scan->filter.follower, slice, interval);
	else
		deliver_time(&scan->filter.delivery, slice, NULL);
}

static struct profile_slice slice_of(struct track *thread, const struct event *event)
{
	struct profile_slice slice = slice_for_thread(thread);
	slice.stack = event->stack;
	slice.start_ns = event->time_ns;
	slice.weight = event->weight;
	slice.event = event;
	return slice;
}

static void take_sample(struct event_scan *scan, struct track *thread, const struct event *event)
{
	if (!span_filter_advance(&scan->filter, thread, event->time_ns, BEFORE_BOUNDARY))
		return;
	const struct profile *profile = &scan->plan->profile;
	struct profile_slice slice = slice_of(thread, event);
	if (scan->visitor->sample)
		scan->visitor->sample(scan->visitor->context, &slice);
	if (profile->kind == PROFILE_EVENT && profile->source == event->source)
		deliver_slice(&scan->filter.delivery, &slice);

	if (scan->session->sources[event->source].measures_cpu_time) {
		slice.weight = event->duration_ns;
		struct window interval = { event->time_ns - MIN(event->duration_ns, event->time_ns), event->time_ns };
		send_time(scan, visibility_of(thread), &slice, interval);
	}
}

static void count_inferred_wait(struct event_scan *scan, const struct track *goroutine, uint64_t weight_ns)
{
	if (goroutines_have_waits(scan->plan->goroutines, goroutine->pid))
		scan->filter.totals.unended_wait_ns += weight_ns;
	else
		scan->filter.totals.inferred_wait_ns += weight_ns;
}

/* Delivers the blocked or the runnable part of a wait, as one slice for each window that the part overlaps. */
static void take_wait_part(struct event_scan *scan, struct track *thread, const struct event *event,
                           enum activity activity, struct window part)
{
	struct track_visibility *visibility = visibility_of(thread);
	while (part.start_ns < part.end_ns) {
		bool shown = span_filter_advance(&scan->filter, thread, part.start_ns, AFTER_BOUNDARY);
		if (visibility->window == scan->plan->window_count)
			return;
		const struct window *window = &scan->plan->windows[visibility->window];
		struct window piece = { MAX(part.start_ns, visibility->shown_since_ns),
			                MIN(part.end_ns, window->end_ns) };
		part.start_ns = visibility->in_window ? window->end_ns : window->start_ns;
		if (!shown || piece.start_ns >= piece.end_ns)
			continue;

		struct profile_slice slice = slice_of(thread, event);
		slice.activity = activity;
		/* The time before the thread resumed its current request does not belong to that request. */
		uint64_t resume_ns = work_of(thread)->request_resume_ns;
		if (piece.start_ns < resume_ns) {
			slice.async = NULL;
			part.start_ns = piece.end_ns = MIN(piece.end_ns, resume_ns);
		}
		slice.weight = piece.end_ns - piece.start_ns;
		if (!wait_is_exact(event))
			slice.weight = scale(slice.weight, (double)event->weight / (double)event->duration_ns);
		if (scan->router && event->stack == goroutines_not_running_stack(scan->plan->goroutines))
			count_inferred_wait(scan, thread, slice.weight);
		send_time(scan, visibility, &slice, piece);
	}
}

/* A wait is read at its end. If the thread's work for a request has ended by then, the request cannot get its part. */
static void count_late_wait(struct event_scan *scan, struct track *thread, struct window wait)
{
	const struct scan_plan *plan = scan->plan;
	if (visibility_of(thread)->excluded || !plan->window_count)
		return;
	struct window selected = { plan->windows[0].start_ns, plan->windows[plan->window_count - 1].end_ns };
	struct window late = window_intersection(wait, work_of(thread)->last_request_work);
	scan->filter.totals.late_wait_ns += window_duration_ns(window_intersection(late, selected));
}

static void take_wait(struct event_scan *scan, struct track *thread, const struct event *event)
{
	struct window blocked = blocked_part(event);
	count_late_wait(scan, thread, (struct window){ blocked.start_ns, event->time_ns });
	take_wait_part(scan, thread, event, blocked_activity(event), blocked);
	take_wait_part(scan, thread, event, ACTIVITY_RUNQUEUE, (struct window){ blocked.end_ns, event->time_ns });
}

static void take_allocation(struct event_scan *scan, struct track *thread, const struct event *event)
{
	const struct scan_plan *plan = scan->plan;
	uint64_t ordinal = scan->allocations_seen++;
	bool wanted = plan->profile.kind == PROFILE_ALLOC || (plan->live && live_set_contains(plan->live, ordinal));
	if (wanted && span_filter_advance(&scan->filter, thread, event->time_ns, BEFORE_BOUNDARY)) {
		struct profile_slice slice = slice_of(thread, event);
		slice.stack = plan->allocation_stacks[event->stack];
		deliver_slice(&scan->filter.delivery, &slice);
	}
}

static void take_instant(struct event_scan *scan, struct track *thread, const struct event *event)
{
	const struct visitor *visitor = scan->visitor;
	void (*visit)(void *, const struct instant *) = event->kind == EVENT_MARK ? visitor->mark : visitor->counter;
	struct instant instant = { event->thread, event->site, event->time_ns, event->value };
	if (visit && span_filter_advance(&scan->filter, thread, event->time_ns, AFTER_BOUNDARY))
		visit(visitor->context, &instant);
}

/* The ending of the spans that are open on a track when its period ends. A missing chunk may hold their real ends. */
static enum span_ending ending_in(const struct recorded_period *period, const struct track *track)
{
	return arrlen(track->open) && track->open[0]->span.origin_ns < period->intact_since_ns ? ENDING_GAP
	                                                                                       : ENDING_RECORDING;
}

/* Closes the spans of the period's threads, so that they do not last through the files that come after it. */
static void end_period(struct span_filter *filter, const struct recorded_period *period)
{
	struct period_process {
		uint32_t key;
	};
	MAP(struct period_process) processes = NULL;
	span_filter_set_time(filter, period->end_ns);
	FOR_EACH(member, period->threads) {
		struct track *thread = filter->threads[member->thread];
		if (!thread)
			continue;
		map_put_entry(processes, (struct period_process){ thread->pid });
		pairing_close_track(filter->pairing, thread, ending_in(period, thread), period->end_ns);
	}
	for (thread_id id = 1; filter->plan->goroutines && id < filter->thread_count; id++) {
		struct track *track = filter->threads[id];
		if (track && thread_is_goroutine(catalog_thread(filter->catalog, id)) &&
		    map_contains(processes, track->pid))
			pairing_close_track(filter->pairing, track, ending_in(period, track), period->end_ns);
	}
	for (size_t i = pairing_async_count(filter->pairing); i > 0; i--) {
		struct track *async_track = pairing_async_at(filter->pairing, i - 1);
		if (map_contains(processes, async_track->pid))
			pairing_close_track(filter->pairing, async_track, ending_in(period, async_track),
			                    period->end_ns);
	}
	map_free(processes);
}

static void cross_edge(struct span_filter *filter, const struct implied_edge *edge)
{
	switch (edge->kind) {
	case IMPLIED_BEGIN:
		filter->is_supplying_begin = true;
		span_filter_add(filter, span_filter_thread(filter, edge->thread),
		                &(struct event){ .time_ns = edge->time_ns,
		                                 .kind = EVENT_SPAN_BEGIN,
		                                 .thread = edge->thread,
		                                 .site = edge->site });
		filter->is_supplying_begin = false;
		break;
	case IMPLIED_ABANDONMENT:
		pairing_abandon_early(filter->pairing, span_filter_thread(filter, edge->thread), edge->time_ns);
		break;
	case IMPLIED_PERIOD_END:
		end_period(filter, &filter->plan->edges->periods[edge->number]);
		break;
	}
}

/* Opens and closes spans at the implied edges that come before an event of this time. */
static void cross_edges(struct event_scan *scan, uint64_t time_ns)
{
	ARRAY(const struct implied_edge) edges = scan->plan->edges->edges;
	for (; scan->edges_crossed < arrlenu(edges); scan->edges_crossed++) {
		const struct implied_edge *edge = &edges[scan->edges_crossed];
		if (edge->time_ns > time_ns || (edge->time_ns == time_ns && edge->kind != IMPLIED_BEGIN))
			return;
		cross_edge(&scan->filter, edge);
	}
}

static void add_to_history(struct event_scan *scan, const struct track *thread, const struct event *event,
                           thread_id carrier)
{
	struct path_follower *follower = scan->filter.follower;
	struct history *history = path_follower_history(follower);
	if (history_has_grown(history))
		path_follower_forget(follower, span_filter_reported_until_ns(&scan->filter));
	bool is_cpu_sample = event->kind == EVENT_SAMPLE && scan->session->sources[event->source].measures_cpu_time;
	if (carrier)
		history_add_to_carrier(history, thread, event, is_cpu_sample, carrier);
	history_add(history, thread, event, is_cpu_sample);
}

/* The wait is in no profile, but shows on a critical path that its thread was free. */
static void take_idle_wait(void *context, const struct event *recorded)
{
	struct event_scan *scan = context;
	struct event wait = *recorded;
	wait.time_ns -= scan->session->start_ns;
	if (scan->filter.follower)
		add_to_history(scan, span_filter_thread(&scan->filter, wait.thread), &wait, 0);
}

/* `carrier` is as in struct router_settings. */
static void take_routed_event(void *context, const struct event *recorded, thread_id carrier)
{
	struct event_scan *scan = context;
	struct event shifted = *recorded;
	shifted.time_ns -= scan->session->start_ns;
	const struct event *event = &shifted;
	if (scan->visitor->event)
		scan->visitor->event(scan->visitor->context, event);
	cross_edges(scan, event->time_ns);
	span_filter_set_time(&scan->filter, event->time_ns);
	struct track *thread = span_filter_thread(&scan->filter, event->thread);
	if (scan->filter.follower)
		add_to_history(scan, thread, event, carrier);
	scan->filter.work.carrier = carrier;
	switch (event->kind) {
	case EVENT_SAMPLE:
		take_sample(scan, thread, event);
		break;
	case EVENT_WAIT:
		take_wait(scan, thread, event);
		break;
	case EVENT_ALLOCATE:
		take_allocation(scan, thread, event);
		break;
	case EVENT_MARK:
	case EVENT_COUNTER:
		take_instant(scan, thread, event);
		break;
	default:
		span_filter_add(&scan->filter, thread, event);
	}
}

static void take_event(struct event_scan *scan, const struct event *event)
{
	if (scan->router)
		goroutine_router_add(scan->router, event);
	else
		take_routed_event(scan, event, 0);
}

/* Events stay with the threads that the user has named, and with all threads if neither spans nor waits are wanted. */
static struct goroutine_router *create_router(struct event_scan *scan)
{
	const struct scan_plan *plan = scan->plan;
	const struct visitor *visitor = scan->visitor;
	bool needs_goroutines = visitor->span_begin || visitor->span_end || visitor->async_begin ||
	                        visitor->async_end || visitor->path || profile_covers(&plan->profile, ACTIVITY_LOCK);
	if (visitor->owner != OWNER_AS_NEEDED)
		needs_goroutines = visitor->owner == OWNER_GOROUTINE;
	bool keeps_events = !plan->spans && (plan->selects_threads || !needs_goroutines);
	return goroutine_router_create(&(struct router_settings){ .goroutines = plan->goroutines,
	                                                          .recording = plan->recording,
	                                                          .tracks = scan->filter.threads,
	                                                          .keeps_events = keeps_events ? plan->threads : NULL,
	                                                          .take = take_routed_event,
	                                                          .take_idle = take_idle_wait,
	                                                          .context = scan });
}

struct scan_totals scan_run(const struct scan_plan *plan, const struct visitor *visitor)
{
	struct event_scan scan = { .plan = plan, .visitor = visitor, .session = recording_session(plan->recording) };
	span_filter_init(&scan.filter, plan, visitor);
	AUTO(goroutine_router_free) struct goroutine_router *router = plan->goroutines ? create_router(&scan) : NULL;
	scan.router = router;
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(plan->recording);
	AUTO(open_waits_free) struct open_waits *open_waits = open_waits_create(plan->recording);
	struct event wait;
	for (const struct event *event; (event = event_stream_next(stream));) {
		while (open_waits && open_waits_take(open_waits, event->time_ns, &wait))
			take_event(&scan, &wait);
		if (open_waits)
			open_waits_observe(open_waits, event);
		if (event->kind != EVENT_OPEN_WAIT)
			take_event(&scan, event);
	}
	while (open_waits && open_waits_take(open_waits, UINT64_MAX, &wait))
		take_event(&scan, &wait);
	if (router)
		goroutine_router_finish(router);
	cross_edges(&scan, UINT64_MAX);
	span_filter_finish(&scan.filter, scan.session->end_ns - scan.session->start_ns);
	return scan.filter.totals;
}
