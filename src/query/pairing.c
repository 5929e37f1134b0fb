/*
 * Frames need not nest with other spans: SPPERF_FRAME() may be called inside a scope that goes on, and a scope may end
 * inside a frame. Whatever lies above the span that ends is then lifted off the track and put back after, in a new
 * piece.
 */
#include "query/pairing.h"

#include <string.h>

#include "base/map.h"

/* The most async ids that a thread has resumed without suspending. Beyond it, the oldest is forgotten. */
#define RESUME_LIMIT 64

struct task_key {
	uint64_t pid;
	uint64_t id;
};

struct task_entry {
	struct task_key key;
	struct track *value;
};

struct pairing {
	const struct catalog *catalog;
	string_id frame_name;
	struct pairing_listener listener;
	/* By thread id. */
	struct track **threads;
	MAP(struct task_entry) tasks;
	ARRAY(struct open_span *) unused;
	ARRAY(struct open_span *) lifted;
	uint64_t serial;
	struct pairing_drops drops;
};

struct pairing *pairing_create(const struct catalog *catalog, string_id frame_name,
                               const struct pairing_listener *listener)
{
	struct pairing *pairing = NEW(struct pairing);
	pairing->catalog = catalog;
	pairing->frame_name = frame_name;
	pairing->listener = *listener;
	pairing->threads = NEW_ARRAY(struct track *, catalog_count(catalog, TABLE_THREADS));
	return pairing;
}

static struct track *create_track(struct pairing *pairing, thread_id thread, bool is_async, uint64_t id)
{
	struct track *track = allocate(1, sizeof(*track) + pairing->listener.state_bytes);
	track->is_async = is_async;
	track->thread = thread;
	track->id = id;
	track->pid = catalog_thread(pairing->catalog, track->thread)->pid;
	pairing->listener.created(pairing->listener.context, track);
	return track;
}

static void free_track(struct track *track)
{
	arrfree(track->open);
	arrfree(track->resumed);
	arrfree(track->workers);
	free(track);
}

struct track *pairing_thread(struct pairing *pairing, thread_id thread)
{
	if (!pairing->threads[thread])
		pairing->threads[thread] = create_track(pairing, thread, false, 0);
	return pairing->threads[thread];
}

size_t pairing_async_count(const struct pairing *pairing)
{
	return arrlenu(pairing->tasks);
}

struct track *pairing_async_at(const struct pairing *pairing, size_t index)
{
	return pairing->tasks[index].value;
}

struct track *track_current_task(const struct track *thread)
{
	return arrlen(thread->resumed) ? arrlast(thread->resumed) : NULL;
}

static void put_on(struct pairing *pairing, struct track *track, struct open_span *open, uint64_t time_ns)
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
	pairing->listener.opening(pairing->listener.context, track, time_ns);
	arrput(track->open, open);
	pairing->listener.opened(pairing->listener.context, track, time_ns);
}

static void close_innermost(struct pairing *pairing, struct track *track, enum span_ending ending, uint64_t time_ns)
{
	struct open_span *open = arrlast(track->open);
	open->ending = ending;
	if (ending != ENDING_MARKED)
		open->span.flags |= SPAN_UNFINISHED;
	pairing->listener.closing(pairing->listener.context, track, time_ns);
	track->last_ended = open->span.name;
	free(open->span.tag);
	arrput(pairing->unused, arrpop(track->open));
}

static void close_all(struct pairing *pairing, struct track *track, enum span_ending ending, uint64_t time_ns)
{
	while (arrlen(track->open))
		close_innermost(pairing, track, ending, time_ns);
	track->last_ended = 0;
}

static void lift_innermost(struct pairing *pairing, struct track *track, uint64_t time_ns)
{
	arrlast(track->open)->span.flags |= SPAN_CONTINUES;
	pairing->listener.closing(pairing->listener.context, track, time_ns);
	arrput(pairing->lifted, arrpop(track->open));
}

static void put_back_lifted(struct pairing *pairing, struct track *track, uint64_t time_ns)
{
	while (arrlen(pairing->lifted))
		put_on(pairing, track, arrpop(pairing->lifted), time_ns);
}

static bool is_frame(const struct open_span *open)
{
	return open->span.flags & SPAN_FRAME;
}

