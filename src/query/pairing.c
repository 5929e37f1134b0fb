/*
 * Frames need not nest with other spans: SPPERF_FRAME() may be called while a span that began in the current frame is
 * still open, and a span that encloses a frame may end before the frame does. To keep a track nested, whatever is open
 * inside the span or frame that ends is interrupted, and is then reopened as a new piece.
 */
#include "query/pairing.h"

#include <string.h>

#include "base/map.h"

/* The most async ids that a thread can have resumed and not suspended. At the limit, the oldest is suspended. */
#define RESUME_LIMIT 64

/* The most entries in `sites_ended_unnamed`. At the limit, the track no longer looks for earlier spans. */
#define UNNAMED_END_SITE_LIMIT 64

struct async_key {
	uint64_t pid;
	uint64_t id;
};

struct async_track_entry {
	struct async_key key;
	struct track *value;
};

struct async_count_entry {
	uint32_t key;
	size_t value;
};

struct pairing {
	struct pairing_listener listener;
	MAP(struct async_track_entry) async_tracks;
	/* How many async tracks each pid has, if it has any. It saves a search of all tracks when a process ends. */
	MAP(struct async_count_entry) async_counts;
	/* The memory of closed spans, kept for reuse. */
	ARRAY(struct open_span *) unused;
	/* The spans that are about to be reopened, innermost first. Empty between events. */
	ARRAY(struct open_span *) interrupted;
	uint64_t serial;
	struct pairing_drops drops;
};

struct pairing *pairing_create(const struct pairing_listener *listener)
{
	struct pairing *pairing = NEW(struct pairing);
	pairing->listener = *listener;
	return pairing;
}

static struct track *create_track(struct pairing *pairing, uint32_t pid, thread_id thread, bool is_async, uint64_t id)
{
	struct track *track = allocate(1, sizeof(*track) + pairing->listener.state_bytes);
	track->is_async = is_async;
	track->pid = pid;
	track->thread = thread;
	track->id = id;
	if (pairing->listener.created)
		pairing->listener.created(pairing->listener.context, track);
	return track;
}

struct track *pairing_create_thread_track(struct pairing *pairing, uint32_t pid, thread_id thread)
{
	return create_track(pairing, pid, thread, false, 0);
}

void track_free(struct track *track)
{
	if (!track)
		return;
	arrfree(track->open);
	arrfree(track->resumed);
	arrfree(track->workers);
	arrfree(track->sites_ended_unnamed);
	free(track);
}

size_t pairing_async_count(const struct pairing *pairing)
{
	return arrlenu(pairing->async_tracks);
}

struct track *pairing_async_at(const struct pairing *pairing, size_t index)
{
	return pairing->async_tracks[index].value;
}

struct track *current_async_track(const struct track *thread)
{
	return arrlen(thread->resumed) ? arrlast(thread->resumed) : NULL;
}

static void push_span(struct pairing *pairing, struct track *track, struct open_span *open, uint64_t time_ns)
{
	uint64_t outer_bits = arrlen(track->open) ? arrlast(track->open)->name_bits : 0;
	uint64_t own_bit = UINT64_C(1) << open->span.name % 64;
	open->name_bits = outer_bits | own_bit;
	open->span.flags &= ~(SPAN_RECURSIVE | SPAN_CONTINUES);
	for (ptrdiff_t i = arrlen(track->open) - 1; i >= 0 && (track->open[i]->name_bits & own_bit); i--) {
		if (track->open[i]->span.name == open->span.name) {
			open->span.flags |= SPAN_RECURSIVE;
			break;
		}
	}
	if (pairing->listener.opening)
		pairing->listener.opening(pairing->listener.context, track, time_ns);
	arrput(track->open, open);
	pairing->listener.opened(pairing->listener.context, track, time_ns);
}

static void close_innermost(struct pairing *pairing, struct track *track, enum span_ending ending, uint64_t time_ns)
{
	struct open_span *open = arrlast(track->open);
	open->ending = open->has_left_function && ending != ENDING_MARKED ? ENDING_JUMPED_OVER : ending;
	if (open->ending != ENDING_JUMPED_OVER)
		track->last_seen_ns = time_ns;
	open->last_seen_ns = track->last_seen_ns;
	if (ending != ENDING_MARKED) {
		open->span.flags |= SPAN_UNFINISHED;
		track->may_be_in_earlier_span = false;
	}
	pairing->listener.closing(pairing->listener.context, track, time_ns);
	track->last_ended = open->span.name;
	free(open->span.tag);
	arrput(pairing->unused, arrpop(track->open));
}

static void interrupt_innermost(struct pairing *pairing, struct track *track, uint64_t time_ns)
{
	arrlast(track->open)->span.flags |= SPAN_CONTINUES;
	pairing->listener.closing(pairing->listener.context, track, time_ns);
	arrput(pairing->interrupted, arrpop(track->open));
}

