#include "recorder/outputs/push.h"

#include "base/clock.h"
#include "base/notices.h"
#include "base/threads.h"
#include "base/units.h"
#include "query/interpreter_frames.h"
#include "recording/backlog.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "recording/writer.h"

/* A profile is queued before the end of its interval once it exceeds the queue size divided by this. */
#define PROFILES_PER_QUEUE 8

/* While profiles keep being dropped, the warning is repeated this often. */
#define WARNING_INTERVAL_NS (60 * NS_PER_SECOND)

/* How long to wait at the end for the queued profiles, if --timeout is 0 (no limit). */
#define LAST_WAIT_NS (10 * NS_PER_SECOND)

#define CANCEL_CHECK_NS (100 * NS_PER_MS)

#define NOTICE_LIMIT 20

struct pusher {
	const struct push_output_settings *settings;
	bool is_only_output;
	const struct recorder_listener *listener;
	struct pyroscope *client;
	pthread_t sender;
	bool has_sender;
	/*
	 * The end of the current interval. The control thread rotates at `rotation_due_ns`. The writer thread, which
	 * lags behind, queues a profile when its segments reach `queue_due_ns`.
	 */
	uint64_t rotation_due_ns;
	uint64_t queue_due_ns;
	/* The notices about the profiles' content that were already reported. Used only by the sender thread. */
	struct notices notices;

	/* Guards the members below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct backlog queue;
	bool is_ending;
	bool is_sender_done;
	uint64_t sent_count;
	uint64_t dropped_count;
	uint64_t dropped_ns;
	/* When the last warning about a dropped profile was given, or 0 if the server is keeping up. */
	uint64_t warned_ns;
};

static struct error *create_client(void *state)
{
	struct pusher *pusher = state;
	return pyroscope_create(&pusher->settings->server, &pusher->client);
}

/* The caller holds the lock. */
static void count_drop(struct pusher *pusher, const struct backlog_part *profile, const char *reason)
{
	pusher->dropped_count++;
	pusher->dropped_ns += profile->end_ns - profile->start_ns;
	if (pusher->warned_ns && monotonic_ns() - pusher->warned_ns < WARNING_INTERVAL_NS)
		return;
	pusher->warned_ns = monotonic_ns();
	listener_message(pusher->listener, MESSAGE_WARNING, "dropped a profile (%s so far): %s",
	                 format_count(pusher->dropped_count).text, reason);
}

static void report_once(struct pusher *pusher, const char *notice)
{
	const char *added = notices_add(&pusher->notices, "%s", notice);
	if (added)
		listener_message(pusher->listener, MESSAGE_NOTICE, "%s", added);
}

/* If the segments have too many stacks to be read within the catalog limit, each half is sent separately. */
static struct error *send_segments(struct pusher *pusher, const uint8_t *segments, size_t size_bytes)
{
	AUTO_ARRAY(uint8_t) bytes = NULL;
	recording_put_header(&bytes);
	put_bytes(&bytes, segments, size_bytes);
	AUTO(recording_free) struct recording *recording = NULL;
	struct error *error = recording_open_bytes_within("the profile", bytes, arrlenu(bytes),
	                                                  pusher->settings->catalog_bytes, &recording);
	if (error && error_errno(error) == EFBIG) {
		error_free(error);
		arrfree(bytes);
		size_t middle = segments_middle_offset(segments, size_bytes);
		TRY(send_segments(pusher, segments, middle));
		return send_segments(pusher, segments + middle, size_bytes - middle);
	}
	TRY(error);
	if (!pusher->settings->shows_interpreter_frames)
		fold_interpreter_frames(recording);
	AUTO(query_free) struct query *query = NULL;
	TRY(query_create(recording, &(struct selection){ 0 }, &query));
	TRY(pyroscope_push(pusher->client, query));
	FOR_EACH(notice, query_notices(query))
		report_once(pusher, *notice);
	return NULL;
}

/* Waits for the next queued profile and takes it. Returns false once the queue is closed and empty. */
static bool await_profile(struct pusher *pusher, struct backlog_part *profile)
{
	LOCK_SCOPE(&pusher->lock);
	while (!arrlen(pusher->queue.parts) && !pusher->is_ending)
		pthread_cond_wait(&pusher->changed, &pusher->lock);
	if (!arrlen(pusher->queue.parts))
		return false;
	*profile = backlog_take(&pusher->queue);
	return true;
}