/* Closing the inner half keeps both the outermost spans and those to come, which a leak would otherwise shut out. */
static void make_room(struct pairing *pairing, struct track *track, uint64_t time_ns)
{
	uint64_t evicted = 0;
	while (arrlen(track->open) > SPAN_DEPTH_LIMIT / 2 || is_frame(arrlast(track->open))) {
		evicted += arrlast(track->open)->evicted + !is_frame(arrlast(track->open));
		close_innermost(pairing, track, ENDING_TOO_DEEP, time_ns);
	}
	arrlast(track->open)->evicted += evicted;
}

static void begin_span(struct pairing *pairing, struct track *track, const struct event *event, uint32_t flags)
{
	if (arrlen(track->open) >= SPAN_DEPTH_LIMIT)
		make_room(pairing, track, event->time_ns);

	struct open_span *open = arrlen(pairing->unused) ? arrpop(pairing->unused) : NEW(struct open_span);
	*open = (struct open_span){ 0 };
	open->span.name = flags & SPAN_FRAME ? pairing->frame_name : catalog_site(pairing->catalog, event->site)->name;
	open->span.site = event->site;
	open->span.thread = event->thread;
	open->span.tag = event->text && *event->text ? copy_string(event->text) : NULL;
	open->span.serial = ++pairing->serial;
	open->span.id = track->id;
	open->span.origin_ns = event->time_ns;
	open->span.flags = flags;
	put_on(pairing, track, open, event->time_ns);
}

#define ENDS_NOTHING (-1)
#define ENDS_EVICTED (-2)

/* The index of the span that an end belongs to. An end that names no site belongs to any but a frame. */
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

static void end_span(struct pairing *pairing, struct track *track, const struct event *event)
{
	site_id site = track->is_async ? 0 : event->site;
	uint64_t time_ns = event->time_ns;
	ptrdiff_t index = find_ended(track, site);
	/* An end that comes before any other says only that the recording started inside a span. */
	if (index == ENDS_NOTHING && track->last_ended)
		mishap_add(&pairing->drops.stray_ends,
		           site ? catalog_site(pairing->catalog, site)->name : track->last_ended);
	if (index < 0)
		return;

	while (arrlen(track->open) - 1 > index) {
		if (is_frame(arrlast(track->open)))
			lift_innermost(pairing, track, time_ns);
		else
			close_innermost(pairing, track, ENDING_JUMPED_OVER, time_ns);
	}
	close_innermost(pairing, track, event->flags & EVENT_FLAG_CUT ? ENDING_JUMPED_OVER : ENDING_MARKED, time_ns);
	put_back_lifted(pairing, track, time_ns);
}

static void next_frame(struct pairing *pairing, struct track *track, const struct event *event)
{
	ptrdiff_t index = arrlen(track->open) - 1;
	while (index >= 0 && !is_frame(track->open[index]))
		index--;
	if (index >= 0) {
		while (arrlen(track->open) - 1 > index)
			lift_innermost(pairing, track, event->time_ns);
		close_innermost(pairing, track, ENDING_MARKED, event->time_ns);
	}
	begin_span(pairing, track, event, SPAN_FRAME);
	put_back_lifted(pairing, track, event->time_ns);
}

static struct track *find_task(struct pairing *pairing, const struct track *thread, uint64_t id)
{
	struct task_key key = { thread->pid, id };
	const struct task_entry *entry = map_find(pairing->tasks, key);
	return entry ? entry->value : NULL;
}

/* NULL past the limit. */
static struct track *find_or_create_task(struct pairing *pairing, const struct track *thread, const struct event *event)
{
	struct track *task = find_task(pairing, thread, event->id);
	if (task || arrlen(pairing->tasks) >= SPAN_ASYNC_LIMIT)
		return task;
	task = create_track(pairing, event->thread, true, event->id);
	struct task_key key = { thread->pid, event->id };
	map_put(pairing->tasks, key, task);
	return task;
}

