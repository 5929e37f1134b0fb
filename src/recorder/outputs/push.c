/*
 * Keeps a recording on a Pyroscope server. Each interval's segments wait in a bounded queue for a thread that sends
 * them, so that nothing else ever waits for the network.
 */
#include <string.h>

#include "base/clock.h"
#include "base/threads.h"
#include "base/units.h"
#include "cli/terminal.h"
#include "recorder/outputs/output.h"
#include "recording/backlog.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "recording/writer.h"

/* A profile is sent before its interval is over once it has this share of the queue. */
#define PROFILES_PER_QUEUE 8

/* While profiles keep being dropped, this is how often that is said. */
#define COMPLAINT_INTERVAL_NS (60 * NS_PER_SECOND)

/* For what is still queued at the end, if --timeout sets no limit. */
#define LAST_WAIT_NS (10 * NS_PER_SECOND)

#define SIGNAL_CHECK_NS (100 * NS_PER_MS)

#define NOTICE_LIMIT 20

struct pusher {
	const struct keeping_settings *settings;
	struct pyroscope *client;
	pthread_t sender;
	bool has_sender;
	/* The end of the interval: for the capture's thread, and for the one that writes, which lags behind it. */
	uint64_t cut_due_ns;
	uint64_t queue_due_ns;
	/* An array of what the sender has said of the profiles' content. */
	ARRAY(char *) notices;

	/* Guards all below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct backlog queue;
	bool is_ending;
	bool is_sender_done;
	uint64_t sent_count;
	uint64_t dropped_count;
	uint64_t dropped_ns;
	/* When a drop was last told of, or 0 while all is well. */
	uint64_t complained_ns;
};

static struct error *create_client(void *keeper)
{
	struct pusher *pusher = keeper;
	return pyroscope_create(&pusher->settings->server, &pusher->client);
}

static struct error *create(const struct keeping_settings *settings, const struct user *user, void **keeper)
{
	struct pusher *pusher = *keeper = NEW(struct pusher);
	*pusher = (struct pusher){ .settings = settings,
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .changed = PTHREAD_COND_INITIALIZER };
	/* Root's rights would let the user send any file as a token. */
	TRY(user_act_as(user, create_client, pusher));
	/* A command that we launch is not to inherit them. */
	unsetenv("SPPERF_PUSH_TOKEN");
	unsetenv("SPPERF_PUSH_BASIC_AUTH");
	return NULL;
}

/* With the lock held. */
static void count_drop(struct pusher *pusher, const struct backlog_part *profile, const char *reason)
{
	pusher->dropped_count++;
	pusher->dropped_ns += profile->end_ns - profile->start_ns;
	if (pusher->complained_ns && monotonic_ns() - pusher->complained_ns < COMPLAINT_INTERVAL_NS)
		return;
	pusher->complained_ns = monotonic_ns();
	print_warning("dropped a profile (%s so far): %s", format_count(pusher->dropped_count).text, reason);
}

static void say_once(struct pusher *pusher, const char *notice)
{
	FOR_EACH(said, pusher->notices)
		if (strcmp(*said, notice) == 0)
			return;
	if (arrlen(pusher->notices) == NOTICE_LIMIT)
		return;
	arrput(pusher->notices, copy_string(notice));
	print_notice("%s", notice);
}

/* Segments with too many stacks to be read at once are sent in halves. */
static struct error *send_segments(struct pusher *pusher, const uint8_t *segments, size_t size_bytes)
{
	AUTO_ARRAY(uint8_t) bytes = NULL;
	recording_put_header(&bytes);
	put_bytes(&bytes, segments, size_bytes);
	AUTO(recording_free) struct recording *recording = NULL;
	struct error *error = recording_open_bytes_within("the profile", bytes, arrlenu(bytes),
	                                                  pusher->settings->push_catalog_bytes, &recording);
	if (error && error_errno(error) == EFBIG) {
		error_free(error);
		arrfree(bytes);
		size_t middle = segments_middle_offset(segments, size_bytes);
		TRY(send_segments(pusher, segments, middle));
		return send_segments(pusher, segments + middle, size_bytes - middle);
	}
	TRY(error);
	AUTO(query_free) struct query *query = NULL;
	TRY(query_create(recording, &(struct selection){ 0 }, &query));
	TRY(pyroscope_push(pusher->client, query));
	FOR_EACH(notice, query_notices(query))
		say_once(pusher, *notice);
	return NULL;
}

/* False once there will be no more. */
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

static void note_outcome(struct pusher *pusher, const struct backlog_part *profile, const struct error *error)
{
	LOCK_SCOPE(&pusher->lock);
	if (error) {
		count_drop(pusher, profile, error_message(error));
		return;
	}
	pusher->sent_count++;
	if (pusher->complained_ns && !arrlen(pusher->queue.parts)) {
		print_notice("the server has caught up");
		pusher->complained_ns = 0;
	}
}

static void *run_sender(void *keeper)
{
	struct pusher *pusher = keeper;
	for (struct backlog_part profile; await_profile(pusher, &profile);) {
		uint64_t requests = pyroscope_totals(pusher->client).requests;
		struct error *error = send_segments(pusher, profile.bytes, arrlenu(profile.bytes));
		/* Of an idle target nothing is sent, which says nothing of the server. */
		if (error || pyroscope_totals(pusher->client).requests > requests)
			note_outcome(pusher, &profile, error);
		error_free(error);
		arrfree(profile.bytes);
	}
	LOCK_SCOPE(&pusher->lock);
	pusher->is_sender_done = true;
	pthread_cond_broadcast(&pusher->changed);
	return NULL;
}