static void count_result(struct pusher *pusher, const struct backlog_part *profile, const struct error *error)
{
	LOCK_SCOPE(&pusher->lock);
	if (error) {
		count_drop(pusher, profile, error_message(error));
		return;
	}
	pusher->sent_count++;
	if (pusher->warned_ns && !arrlen(pusher->queue.parts)) {
		listener_message(pusher->listener, MESSAGE_NOTICE, "the server has caught up");
		pusher->warned_ns = 0;
	}
}

static void *run_sender(void *state)
{
	struct pusher *pusher = state;
	for (struct backlog_part profile; await_profile(pusher, &profile);) {
		uint64_t requests = pyroscope_totals(pusher->client).requests;
		struct error *error = send_segments(pusher, profile.bytes, arrlenu(profile.bytes));
		/* An idle target's profile is empty and needs no request, so it counts as neither sent nor dropped. */
		if (error || pyroscope_totals(pusher->client).requests > requests)
			count_result(pusher, &profile, error);
		error_free(error);
		arrfree(profile.bytes);
	}
	LOCK_SCOPE(&pusher->lock);
	pusher->is_sender_done = true;
	pthread_cond_broadcast(&pusher->changed);
	return NULL;
}

static struct error *start(void *state, uint64_t now_ns)
{
	struct pusher *pusher = state;
	if (pyroscope_warning(pusher->client))
		listener_message(pusher->listener, MESSAGE_WARNING, "%s", pyroscope_warning(pusher->client));
	pusher->rotation_due_ns = pusher->queue_due_ns = now_ns + pusher->settings->interval_ns;
	TRY(thread_start(&pusher->sender, "spperf-push", run_sender, pusher));
	pusher->has_sender = true;
	return NULL;
}

/* The description leaves out the URL, which may contain a password. */
static char *describe(const void *state)
{
	const struct push_output_settings *settings = ((const struct pusher *)state)->settings;
	return format_string("pushes as %s every %s", settings->server.name,
	                     format_duration(settings->interval_ns).text);
}

/* The caller holds the lock. */
static bool is_profile_full(const struct pusher *pusher)
{
	return arrlenu(pusher->queue.open.bytes) > pusher->settings->queue_bytes / PROFILES_PER_QUEUE;
}

static enum rotation_kind step(void *state, uint64_t now_ns, uint64_t last_rotation_ns)
{
	struct pusher *pusher = state;
	LOCK_SCOPE(&pusher->lock);
	if (now_ns < pusher->rotation_due_ns)
		return is_profile_full(pusher) && now_ns - last_rotation_ns >= NS_PER_SECOND ? ROTATE_PROFILE
		                                                                             : ROTATE_NONE;
	pusher->rotation_due_ns = next_due_ns(pusher->rotation_due_ns, pusher->settings->interval_ns, now_ns);
	return ROTATE_PROFILE;
}

static struct error *write_bytes(void *state, const uint8_t *bytes, size_t size_bytes)
{
	struct pusher *pusher = state;
	LOCK_SCOPE(&pusher->lock);
	backlog_write(&pusher->queue, bytes, size_bytes);
	return NULL;
}

/* The caller holds the lock. */
static void queue_profile(struct pusher *pusher)
{
	struct backlog *queue = &pusher->queue;
	backlog_close_part(queue);
	while (arrlen(queue->parts) > 1 && queue->size_bytes > pusher->settings->queue_bytes) {
		struct backlog_part oldest = backlog_take(queue);
		count_drop(pusher, &oldest, "the server is too slow, and the queue is full (raise --push-queue)");
		arrfree(oldest.bytes);
	}
	pthread_cond_signal(&pusher->changed);
}

static struct error *end_segment(void *state, const struct session *session)
{
	struct pusher *pusher = state;
	LOCK_SCOPE(&pusher->lock);
	backlog_end_segment(&pusher->queue, session);
	if (session->end_ns >= pusher->queue_due_ns || is_profile_full(pusher))
		queue_profile(pusher);
	pusher->queue_due_ns = next_due_ns(pusher->queue_due_ns, pusher->settings->interval_ns, session->end_ns);
	return NULL;
}

