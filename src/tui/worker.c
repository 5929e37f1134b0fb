#include "tui/worker.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/notices.h"
#include "base/threads.h"
#include "recording/backlog.h"
#include "recording/layout.h"

/*
 * A target with very many spans or stacks gets a shorter window, and its length is always on the screen. Up to three
 * snapshots exist at once, each with a copy of the window and with tables of several times its catalog's size.
 */
#define WINDOWS_PER_SHARE 4
#define CATALOGS_PER_SHARE 12

struct top_worker {
	uint64_t window_ns;
	uint64_t memory_bytes;
	pthread_t analyst;
	bool has_analyst;

	/* Guards all below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct backlog backlog;
	struct top_filter filter;
	/* An array: the window that is analysed in place of the backlog, or NULL. */
	ARRAY(uint8_t) frozen;
	/* The window or the aim has changed since the last analysis began. */
	bool is_stale;
	/* The aim has, so its result is of no use. */
	bool is_aimed_anew;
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

/* Unless the user has asked for something, it first rests until `rested_ns`. False at the end. */
static bool await_work(struct top_worker *worker, uint64_t rested_ns, uint8_t **bytes, struct top_filter *filter)
{
	LOCK_SCOPE(&worker->lock);
	struct timespec rested = timespec_from_ns(rested_ns);
	while (!worker->is_ending && !worker->is_aimed_anew && monotonic_ns() < rested_ns)
		pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &rested);
	while (!worker->is_ending && !(worker->is_stale && arrlen(worker->backlog.parts)))
		pthread_cond_wait(&worker->changed, &worker->lock);
	if (worker->is_ending)
		return false;
	worker->is_stale = worker->is_aimed_anew = false;
	*bytes = worker->frozen ? copy_bytes(worker->frozen)
	                        : backlog_join(worker->backlog.parts, arrlenu(worker->backlog.parts));
	*filter = top_filter_copy(&worker->filter);
	return true;
}

/* Returns the window that is left over, or NULL. */
static struct top_window *offer(struct top_worker *worker, struct top_window *window)
{
	LOCK_SCOPE(&worker->lock);
	if (worker->is_aimed_anew)
		return window;
	struct top_window *untaken = worker->newest;
	worker->newest = window;
	return untaken;
}

/* Drops the older half of a window that has too many stacks, and has the rest analysed. False if it is not such a one.
 */
static bool shorten_window(struct top_worker *worker, const struct top_window *window)
{
	if (!window->error || error_errno(window->error) != EFBIG)
		return false;
	LOCK_SCOPE(&worker->lock);
	backlog_limit(&worker->backlog, worker->backlog.size_bytes / 2);
	worker->is_stale = !worker->frozen;
	return worker->is_stale;
}

/* It rests for as long as it has worked, and so takes at most half a CPU from the target's machine. */
static void *run_analyst(void *context)
{
	struct top_worker *worker = context;
	ARRAY(uint8_t) bytes;
	struct top_filter filter;
	for (uint64_t rested_ns = 0; await_work(worker, rested_ns, &bytes, &filter);) {
		uint64_t used_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		struct top_window *window = top_window_create(bytes, filter, worker->memory_bytes / CATALOGS_PER_SHARE);
		top_window_free(shorten_window(worker, window) ? window : offer(worker, window));
		rested_ns = monotonic_ns() + clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
	}
	return NULL;
}

struct error *top_worker_create(uint64_t window_ns, uint64_t memory_bytes, struct top_worker **out)
{
	AUTO(top_worker_free) struct top_worker *worker = NEW(struct top_worker);
	*worker = (struct top_worker){ .window_ns = window_ns,
		                       .memory_bytes = memory_bytes,
		                       .lock = PTHREAD_MUTEX_INITIALIZER,
		                       .changed = PTHREAD_COND_INITIALIZER };
	TRY(thread_start(&worker->analyst, "spperf-top", run_analyst, worker));
	worker->has_analyst = true;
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
	if (worker->has_analyst)
		pthread_join(worker->analyst, NULL);
	top_window_free(worker->newest);
	backlog_deinit(&worker->backlog);
	top_filter_deinit(&worker->filter);
	arrfree(worker->frozen);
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
	/* To the nearest whole segment, lest the jitter of the cuts make the window's length jump. */
	uint64_t reach_ns = worker->window_ns - MIN((session->end_ns - session->start_ns) / 2, worker->window_ns - 1);
	backlog_drop_before(&worker->backlog, session->end_ns - MIN(session->end_ns, reach_ns));
	backlog_limit(&worker->backlog, worker->memory_bytes / WINDOWS_PER_SHARE);
	worker->is_stale |= !worker->frozen;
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

void top_worker_set_filter(struct top_worker *worker, const struct top_filter *filter, const struct top_window *frozen)
{
	LOCK_SCOPE(&worker->lock);
	top_filter_deinit(&worker->filter);
	worker->filter = top_filter_copy(filter);
	arrfree(worker->frozen);
	worker->frozen = frozen ? copy_bytes(frozen->bytes) : NULL;
	worker->is_stale = worker->is_aimed_anew = true;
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