static void reopen_interrupted(struct pairing *pairing, struct track *track, uint64_t time_ns)
{
	while (arrlen(pairing->interrupted))
		push_span(pairing, track, arrpop(pairing->interrupted), time_ns);
}

static bool is_frame(const struct open_span *open)
{
	return open->span.flags & SPAN_FRAME;
}

/*
 * At the depth limit, closes the inner half of the open spans. This keeps the outermost spans and leaves room for new
 * ones, so a program that leaks begins still has its other spans measured.
 */
static void evict_inner_spans(struct pairing *pairing, struct track *track, uint64_t time_ns)
{
	uint64_t evicted = 0;
	while (arrlen(track->open) > SPAN_DEPTH_LIMIT / 2 || is_frame(arrlast(track->open))) {
		evicted += arrlast(track->open)->evicted + !is_frame(arrlast(track->open));
		close_innermost(pairing, track, ENDING_TOO_DEEP, time_ns);
	}
	arrlast(track->open)->evicted += evicted;
}

static void note_span_event(struct track *track, uint64_t time_ns)
{
	track->last_seen_ns = time_ns;
	track->was_abandoned_early = false;
}

static void begin_span(struct pairing *pairing, struct track *track, const struct event *event, string_id name,
                       uint32_t flags)
{
	note_span_event(track, event->time_ns);
	if (arrlen(track->open) >= SPAN_DEPTH_LIMIT)
		evict_inner_spans(pairing, track, event->time_ns);

	struct open_span *open = arrlen(pairing->unused) ? arrpop(pairing->unused) : NEW(struct open_span);
	*open = (struct open_span){ 0 };
	open->span.name = name;
	open->span.site = event->site;
	open->span.thread = event->thread;
	open->span.tag = event->text && *event->text ? copy_string(event->text) : NULL;
	open->span.serial = ++pairing->serial;
	open->span.id = track->id;
	open->span.origin_ns = event->time_ns;
	open->span.flags = flags;
	push_span(pairing, track, open, event->time_ns);
}

#define ENDS_NOTHING (-1)
#define ENDS_EVICTED (-2)

/*
 * Returns the index of the open span that an end belongs to, ENDS_EVICTED if that span was closed at the depth limit,
 * or ENDS_NOTHING. An end without a site belongs to the innermost span that is not a frame.
 */
static ptrdiff_t find_ended(struct track *track, site_id site)
{
	for (ptrdiff_t i = arrlen(track->open) - 1; i >= 0; i--) {
		struct open_span *open = track->open[i];
		if (open->evicted && (i == arrlen(track->open) - 1 || !site)) {
			open->evicted--;
			return ENDS_EVICTED;
		}
		if (!is_frame(open) && (!site || open->span.site == site))
			return i;
	}
	return ENDS_NOTHING;
}

static bool is_in_span_other_than_frame(const struct track *track)
{
	return arrlen(track->open) > 1 || (arrlen(track->open) && !is_frame(track->open[0]));
}

static bool was_ended_unnamed(const struct track *track, site_id site)
{
	FOR_EACH(known, track->sites_ended_unnamed)
		if (*known == site)
			return true;
	return false;
}

static void note_unnamed_end(struct track *track, site_id site)
{
	if (!track->may_be_in_earlier_span || was_ended_unnamed(track, site))
		return;
	arrput(track->sites_ended_unnamed, site);
	track->may_be_in_earlier_span = arrlen(track->sites_ended_unnamed) < UNNAMED_END_SITE_LIMIT;
}

static void take_stray_end(struct pairing *pairing, struct track *track, const struct event *event, string_id name)
{
	if (!event->site || event->flags & EVENT_FLAG_ABANDONED || is_in_span_other_than_frame(track) ||
	    was_ended_unnamed(track, event->site))
		track->may_be_in_earlier_span = false;
	if (track->may_be_in_earlier_span && pairing->listener.ended_earlier_span)
		pairing->listener.ended_earlier_span(pairing->listener.context, track, event, name);
	/* Before any span has ended, a stray end only means that the recording started inside a span. */
	if (track->last_ended)
		anomaly_add(&pairing->drops.stray_ends, event->site && !track->is_async ? name : track->last_ended);
}