static void close_queue(struct pusher *pusher)
{
	LOCK_SCOPE(&pusher->lock);
	if (pusher->queue.open.end_ns)
		queue_profile(pusher);
	pusher->is_ending = true;
	pthread_cond_signal(&pusher->changed);
}

static void await_sender(struct pusher *pusher, struct cancel_check cancel, uint64_t wait_ns)
{
	LOCK_SCOPE(&pusher->lock);
	for (uint64_t end_ns = monotonic_ns() + wait_ns;
	     !pusher->is_sender_done && monotonic_ns() < end_ns && !cancel.is_cancelled(cancel.context);) {
		struct timespec deadline = timespec_from_ns(MIN(monotonic_ns() + CANCEL_CHECK_NS, end_ns));
		pthread_cond_clockwait(&pusher->changed, &pusher->lock, CLOCK_MONOTONIC, &deadline);
	}
}

/* The queue must be closed. The profiles that remain in it fail at once, and are counted as dropped. */
static void cancel_sender(struct pusher *pusher)
{
	if (!pusher->has_sender)
		return;
	pyroscope_cancel(pusher->client);
	pthread_join(pusher->sender, NULL);
	pusher->has_sender = false;
}

static struct error *drain(void *state, struct cancel_check cancel)
{
	struct pusher *pusher = state;
	uint64_t wait_ns = pusher->settings->server.timeout_ns ?: LAST_WAIT_NS;
	listener_message(pusher->listener, MESSAGE_STATUS,
	                 "Sending the last profiles, for up to %s (Ctrl-C again drops them)",
	                 format_duration(wait_ns).text);
	close_queue(pusher);
	await_sender(pusher, cancel, wait_ns);
	cancel_sender(pusher);
	struct pyroscope_totals sent = pyroscope_totals(pusher->client);
	listener_message(pusher->listener, MESSAGE_INFO, "Pushed %s profile%s in %s request%s (%s), dropped %s",
	                 format_count(pusher->sent_count).text, plural(pusher->sent_count),
	                 format_count(sent.requests).text, plural(sent.requests), format_size(sent.sent_bytes).text,
	                 pusher->dropped_count ? format_count(pusher->dropped_count).text : "none");
	if (!pusher->dropped_count)
		return NULL;
	if (!pusher->sent_count && pusher->is_only_output)
		return error_new("no profile reached the server, and no file was written (-o keeps one too)");
	listener_message(pusher->listener, MESSAGE_WARNING, "the server lacks %s of the recording",
	                 format_duration(pusher->dropped_ns).text);
	return NULL;
}

static void free_pusher(void *state)
{
	struct pusher *pusher = state;
	close_queue(pusher);
	cancel_sender(pusher);
	pyroscope_free(pusher->client);
	backlog_deinit(&pusher->queue);
	notices_clear(&pusher->notices);
	free(pusher);
}

static const struct output_type push_output_type = {
	.free = free_pusher,
	.write = write_bytes,
	.end_segment = end_segment,
	.start = start,
	.describe = describe,
	.step = step,
	.drain = drain,
};

struct error *push_output_create(const struct push_output_settings *settings, bool is_only_output,
                                 const struct user *user, const struct recorder_listener *listener, struct output *out)
{
	struct pusher *pusher = NEW(struct pusher);
	*out = (struct output){ &push_output_type, pusher };
	*pusher = (struct pusher){ .settings = settings,
		                   .is_only_output = is_only_output,
		                   .listener = listener,
		                   .notices = { .limit = NOTICE_LIMIT },
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .changed = PTHREAD_COND_INITIALIZER };
	/*
	 * The credentials are read with the user's rights. With root's rights, a user of sudo could have any file read
	 * and sent as a token.
	 */
	TRY(user_act_as(user, create_client, pusher));
	/* A launched command must not inherit the credentials. */
	unsetenv("SPPERF_PUSH_TOKEN");
	unsetenv("SPPERF_PUSH_BASIC_AUTH");
	return NULL;
}
