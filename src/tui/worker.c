#include "tui/worker.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/notices.h"
#include "base/threads.h"
#include "recording/backlog.h"
#include "recording/layout.h"

/*
 * The backlog may take `memory_bytes` / WINDOWS_PER_SHARE, and the catalog of one window `memory_bytes` /
 * CATALOGS_PER_SHARE. Up to three windows exist at once, each with a copy of the backlog and with tables of several
 * times its catalog's size. A target with very many spans or stacks therefore gets a shorter window, and the screen
 * always shows the actual length.
 */
#define WINDOWS_PER_SHARE 4
#define CATALOGS_PER_SHARE 12

struct top_worker {
	uint64_t window_ns;
	uint64_t memory_bytes;
	bool shows_interpreter_frames;
	pthread_t thread;
	bool has_thread;

	/* Guards the members below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct backlog backlog;
	struct top_filter filter;
	/* While the display is paused, the window that is analysed instead of the backlog. Otherwise NULL. */
	ARRAY(uint8_t) paused_bytes;
	/* The data or the filter has changed since the last analysis began. */
	bool is_stale;
	/*
	 * The filter or the pause has changed since the last analysis began, so the result of that analysis is
	 * obsolete.
	 */
	bool has_new_filter;
	bool is_ending;
	struct top_window *newest;
	struct notices notices;
};

static ARRAY(uint8_t) copy_bytes(ARRAY(const uint8_t) bytes)
{
	ARRAY(uint8_t) copy = NULL;
	put_bytes(&copy, bytes, arrlenu(bytes));
	return copy;
}

/*
 * Waits until there is something to analyse, and copies it. It waits at least until `resume_ns`, unless the user
 * changes the filter. Returns false when the worker is to end.
 */
static bool await_work(struct top_worker *worker, uint64_t resume_ns, ARRAY(uint8_t) *bytes, struct top_filter *filter)
{
	LOCK_SCOPE(&worker->lock);
	struct timespec resume = timespec_from_ns(resume_ns);
	while (!worker->is_ending && !worker->has_new_filter && monotonic_ns() < resume_ns)
		pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &resume);
	while (!worker->is_ending && !(worker->is_stale && arrlen(worker->backlog.parts)))
		pthread_cond_wait(&worker->changed, &worker->lock);
	if (worker->is_ending)
		return false;
	worker->is_stale = worker->has_new_filter = false;
	*bytes = worker->paused_bytes ? copy_bytes(worker->paused_bytes)
	                              : backlog_join(worker->backlog.parts, arrlenu(worker->backlog.parts));
	*filter = top_filter_copy(&worker->filter);
	return true;
}

/* Makes this the newest window, unless it is obsolete. Returns the window that the caller must free, or NULL. */
static struct top_window *publish_window(struct top_worker *worker, struct top_window *window)
{
	LOCK_SCOPE(&worker->lock);
	if (worker->has_new_filter)
		return window;
	struct top_window *untaken = worker->newest;
	worker->newest = window;
	return untaken;
}

/*
 * If the analysis failed because the window has too many stacks, this drops the older half of the backlog. Returns
 * whether the analysis will be repeated.
 */
static bool shorten_window(struct top_worker *worker, const struct top_window *window)
{
	if (!window->error || error_errno(window->error) != EFBIG)
		return false;
	LOCK_SCOPE(&worker->lock);
	backlog_limit(&worker->backlog, worker->backlog.size_bytes / 2);
	worker->is_stale = !worker->paused_bytes;
	return worker->is_stale;
}

/*
 * After each analysis the thread sleeps for as much time as it used, so it takes at most half a CPU from the targets.
 */
