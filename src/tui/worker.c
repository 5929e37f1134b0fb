#include "tui/worker.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/threads.h"
#include "recording/backlog.h"
#include "recording/layout.h"

/*
 * A target with very many spans or stacks gets a shorter window, and its length is always on the screen. Up to three
 * snapshots exist at once, each with a copy of the window and with tables of several times its catalog's size.
 */
#define WINDOWS_PER_SHARE 4
#define CATALOGS_PER_SHARE 12

struct feed {
	uint64_t window_ns;
	uint64_t memory_bytes;
	pthread_t analyst;
	bool has_analyst;

	/* Guards all below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct backlog backlog;
	struct focus focus;
	/* An array: the window that is analysed in place of the backlog, or NULL. */
	ARRAY(uint8_t) frozen;
	/* The window or the aim has changed since the last analysis began. */
	bool is_stale;
	/* The aim has, so its result is of no use. */
	bool is_aimed_anew;
	bool is_ending;
	struct snapshot *newest;
	ARRAY(char *) notices;
};

static ARRAY(uint8_t) copy_bytes(ARRAY(const uint8_t) bytes)
{
	ARRAY(uint8_t) copy = NULL;
	put_bytes(&copy, bytes, arrlenu(bytes));
	return copy;
}

/* Unless the user has asked for something, it first rests until `rested_ns`. False at the end. */
static bool await_work(struct feed *feed, uint64_t rested_ns, uint8_t **bytes, struct focus *focus)
{
	LOCK_SCOPE(&feed->lock);
	struct timespec rested = timespec_from_ns(rested_ns);
	while (!feed->is_ending && !feed->is_aimed_anew && monotonic_ns() < rested_ns)
		pthread_cond_clockwait(&feed->changed, &feed->lock, CLOCK_MONOTONIC, &rested);
	while (!feed->is_ending && !(feed->is_stale && arrlen(feed->backlog.parts)))
		pthread_cond_wait(&feed->changed, &feed->lock);
	if (feed->is_ending)
		return false;
	feed->is_stale = feed->is_aimed_anew = false;
	*bytes = feed->frozen ? copy_bytes(feed->frozen)
	                      : backlog_join(feed->backlog.parts, arrlenu(feed->backlog.parts));
	*focus = focus_copy(&feed->focus);
	return true;
}

/* Returns the snapshot that is left over, or NULL. */
static struct snapshot *offer(struct feed *feed, struct snapshot *snapshot)
{
	LOCK_SCOPE(&feed->lock);
	if (feed->is_aimed_anew)
		return snapshot;
	struct snapshot *untaken = feed->newest;
	feed->newest = snapshot;
	return untaken;
}

/* Drops the older half of a window that has too many stacks, and has the rest analysed. False if it is not such a one.
 */
static bool shorten_window(struct feed *feed, const struct snapshot *snapshot)
{
	if (!snapshot->error || error_errno(snapshot->error) != EFBIG)
		return false;
	LOCK_SCOPE(&feed->lock);
	backlog_limit(&feed->backlog, feed->backlog.size_bytes / 2);
	feed->is_stale = !feed->frozen;
	return feed->is_stale;
}

/* It rests for as long as it has worked, and so takes at most half a CPU from the target's machine. */
static void *run_analyst(void *context)
{
	struct feed *feed = context;
	ARRAY(uint8_t) bytes;
	struct focus focus;
	for (uint64_t rested_ns = 0; await_work(feed, rested_ns, &bytes, &focus);) {
		uint64_t used_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		struct snapshot *snapshot = snapshot_create(bytes, focus, feed->memory_bytes / CATALOGS_PER_SHARE);
		snapshot_free(shorten_window(feed, snapshot) ? snapshot : offer(feed, snapshot));
		rested_ns = monotonic_ns() + clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
	}
	return NULL;
}

struct error *feed_create(uint64_t window_ns, uint64_t memory_bytes, struct feed **out)
{
	AUTO(feed_free) struct feed *feed = NEW(struct feed);
	*feed = (struct feed){ .window_ns = window_ns,
		               .memory_bytes = memory_bytes,
		               .lock = PTHREAD_MUTEX_INITIALIZER,
		               .changed = PTHREAD_COND_INITIALIZER };
	TRY(thread_start(&feed->analyst, "spperf-top", run_analyst, feed));
	feed->has_analyst = true;
	*out = TAKE(feed);
	return NULL;
}

void feed_free(struct feed *feed)
{
	if (!feed)
		return;
	pthread_mutex_lock(&feed->lock);
	feed->is_ending = true;
	pthread_cond_signal(&feed->changed);
	pthread_mutex_unlock(&feed->lock);
	if (feed->has_analyst)
		pthread_join(feed->analyst, NULL);
	snapshot_free(feed->newest);
	backlog_deinit(&feed->backlog);
	focus_deinit(&feed->focus);
	arrfree(feed->frozen);
	strings_free(feed->notices);
	free(feed);
}

static struct error *write_bytes(void *context, const uint8_t *bytes, size_t size_bytes)
{
	struct feed *feed = context;
	LOCK_SCOPE(&feed->lock);
	backlog_write(&feed->backlog, bytes, size_bytes);
	return NULL;
}

static struct error *end_segment(void *context, const struct session *session)
{
	struct feed *feed = context;
	LOCK_SCOPE(&feed->lock);
	backlog_end_segment(&feed->backlog, session);
	backlog_close_part(&feed->backlog);
	/* To the nearest whole segment, lest the jitter of the cuts make the window's length jump. */
	uint64_t reach_ns = feed->window_ns - MIN((session->end_ns - session->start_ns) / 2, feed->window_ns - 1);
	backlog_drop_before(&feed->backlog, session->end_ns - MIN(session->end_ns, reach_ns));
	backlog_limit(&feed->backlog, feed->memory_bytes / WINDOWS_PER_SHARE);
	feed->is_stale |= !feed->frozen;
	pthread_cond_signal(&feed->changed);
	return NULL;
}

static void notify(void *context, const char *text)
{
	struct feed *feed = context;
	LOCK_SCOPE(&feed->lock);
	arrput(feed->notices, copy_string(text));
}

struct sink_output feed_output(struct feed *feed)
{
	return (struct sink_output){ .context = feed,
		                     .write = write_bytes,
		                     .end_segment = end_segment,
		                     .notify = notify,
		                     .notify_context = feed };
}

void feed_aim(struct feed *feed, const struct focus *focus, const struct snapshot *frozen)
{
	LOCK_SCOPE(&feed->lock);
	focus_deinit(&feed->focus);
	feed->focus = focus_copy(focus);
	arrfree(feed->frozen);
	feed->frozen = frozen ? copy_bytes(frozen->bytes) : NULL;
	feed->is_stale = feed->is_aimed_anew = true;
	snapshot_free(TAKE(feed->newest));
	pthread_cond_signal(&feed->changed);
}

struct snapshot *feed_take(struct feed *feed)
{
	LOCK_SCOPE(&feed->lock);
	return TAKE(feed->newest);
}

char *feed_take_notice(struct feed *feed)
{
	LOCK_SCOPE(&feed->lock);
	if (!arrlen(feed->notices))
		return NULL;
	char *oldest = feed->notices[0];
	arrdel(feed->notices, 0);
	return oldest;
}