static void drop_task_if_unused(struct pairing *pairing, struct track *task)
{
	if (arrlen(task->open) || arrlen(task->workers))
		return;
	struct task_key key = { task->pid, task->id };
	map_remove(pairing->tasks, key);
	free_track(task);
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

/* Resuming twice is resuming once. */
static void set_resumed(struct pairing *pairing, struct track *thread, struct track *task, bool resumed,
                        uint64_t time_ns)
{
	struct track *before = track_current_task(thread);
	remove_track(thread->resumed, task);
	remove_track(task->workers, thread);
	if (resumed) {
		arrput(thread->resumed, task);
		arrput(task->workers, thread);
	}
	struct track *after = track_current_task(thread);
	if (after != before)
		pairing->listener.switched(pairing->listener.context, thread, before, after, time_ns);
}

static void suspend(struct pairing *pairing, struct track *thread, struct track *task, uint64_t time_ns)
{
	set_resumed(pairing, thread, task, false, time_ns);
	drop_task_if_unused(pairing, task);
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
	struct track *task = find_or_create_task(pairing, thread, event);
	if (task)
		set_resumed(pairing, thread, task, true, event->time_ns);
}

/* An id may be used again, so the end of its outermost span suspends it everywhere. */
static void retire_task(struct pairing *pairing, struct track *task, uint64_t time_ns)
{
	while (arrlen(task->workers))
		set_resumed(pairing, arrlast(task->workers), task, false, time_ns);
	drop_task_if_unused(pairing, task);
}

static void begin_async(struct pairing *pairing, const struct track *thread, const struct event *event)
{
	struct track *task = find_or_create_task(pairing, thread, event);
	if (task)
		begin_span(pairing, task, event, SPAN_ASYNC);
	else
		mishap_add(&pairing->drops.async_begins, catalog_site(pairing->catalog, event->site)->name);
}

static void end_async(struct pairing *pairing, const struct track *thread, const struct event *event)
{
	struct track *task = find_task(pairing, thread, event->id);
	if (!task)
		return;
	end_span(pairing, task, event);
	if (!arrlen(task->open))
		retire_task(pairing, task, event->time_ns);
}

/* Those of one thread's process, or all. */
static void close_tasks(struct pairing *pairing, const struct track *thread, enum span_ending ending, uint64_t time_ns)
{
	/* Backwards, because a deletion moves the last entry into the hole. */
	for (ptrdiff_t i = arrlen(pairing->tasks) - 1; i >= 0; i--) {
		struct track *task = pairing->tasks[i].value;
		if (!thread || task->pid == thread->pid) {
			close_all(pairing, task, ending, time_ns);
			retire_task(pairing, task, time_ns);
		}
	}
}

void pairing_add(struct pairing *pairing, const struct event *event)
{
	struct track *thread = pairing_thread(pairing, event->thread);
	struct track *task;
	switch (event->kind) {
	case EVENT_SPAN_BEGIN:
		begin_span(pairing, thread, event, 0);
		break;
	case EVENT_SPAN_END:
		end_span(pairing, thread, event);
		break;
	case EVENT_FRAME:
		next_frame(pairing, thread, event);
		break;
	case EVENT_ASYNC_BEGIN:
		begin_async(pairing, thread, event);
		break;
	case EVENT_ASYNC_END:
		end_async(pairing, thread, event);
		break;
	case EVENT_ASYNC_RESUME:
		resume(pairing, thread, event);
		break;
	case EVENT_ASYNC_SUSPEND:
		if ((task = find_task(pairing, thread, event->id)))
			suspend(pairing, thread, task, event->time_ns);
		break;
	case EVENT_SPAN_GAP:
		close_all(pairing, thread, ENDING_GAP, event->time_ns);
		close_tasks(pairing, thread, ENDING_GAP, event->time_ns);
		break;
	case EVENT_THREAD_EXIT:
		close_all(pairing, thread, ENDING_THREAD_EXIT, event->time_ns);
		suspend_all(pairing, thread, event->time_ns);
		break;
	default:
		break;
	}
}

struct pairing_drops pairing_finish(struct pairing *pairing, uint64_t time_ns)
{
	uint32_t thread_count = catalog_count(pairing->catalog, TABLE_THREADS);
	for (thread_id thread = 1; thread < thread_count; thread++) {
		if (pairing->threads[thread])
			close_all(pairing, pairing->threads[thread], ENDING_RECORDING, time_ns);
	}
	close_tasks(pairing, NULL, ENDING_RECORDING, time_ns);

	for (thread_id thread = 1; thread < thread_count; thread++) {
		if (pairing->threads[thread])
			free_track(pairing->threads[thread]);
	}
	FOR_EACH(open, pairing->unused)
		free(*open);
	struct pairing_drops drops = pairing->drops;
	arrfree(pairing->unused);
	arrfree(pairing->lifted);
	map_free(pairing->tasks);
	free(pairing->threads);
	free(pairing);
	return drops;
}
