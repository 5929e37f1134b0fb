#include "query/pass.h"

#include "query/open_waits.h"
#include "query/view.h"
#include "query/wait.h"

struct pass {
	struct viewer viewer;
	const struct plan *plan;
	const struct visitor *visitor;
	const struct session *session;
	uint64_t allocations_seen;
};

static uint64_t scale(uint64_t value, double factor)
{
	return round_weight((double)value * factor);
}

static void send_slice(const struct pass *pass, const struct slice *slice)
{
	if (pass->visitor->slice && slice->weight)
		pass->visitor->slice(pass->visitor->context, slice);
}

/* Gives the slice its place on the thread's timeline, which never goes back. */
static void send_time(struct pass *pass, struct view *view, struct slice *slice, struct window place, bool exact)
{
	slice->start_ns = MAX(place.start_ns, view->told_ns);
	view->told_ns = MAX(place.end_ns, view->told_ns);
	slice->duration_ns = view->told_ns - slice->start_ns;
	if (exact) {
		view->exact_ns += slice->weight;
		pass->viewer.totals.exact_ns += slice->weight;
	} else {
		pass->viewer.totals.sampled_ns += slice->weight;
	}

	if (pass->visitor->time)
		pass->visitor->time(pass->visitor->context, slice);
	if (!profile_covers(&pass->plan->profile, slice->activity))
		return;
	if (!exact && pass->plan->fit != 1)
		slice->weight = scale(slice->weight, pass->plan->fit);
	send_slice(pass, slice);
}

static struct slice slice_of(struct track *thread, const struct event *event)
{
	struct slice slice = view_slice(thread);
	slice.stack = event->stack;
	slice.start_ns = event->time_ns;
	slice.weight = event->weight;
	slice.event = event;
	return slice;
}

static void take_sample(struct pass *pass, struct track *thread, const struct event *event)
{
	if (!viewer_advance(&pass->viewer, thread, event->time_ns, SIDE_BEFORE))
		return;
	const struct profile *profile = &pass->plan->profile;
	struct slice slice = slice_of(thread, event);
	if (pass->visitor->sample)
		pass->visitor->sample(pass->visitor->context, &slice);
	if (profile->kind == PROFILE_EVENT && profile->source == event->source)
		send_slice(pass, &slice);

	if (pass->session->sources[event->source].measures_cpu_time) {
		slice.weight = event->duration_ns;
		struct window place = { event->time_ns - MIN(event->duration_ns, event->time_ns), event->time_ns };
		send_time(pass, view_of(thread), &slice, place, false);
	}
}

/* One slice for each window that the part of the wait reaches into. */
static void take_wait_part(struct pass *pass, struct track *thread, const struct event *event, enum activity activity,
                           struct window part)
{
	struct view *view = view_of(thread);
	while (part.start_ns < part.end_ns) {
		bool shown = viewer_advance(&pass->viewer, thread, part.start_ns, SIDE_AFTER);
		if (view->window == pass->plan->window_count)
			return;
		const struct window *window = &pass->plan->windows[view->window];
		struct window piece = { MAX(part.start_ns, view->shown_since_ns), MIN(part.end_ns, window->end_ns) };
		part.start_ns = view->in_window ? window->end_ns : window->start_ns;
		if (!shown || piece.start_ns >= piece.end_ns)
			continue;

		bool exact = wait_is_exact(event);
		struct slice slice = slice_of(thread, event);
		slice.activity = activity;
		slice.weight = piece.end_ns - piece.start_ns;
		if (!exact)
			slice.weight = scale(slice.weight, (double)event->weight / (double)event->duration_ns);
		send_time(pass, view, &slice, piece, exact);
	}
}

static void take_wait(struct pass *pass, struct track *thread, const struct event *event)
{
	struct window blocked = blocked_part(event);
	take_wait_part(pass, thread, event, blocked_activity(event), blocked);
	take_wait_part(pass, thread, event, ACTIVITY_RUNQUEUE, (struct window){ blocked.end_ns, event->time_ns });
}

static void take_allocation(struct pass *pass, struct track *thread, const struct event *event)
{
	const struct plan *plan = pass->plan;
	uint64_t ordinal = pass->allocations_seen++;
	bool wanted = plan->profile.kind == PROFILE_ALLOC ||
	              (plan->live && live_set_has(plan->live, thread->pid, event->id, ordinal));
	if (wanted && viewer_advance(&pass->viewer, thread, event->time_ns, SIDE_BEFORE)) {
		struct slice slice = slice_of(thread, event);
		send_slice(pass, &slice);
	}
}

static void take_instant(struct pass *pass, struct track *thread, const struct event *event)
{
	const struct visitor *visitor = pass->visitor;
	void (*tell)(void *, const struct instant *) = event->kind == EVENT_MARK ? visitor->mark : visitor->counter;
	struct instant instant = { event->thread, event->site, event->time_ns, event->value };
	if (tell && viewer_advance(&pass->viewer, thread, event->time_ns, SIDE_AFTER))
		tell(visitor->context, &instant);
}

static void take_event(struct pass *pass, const struct event *recorded)
{
	struct event shifted = *recorded;
	shifted.time_ns -= pass->session->start_ns;
	const struct event *event = &shifted;
	if (pass->visitor->event)
		pass->visitor->event(pass->visitor->context, event);
	viewer_set_time(&pass->viewer, event->time_ns);
	struct track *thread = pairing_thread(pass->viewer.pairing, event->thread);
	switch (event->kind) {
	case EVENT_SAMPLE:
		take_sample(pass, thread, event);
		break;
	case EVENT_WAIT:
		take_wait(pass, thread, event);
		break;
	case EVENT_ALLOCATE:
		take_allocation(pass, thread, event);
		break;
	case EVENT_MARK:
	case EVENT_COUNTER:
		take_instant(pass, thread, event);
		break;
	default:
		pairing_add(pass->viewer.pairing, event);
	}
}

struct pass_totals pass_run(const struct plan *plan, const struct visitor *visitor)
{
	struct pass pass = { .plan = plan, .visitor = visitor, .session = recording_session(plan->recording) };
	viewer_init(&pass.viewer, plan, visitor);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(plan->recording);
	AUTO(open_waits_free) struct open_waits *open_waits = open_waits_create(plan->recording);
	struct event wait;
	for (const struct event *event; (event = event_stream_next(stream));) {
		while (open_waits && open_waits_take(open_waits, event->time_ns, &wait))
			take_event(&pass, &wait);
		if (open_waits)
			open_waits_observe(open_waits, event);
		if (event->kind != EVENT_OPEN_WAIT)
			take_event(&pass, event);
	}
	while (open_waits && open_waits_take(open_waits, UINT64_MAX, &wait))
		take_event(&pass, &wait);
	viewer_finish(&pass.viewer, pass.session->end_ns - pass.session->start_ns);
	return pass.viewer.totals;
}
