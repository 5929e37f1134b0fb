#include "query/view.h"

#include "base/array.h"

static uint32_t depth_of(const struct track *track)
{
	return (uint32_t)arrlenu(track->open);
}

static struct span *innermost_shown(struct track *track)
{
	return track && view_of(track)->shown_from < depth_of(track) ? &arrlast(track->open)->span : NULL;
}

struct slice view_slice(struct track *thread)
{
	return (struct slice){ .thread = thread->thread,
		               .span = innermost_shown(thread),
		               .async = innermost_shown(track_current_task(thread)) };
}

static bool fills_wall_time(const struct viewer *viewer)
{
	return viewer->plan->span && viewer->plan->profile.kind == PROFILE_WALL && viewer->visitor->slice;
}

static void report_idle(struct viewer *viewer, struct track *task, uint64_t time_ns)
{
	struct view *view = view_of(task);
	struct span *span = innermost_shown(task);
	uint64_t start_ns = view->idle_since_ns;
	view->idle_since_ns = MAX(start_ns, time_ns);
	if (!span || view->active_workers || time_ns <= start_ns)
		return;

	const struct visitor *visitor = viewer->visitor;
	if (visitor->async_idle)
		visitor->async_idle(visitor->context, span, start_ns, time_ns);
	if (fills_wall_time(viewer) && !viewer->plan->some_threads_only) {
		struct slice slice = { .thread = span->thread,
			               .stack = viewer->plan->idle_stack,
			               .start_ns = start_ns,
			               .duration_ns = time_ns - start_ns,
			               .weight = time_ns - start_ns,
			               .activity = ACTIVITY_OTHER,
			               .async = span };
		visitor->slice(visitor->context, &slice);
	}
}

static void show_span(struct viewer *viewer, struct track *track, uint32_t index, uint64_t time_ns)
{
	struct view *view = view_of(track);
	struct open_span *open = track->open[index];
	struct span *span = &open->span;
	if (time_ns != (open->was_shown ? span->end_ns : span->origin_ns))
		span->flags |= SPAN_CLIPPED;
	if (open->was_shown)
		span->flags |= SPAN_CONTINUED;
	open->was_shown = true;
	span->depth = index - view->shown_from;
	span->parent = span->depth ? &track->open[index - 1]->span : NULL;
	span->async = innermost_shown(track_current_task(track));
	span->start_ns = span->end_ns = view->told_ns = time_ns;
	span->children_ns = 0;
	viewer->totals.spans_shown++;

	void (*begin)(void *, struct span *) =
		track->is_async ? viewer->visitor->async_begin : viewer->visitor->span_begin;
	if (begin)
		begin(viewer->visitor->context, span);
}

static void hide_span(struct viewer *viewer, struct track *track, struct span *span, uint64_t time_ns)
{
	span->end_ns = view_of(track)->told_ns = time_ns;
	if (span->parent)
		span->parent->children_ns += span->end_ns - span->start_ns;

	void (*end)(void *, struct span *) = track->is_async ? viewer->visitor->async_end : viewer->visitor->span_end;
	if (end)
		end(viewer->visitor->context, span);
}

/* A thread's stay inside the selected spans is over. */
static void settle_stay(struct viewer *viewer, struct track *thread, uint64_t time_ns)
{
	const struct view *view = view_of(thread);
	uint64_t length_ns = time_ns - view->shown_since_ns;
	viewer->totals.inside_ns += length_ns;
	if (!fills_wall_time(viewer) || viewer->plan->fit > 0 || length_ns <= view->exact_ns)
		return;

	struct slice slice = view_slice(thread);
	slice.stack = viewer->plan->unsampled_stack;
	slice.weight = length_ns - view->exact_ns;
	slice.start_ns = view->told_ns;
	slice.duration_ns = time_ns - view->told_ns;
	viewer->visitor->slice(viewer->visitor->context, &slice);
}