static struct error *start(void *keeper, uint64_t now_ns)
{
	struct pusher *pusher = keeper;
	if (pyroscope_warning(pusher->client))
		print_warning("%s", pyroscope_warning(pusher->client));
	pusher->cut_due_ns = pusher->queue_due_ns = now_ns + pusher->settings->push_interval_ns;
	TRY(thread_start(&pusher->sender, "spperf-push", run_sender, pusher));
	pusher->has_sender = true;
	return NULL;
}

/* Without the URL, which may hold a password. */
static char *describe(const void *keeper)
{
	const struct keeping_settings *settings = ((const struct pusher *)keeper)->settings;
	return format_string("pushes as %s every %s", settings->server.name,
	                     format_duration(settings->push_interval_ns).text);
}

/* With the lock held. */
static bool is_profile_full(const struct pusher *pusher)
{
	return arrlenu(pusher->queue.open.bytes) > pusher->settings->push_queue_bytes / PROFILES_PER_QUEUE;
}

static enum rotation_kind step(void *keeper, uint64_t now_ns, uint64_t last_cut_ns)
{
	struct pusher *pusher = keeper;
	LOCK_SCOPE(&pusher->lock);
	if (now_ns < pusher->cut_due_ns)
		return is_profile_full(pusher) && now_ns - last_cut_ns >= NS_PER_SECOND ? ROTATE_PROFILE : ROTATE_NONE;
	pusher->cut_due_ns = next_due_ns(pusher->cut_due_ns, pusher->settings->push_interval_ns, now_ns);
	return ROTATE_PROFILE;
}

static struct error *write_bytes(void *keeper, const uint8_t *bytes, size_t size_bytes)
{
	struct pusher *pusher = keeper;
	LOCK_SCOPE(&pusher->lock);
	backlog_write(&pusher->queue, bytes, size_bytes);
	return NULL;
}

/* With the lock held. */
static void queue_profile(struct pusher *pusher)
{
	struct backlog *queue = &pusher->queue;
	backlog_close_part(queue);
	while (arrlen(queue->parts) > 1 && queue->size_bytes > pusher->settings->push_queue_bytes) {
		struct backlog_part oldest = backlog_take(queue);
		count_drop(pusher, &oldest, "the server is too slow, and the queue is full (raise --push-queue)");
		arrfree(oldest.bytes);
	}
	pthread_cond_signal(&pusher->changed);
}

static struct error *end_segment(void *keeper, const struct session *session)
{
	struct pusher *pusher = keeper;
	LOCK_SCOPE(&pusher->lock);
	backlog_end_segment(&pusher->queue, session);
	if (session->end_ns >= pusher->queue_due_ns || is_profile_full(pusher))
		queue_profile(pusher);
	pusher->queue_due_ns = next_due_ns(pusher->queue_due_ns, pusher->settings->push_interval_ns, session->end_ns);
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

static void await_sender(struct pusher *pusher, struct recorder *recorder, uint64_t wait_ns)
{
	LOCK_SCOPE(&pusher->lock);
	for (uint64_t end_ns = monotonic_ns() + wait_ns;
	     !pusher->is_sender_done && monotonic_ns() < end_ns && !recorder_take_repeated_signal(recorder);) {
		struct timespec deadline = timespec_from_ns(MIN(monotonic_ns() + SIGNAL_CHECK_NS, end_ns));
		pthread_cond_clockwait(&pusher->changed, &pusher->lock, CLOCK_MONOTONIC, &deadline);
	}
}

/* What is left in the closed queue fails at once, and is counted. */
static void cancel_sender(struct pusher *pusher)
{
	if (!pusher->has_sender)
		return;
	pyroscope_cancel(pusher->client);
	pthread_join(pusher->sender, NULL);
	pusher->has_sender = false;
}

static struct error *deliver(void *keeper, struct recorder *recorder)
{
	struct pusher *pusher = keeper;
	uint64_t wait_ns = pusher->settings->server.timeout_ns ?: LAST_WAIT_NS;
	print_status("Sending the last profiles, for up to %s (Ctrl-C again drops them)",
	             format_duration(wait_ns).text);
	close_queue(pusher);
	await_sender(pusher, recorder, wait_ns);
	cancel_sender(pusher);
	struct pyroscope_totals sent = pyroscope_totals(pusher->client);
	print_line("Pushed %s profile%s in %s request%s (%s), dropped %s", format_count(pusher->sent_count).text,
	           plural(pusher->sent_count), format_count(sent.requests).text, plural(sent.requests),
	           format_size(sent.sent_bytes).text,
	           pusher->dropped_count ? format_count(pusher->dropped_count).text : "none");
	if (!pusher->dropped_count)
		return NULL;
	if (!pusher->sent_count && !pusher->settings->output)
		return error_new("no profile reached the server, and no file was written (-o keeps one too)");
	print_warning("the server lacks %s of the recording", format_duration(pusher->dropped_ns).text);
	return NULL;
}

static void free_pusher(void *keeper)
{
	struct pusher *pusher = keeper;
	close_queue(pusher);
	cancel_sender(pusher);
	pyroscope_free(pusher->client);
	backlog_deinit(&pusher->queue);
	strings_free(pusher->notices);
	free(pusher);
}

const struct keeper_type pushing_keeper = {
	.create = create,
	.free = free_pusher,
	.write = write_bytes,
	.end_segment = end_segment,
	.start = start,
	.describe = describe,
	.step = step,
	.deliver = deliver,
};