static void end_span(struct pairing *pairing, struct track *track, const struct event *event, string_id name)
{
	site_id site = track->is_async ? 0 : event->site;
	uint64_t time_ns = event->time_ns;
	if (!(event->flags & EVENT_FLAG_ABANDONED))
		note_span_event(track, time_ns);
	else if (track->was_abandoned_early)
		return;
	ptrdiff_t index = find_ended(track, site);
	if (index == ENDS_NOTHING)
		take_stray_end(pairing, track, event, name);
	if (index < 0)
		return;
	if (!site)
		note_unnamed_end(track, track->open[index]->span.site);

	while (arrlen(track->open) - 1 > index) {
		if (is_frame(arrlast(track->open)))
			interrupt_innermost(pairing, track, time_ns);
		else
			close_innermost(pairing, track, ENDING_JUMPED_OVER, time_ns);
	}
	close_innermost(pairing, track, event->flags & EVENT_FLAG_ABANDONED ? ENDING_JUMPED_OVER : ENDING_MARKED,
	                time_ns);
	reopen_interrupted(pairing, track, time_ns);
}

void pairing_abandon_early(struct pairing *pairing, struct track *thread, uint64_t time_ns)
{
	thread->was_abandoned_early = false;
	end_span(pairing, thread, &(struct event){ .time_ns = time_ns, .flags = EVENT_FLAG_ABANDONED }, 0);
	thread->was_abandoned_early = true;
}

static void note_function_left(struct track *track, const struct event *event)
{
	uint64_t inner_count = event->id;
	for (ptrdiff_t i = arrlen(track->open) - 1; i >= 0; i--) {
		if (!is_frame(track->open[i]) && track->open[i]->span.site == event->site && !inner_count--) {
			track->open[i]->has_left_function = true;
			note_span_event(track, event->time_ns);
			return;
		}
	}
}

static void next_frame(struct pairing *pairing, struct track *track, const struct event *event, string_id name)
{
	ptrdiff_t index = arrlen(track->open) - 1;
	while (index >= 0 && !is_frame(track->open[index]))
		index--;
	if (index >= 0) {
		while (arrlen(track->open) - 1 > index)
			interrupt_innermost(pairing, track, event->time_ns);
		close_innermost(pairing, track, ENDING_MARKED, event->time_ns);
	}
	begin_span(pairing, track, event, name, SPAN_FRAME);
	reopen_interrupted(pairing, track, event->time_ns);
}

struct track *pairing_find_async(const struct pairing *pairing, uint32_t pid, uint64_t id)
{
	struct async_key key = { pid, id };
	return map_get(pairing->async_tracks, key);
}

/* Returns NULL if the id is new and SPAN_ASYNC_LIMIT ids already have tracks. */
static struct track *find_or_create_async_track(struct pairing *pairing, uint32_t pid, const struct event *event)
{
	struct track *async_track = pairing_find_async(pairing, pid, event->id);
	if (async_track || arrlen(pairing->async_tracks) >= SPAN_ASYNC_LIMIT)
		return async_track;
	async_track = create_track(pairing, pid, event->thread, true, event->id);
	struct async_key key = { pid, event->id };
	map_put(pairing->async_tracks, key, async_track);
	map_find_or_add(pairing->async_counts, pid)->value++;
	return async_track;
}

static void free_async_track_if_unused(struct pairing *pairing, struct track *async_track)
{
	if (arrlen(async_track->open) || arrlen(async_track->workers))
		return;
	struct async_key key = { async_track->pid, async_track->id };
	map_remove(pairing->async_tracks, key);
	if (!--map_find(pairing->async_counts, async_track->pid)->value)
		map_remove(pairing->async_counts, async_track->pid);
	track_free(async_track);
}

static void remove_track(ARRAY(struct track *) tracks, const struct track *track)
{
	for (ptrdiff_t i = arrlen(tracks) - 1; i >= 0; i--) {
		if (tracks[i] == track) {
			arrdel(tracks, i);
			return;
		}
	}
}

/*
 * Resuming an async id that the thread has already resumed only makes it the current one, so one suspend undoes both.
 */
static void set_resumed(struct pairing *pairing, struct track *thread, struct track *async_track, bool resumed,
                        uint64_t time_ns)
{
	struct track *before = current_async_track(thread);
	remove_track(thread->resumed, async_track);
	remove_track(async_track->workers, thread);
	if (resumed) {
		arrput(thread->resumed, async_track);
		arrput(async_track->workers, thread);
	}
	struct track *after = current_async_track(thread);
	if (after != before && pairing->listener.switched)
		pairing->listener.switched(pairing->listener.context, thread, before, after, time_ns);
}

static void suspend(struct pairing *pairing, struct track *thread, struct track *async_track, uint64_t time_ns)
{
	set_resumed(pairing, thread, async_track, false, time_ns);
	free_async_track_if_unused(pairing, async_track);
}

static void suspend_all(struct pairing *pairing, struct track *thread, uint64_t time_ns)
{
	while (arrlen(thread->resumed))
		suspend(pairing, thread, thread->resumed[0], time_ns);
}

static void resume(struct pairing *pairing, struct track *thread, const struct event *event)
{
	if (arrlen(thread->resumed) == RESUME_LIMIT)
		suspend(pairing, thread, thread->resumed[0], event->time_ns);
	struct track *async_track = find_or_create_async_track(pairing, thread->pid, event);
	if (async_track)
		set_resumed(pairing, thread, async_track, true, event->time_ns);
}