static void *run_worker(void *context)
{
	struct top_worker *worker = context;
	ARRAY(uint8_t) bytes;
	struct top_filter filter;
	for (uint64_t resume_ns = 0; await_work(worker, resume_ns, &bytes, &filter);) {
		uint64_t used_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		struct top_window *window = top_window_create(bytes, filter, worker->memory_bytes / CATALOGS_PER_SHARE,
		                                              worker->shows_interpreter_frames);
		top_window_free(shorten_window(worker, window) ? window : publish_window(worker, window));
		resume_ns = monotonic_ns() + clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
	}
	return NULL;
}

struct error *top_worker_create(uint64_t window_ns, uint64_t memory_bytes, bool shows_interpreter_frames,
                                struct top_worker **out)
{
	AUTO(top_worker_free) struct top_worker *worker = NEW(struct top_worker);
	*worker = (struct top_worker){ .window_ns = window_ns,
		                       .memory_bytes = memory_bytes,
		                       .shows_interpreter_frames = shows_interpreter_frames,
		                       .lock = PTHREAD_MUTEX_INITIALIZER,
		                       .changed = PTHREAD_COND_INITIALIZER };
	TRY(thread_start(&worker->thread, "spperf-top", run_worker, worker));
	worker->has_thread = true;
	*out = TAKE(worker);
	return NULL;
}

void top_worker_free(struct top_worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->is_ending = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (worker->has_thread)
		pthread_join(worker->thread, NULL);
	top_window_free(worker->newest);
	backlog_deinit(&worker->backlog);
	top_filter_deinit(&worker->filter);
	arrfree(worker->paused_bytes);
	notices_clear(&worker->notices);
	free(worker);
}

static struct error *write_bytes(void *context, const uint8_t *bytes, size_t size_bytes)
{
	struct top_worker *worker = context;
	LOCK_SCOPE(&worker->lock);
	backlog_write(&worker->backlog, bytes, size_bytes);
	return NULL;
}

static struct error *end_segment(void *context, const struct session *session)
{
	struct top_worker *worker = context;
	LOCK_SCOPE(&worker->lock);
	backlog_end_segment(&worker->backlog, session);
	backlog_close_part(&worker->backlog);
	/*
	 * Round the window to the nearest whole segment, so that jitter in the rotations does not make its length jump.
	 */
	uint64_t reach_ns = worker->window_ns - MIN((session->end_ns - session->start_ns) / 2, worker->window_ns - 1);
	backlog_drop_before(&worker->backlog, session->end_ns - MIN(session->end_ns, reach_ns));
	backlog_limit(&worker->backlog, worker->memory_bytes / WINDOWS_PER_SHARE);
	worker->is_stale |= !worker->paused_bytes;
	pthread_cond_signal(&worker->changed);
	return NULL;
}

static void notify(void *context, const char *text)
{
	struct top_worker *worker = context;
	LOCK_SCOPE(&worker->lock);
	notices_add(&worker->notices, "%s", text);
}

struct sink_output top_worker_sink(struct top_worker *worker)
{
	return (struct sink_output){ .context = worker,
		                     .write = write_bytes,
		                     .end_segment = end_segment,
		                     .notify = notify,
		                     .notify_context = worker };
}

void top_worker_set_filter(struct top_worker *worker, const struct top_filter *filter, const struct top_window *paused)
{
	LOCK_SCOPE(&worker->lock);
	top_filter_deinit(&worker->filter);
	worker->filter = top_filter_copy(filter);
	arrfree(worker->paused_bytes);
	worker->paused_bytes = paused ? copy_bytes(paused->bytes) : NULL;
	worker->is_stale = worker->has_new_filter = true;
	top_window_free(TAKE(worker->newest));
	pthread_cond_signal(&worker->changed);
}

struct top_window *top_worker_take_window(struct top_worker *worker)
{
	LOCK_SCOPE(&worker->lock);
	return TAKE(worker->newest);
}

const char *top_worker_notice(struct top_worker *worker, size_t index)
{
	LOCK_SCOPE(&worker->lock);
	return index < arrlenu(worker->notices.lines) ? worker->notices.lines[index] : NULL;
}