static uint32_t wanted_from(const struct viewer *viewer, const struct view *view)
{
	if (view->excluded || !view->in_window)
		return VIEW_NONE;
	return viewer->plan->span ? MIN(view->selected_from, view->working_from) : 0;
}

/* Shows or hides the open spans, after the window or the selection has changed. */
static void refresh(struct viewer *viewer, struct track *track, uint64_t time_ns)
{
	struct view *view = view_of(track);
	uint32_t wanted = wanted_from(viewer, view);
	if (wanted == view->shown_from)
		return;

	if (track->is_async)
		report_idle(viewer, track, time_ns);
	else if (view->shown_from != VIEW_NONE)
		settle_stay(viewer, track, time_ns);
	for (uint32_t i = depth_of(track); i > view->shown_from; i--) {
		track->open[i - 1]->span.flags |= SPAN_CLIPPED;
		hide_span(viewer, track, &track->open[i - 1]->span, time_ns);
	}
	view->shown_from = wanted;
	view->shown_since_ns = view->told_ns = time_ns;
	view->exact_ns = 0;
	for (uint32_t i = wanted; i < depth_of(track); i++)
		show_span(viewer, track, i, time_ns);
}

static bool is_past(uint64_t border_ns, uint64_t time_ns, enum side side)
{
	return side == SIDE_AFTER ? time_ns >= border_ns : time_ns > border_ns;
}