/*
 * Suspends an async track that has no open span on all threads, and frees it, because its id may be reused for other
 * work.
 */
static void release_async_track(struct pairing *pairing, struct track *async_track, uint64_t time_ns)
{
	while (arrlen(async_track->workers))
		set_resumed(pairing, arrlast(async_track->workers), async_track, false, time_ns);
	free_async_track_if_unused(pairing, async_track);
}

static void begin_async(struct pairing *pairing, uint32_t pid, const struct event *event, string_id name)
{
	struct track *async_track = find_or_create_async_track(pairing, pid, event);
	if (async_track)
		begin_span(pairing, async_track, event, name, SPAN_ASYNC);
	else
		anomaly_add(&pairing->drops.async_begins, name);
}

static void end_async(struct pairing *pairing, uint32_t pid, const struct event *event)
{
	struct track *async_track = pairing_find_async(pairing, pid, event->id);
	if (!async_track)
		return;
	end_span(pairing, async_track, event, 0);
	if (!arrlen(async_track->open))
		release_async_track(pairing, async_track, event->time_ns);
}

void pairing_close_track(struct pairing *pairing, struct track *track, enum span_ending ending, uint64_t time_ns)
{
	while (arrlen(track->open))
		close_innermost(pairing, track, ending, time_ns);
	track->last_ended = 0;
	track->may_be_in_earlier_span = false;
	if (track->is_async)
		release_async_track(pairing, track, time_ns);
}

/* Closes the async spans that the process had begun by `time_ns`. */
static void close_async_tracks(struct pairing *pairing, uint32_t pid, enum span_ending ending, uint64_t time_ns)
{
	if (!map_contains(pairing->async_counts, pid))
		return;
	/* The loop runs backwards because removing an entry moves the last entry into its position. */
	for (ptrdiff_t i = arrlen(pairing->async_tracks) - 1; i >= 0; i--) {
		struct track *async_track = pairing->async_tracks[i].value;
		bool began_later = arrlen(async_track->open) && async_track->open[0]->span.origin_ns > time_ns;
		if (async_track->pid == pid && !began_later)
			pairing_close_track(pairing, async_track, ending, time_ns);
	}
}

void pairing_add_async(struct pairing *pairing, uint32_t pid, const struct event *event, string_id name)
{
	if (event->kind == EVENT_ASYNC_BEGIN)
		begin_async(pairing, pid, event, name);
	else if (event->kind == EVENT_ASYNC_END)
		end_async(pairing, pid, event);
	else if (event->kind == EVENT_SPAN_GAP)
		close_async_tracks(pairing, pid, ENDING_GAP, event->time_ns);
	else if (event->kind == EVENT_THREAD_EXIT && event->flags & EVENT_FLAG_PROCESS_END)
		close_async_tracks(pairing, pid, ENDING_THREAD_EXIT, event->time_ns);
}

void pairing_add_on_thread(struct pairing *pairing, struct track *thread, const struct event *event, string_id name)
{
	struct track *async_track;
	switch (event->kind) {
	case EVENT_SPAN_BEGIN:
		begin_span(pairing, thread, event, name, 0);
		break;
	case EVENT_SPAN_END:
		end_span(pairing, thread, event, name);
		break;
	case EVENT_SPAN_FUNCTION_LEFT:
		note_function_left(thread, event);
		break;
	case EVENT_FRAME:
		next_frame(pairing, thread, event, name);
		break;
	case EVENT_ASYNC_RESUME:
		resume(pairing, thread, event);
		break;
	case EVENT_ASYNC_SUSPEND:
		if ((async_track = pairing_find_async(pairing, thread->pid, event->id)))
			suspend(pairing, thread, async_track, event->time_ns);
		break;
	case EVENT_SPAN_GAP:
		pairing_close_track(pairing, thread, ENDING_GAP, event->time_ns);
		break;
	case EVENT_THREAD_EXIT:
		pairing_close_track(pairing, thread, ENDING_THREAD_EXIT, event->time_ns);
		suspend_all(pairing, thread, event->time_ns);
		break;
	default:
		break;
	}
}

struct pairing_drops pairing_finish(struct pairing *pairing, uint64_t time_ns)
{
	while (arrlen(pairing->async_tracks))
		pairing_close_track(pairing, arrlast(pairing->async_tracks).value, ENDING_RECORDING, time_ns);
	FOR_EACH(open, pairing->unused)
		free(*open);
	struct pairing_drops drops = pairing->drops;
	arrfree(pairing->unused);
	arrfree(pairing->interrupted);
	map_free(pairing->async_tracks);
	map_free(pairing->async_counts);
	free(pairing);
	return drops;
}
