/*
 * Perfetto joins slices, not points in time: it binds a flow event to the innermost slice of its track, and drops the
 * event if there is none. A waker may have neither a span nor a sample at that moment, so each end of an arrow gets an
 * instant of its own. Perfetto makes a slice of that, and speedscope ignores it.
 */
#include "export/chrome/wakeups.h"

#include "query/wait.h"

#define WAKEUP_CATEGORY "wakeup"

static bool has_recorded_waker(const struct catalog *catalog, const struct event *event)
{
	return event->kind == EVENT_WAIT && event->peer != event->thread && catalog_thread(catalog, event->peer)->pid &&
	       (event->flags & EVENT_FLAG_EXACT_PEER || event->wait_kind == WAIT_LOCK);
}

/* Events of the same time keep their order in the file, so the flow event must directly follow its instant. */
static void write_end(struct chrome_trace *trace, const struct event *wait, bool is_waker)
{
	thread_id thread = is_waker ? wait->peer : wait->thread, other = is_waker ? wait->thread : wait->peer;
	uint64_t time_ns = is_waker ? blocked_part(wait).end_ns : wait->time_ns;
	AUTO_FREE char *name =
		format_string("%s %s", is_waker ? "wakes" : "woken by", catalog_thread_name(trace->catalog, other));
	chrome_begin_event(trace, "i", name, thread, 0);
	chrome_write_time(trace, WAKEUP_CATEGORY, time_ns);
	json_string(trace->json, "s", "t");
	json_end_object(trace->json);

	chrome_begin_event(trace, is_waker ? "s" : "f", "wake-up", thread, 0);
	chrome_write_time(trace, WAKEUP_CATEGORY, time_ns);
	json_unsigned(trace->json, "id", trace->wakeup_count);
	/* Without this, the arrow would end at the next slice that begins. */
	if (!is_waker)
		json_string(trace->json, "bp", "e");
	json_end_object(trace->json);
}

void wakeups_draw(struct chrome_trace *trace, const struct profile_slice *slice)
{
	const struct event *wait = slice->event;
	if (!wait || wait->thread != slice->thread || !has_recorded_waker(trace->catalog, wait) ||
	    !query_selects_thread(trace->query, wait->peer))
		return;
	/* A wait comes as several slices, and those outside the selection are missing. */
	struct track_progress *progress = chrome_progress(trace, slice->thread);
	uint64_t wakeup_ns = blocked_part(wait).end_ns, end_ns = slice->start_ns + slice->duration_ns;
	if (slice->start_ns <= wakeup_ns && wakeup_ns <= end_ns)
		progress->shown_wakeup_ns = wakeup_ns;
	if (end_ns < wait->time_ns || !wakeup_ns || progress->shown_wakeup_ns != wakeup_ns)
		return;
	progress->shown_wakeup_ns = 0;
	trace->wakeup_count++;
	write_end(trace, wait, true);
	write_end(trace, wait, false);
}