static size_t first_window_not_over(const struct plan *plan, size_t low, uint64_t time_ns, enum side side)
{
	for (size_t high = plan->window_count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (is_past(plan->windows[middle].end_ns, time_ns, side))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool viewer_advance(struct viewer *viewer, struct track *track, uint64_t time_ns, enum side side)
{
	const struct plan *plan = viewer->plan;
	struct view *view = view_of(track);
	for (;;) {
		if (!view->in_window && !depth_of(track) && view->working_from == VIEW_NONE)
			view->window = first_window_not_over(plan, view->window, time_ns, side);
		if (view->window == plan->window_count)
			break;
		const struct window *window = &plan->windows[view->window];
		uint64_t border_ns = view->in_window ? window->end_ns : window->start_ns;
		/* Nothing comes before time 0. */
		if (border_ns && !is_past(border_ns, time_ns, side))
			break;
		view->window += view->in_window;
		view->in_window = !view->in_window;
		refresh(viewer, track, border_ns);
	}
	return view->shown_from != VIEW_NONE;
}

/* Async tracks keep in step, so that their spans come in time order. */
void viewer_set_time(struct viewer *viewer, uint64_t time_ns)
{
	const struct plan *plan = viewer->plan;
	for (; viewer->borders_passed < 2 * plan->window_count; viewer->borders_passed++) {
		const struct window *window = &plan->windows[viewer->borders_passed / 2];
		uint64_t border_ns = viewer->borders_passed % 2 ? window->end_ns : window->start_ns;
		if (border_ns >= time_ns)
			return;
		for (size_t i = 0; i < pairing_async_count(viewer->pairing); i++)
			viewer_advance(viewer, pairing_async_at(viewer->pairing, i), border_ns, SIDE_AFTER);
	}
}

static void on_created(void *context, struct track *track)
{
	const struct plan *plan = ((const struct viewer *)context)->plan;
	bool by_process = track->is_async && plan->span;
	*view_of(track) = (struct view){
		.excluded = by_process ? plan->pid && plan->pid != track->pid : !plan->threads[track->thread],
		.selected_from = VIEW_NONE,
		.working_from = VIEW_NONE,
		.shown_from = VIEW_NONE,
	};
}

/* After the thread has switched to another async track, or that track has entered or left a selected span. */
static void update_worker(struct viewer *viewer, struct track *thread, bool switched, uint64_t time_ns)
{
	struct view *view = view_of(thread);
	struct track *task = track_current_task(thread);
	bool working = task && view_of(task)->selected_from != VIEW_NONE;
	if (view->working_from != VIEW_NONE && (switched || !working)) {
		viewer_advance(viewer, thread, time_ns, SIDE_BEFORE);
		view->working_from = VIEW_NONE;
		refresh(viewer, thread, time_ns);
	}
	if (working && view->working_from == VIEW_NONE) {
		viewer_advance(viewer, thread, time_ns, SIDE_AFTER);
		view->working_from = depth_of(thread);
		refresh(viewer, thread, time_ns);
	}
}

static void update_workers(struct viewer *viewer, struct track *task, uint64_t time_ns)
{
	FOR_EACH(worker, task->workers)
		update_worker(viewer, *worker, false, time_ns);
}

static void on_switched(void *context, struct track *thread, struct track *from, struct track *to, uint64_t time_ns)
{
	struct viewer *viewer = context;
	if (from && !--view_of(from)->active_workers)
		view_of(from)->idle_since_ns = time_ns;
	if (to) {
		report_idle(viewer, to, time_ns);
		view_of(to)->active_workers++;
	}
	update_worker(viewer, thread, true, time_ns);
}

static bool is_selected(const struct plan *plan, const struct span *span)
{
	if (!plan->span || span->name != plan->span)
		return false;
	uint64_t word = span->serial / 64;
	return !plan->picked || (word < arrlenu(plan->picked) && (plan->picked[word] >> span->serial % 64 & 1));
}

static void on_opening(void *context, struct track *track, uint64_t time_ns)
{
	viewer_advance(context, track, time_ns, SIDE_AFTER);
	if (track->is_async)
		report_idle(context, track, time_ns);
}

static void on_opened(void *context, struct track *track, uint64_t time_ns)
{
	struct viewer *viewer = context;
	struct view *view = view_of(track);
	uint32_t index = depth_of(track) - 1;
	if (view->shown_from != VIEW_NONE)
		show_span(viewer, track, index, time_ns);
	if (view->selected_from == VIEW_NONE && is_selected(viewer->plan, &track->open[index]->span)) {
		view->selected_from = index;
		refresh(viewer, track, time_ns);
		update_workers(viewer, track, time_ns);
	}
}

static void on_closing(void *context, struct track *track, uint64_t time_ns)
{
	struct viewer *viewer = context;
	struct view *view = view_of(track);
	uint32_t index = depth_of(track) - 1;
	struct open_span *open = track->open[index];
	viewer_advance(viewer, track, time_ns, SIDE_BEFORE);
	if (track->is_async)
		report_idle(viewer, track, time_ns);

	if (view->selected_from == index) {
		view->selected_from = VIEW_NONE;
		update_workers(viewer, track, time_ns);
	}
	if (view->working_from != VIEW_NONE)
		view->working_from = MIN(view->working_from, index);
	if (view->shown_from == VIEW_NONE)
		return;

	uint32_t wanted = wanted_from(viewer, view);
	if (wanted == VIEW_NONE && !track->is_async)
		settle_stay(viewer, track, time_ns);
	if (view->shown_from <= index) {
		/* The last frame never ends. */
		if (!(open->span.flags & SPAN_FRAME) || open->ending == ENDING_GAP)
			mishap_add(&viewer->totals.endings[open->ending], open->span.name);
		hide_span(viewer, track, &open->span, time_ns);
	}
	view->shown_from = wanted;
}

void viewer_init(struct viewer *viewer, const struct plan *plan, const struct visitor *visitor)
{
	struct pairing_listener listener = { .context = viewer,
		                             .state_bytes = sizeof(struct view),
		                             .created = on_created,
		                             .opening = on_opening,
		                             .opened = on_opened,
		                             .closing = on_closing,
		                             .switched = on_switched };
	*viewer = (struct viewer){ .plan = plan, .visitor = visitor };
	viewer->pairing = pairing_create(recording_catalog(plan->recording), plan->frame_name, &listener);
}

void viewer_finish(struct viewer *viewer, uint64_t time_ns)
{
	viewer_set_time(viewer, time_ns);
	viewer->totals.drops = pairing_finish(viewer->pairing, time_ns);
}
