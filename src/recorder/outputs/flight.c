/*
 * The window is a queue of short segments. A dump takes two steps: the control thread decides on it and rotates with
 * ROTATE_FILE, and the writer thread writes it once that last segment has been symbolized.
 */
#include "recorder/outputs/flight.h"

#include <ctype.h>
#include <stdatomic.h>

#include "base/units.h"
#include "recorder/file_series.h"
#include "recorder/triggers.h"
#include "report/dump_cause.h"

/*
 * Only whole segments are dropped, so a dump can exceed the window by one segment. Shorter segments cost space, because
 * each repeats the names that it uses.
 */
#define SEGMENTS_PER_WINDOW 8
#define SHORTEST_SEGMENT_NS (200 * NS_PER_MS)
#define LONGEST_SEGMENT_NS (10 * NS_PER_SECOND)

/* A dump covers at least this much time before and after the span that triggered it. */
#define MARGIN_NS (250 * NS_PER_MS)

/*
 * Triggers recognize a slow span only some time after its end, so segments are kept this much longer than the window.
 */
#define TRIGGER_SLACK_NS (2 * TRIGGER_DELAY_NS)

/* Limits how often the triggers go through all open spans. Steps can come thousands of times a second. */
#define CHECK_INTERVAL_NS (20 * NS_PER_MS)

/* While a span that has a trigger is open, its start is kept for up to this long beyond the window. */
#define OPEN_SPAN_LIMIT_NS (300 * NS_PER_SECOND)

struct flight_dump {
	uint64_t from_ns;
	/* When to rotate for this dump. It is 0 if no dump is scheduled, and in a dump that SIGUSR1 asked for. */
	uint64_t due_ns;
	/* The slow spans that caused the dump. Its count is 0 if SIGUSR1 did. */
	struct firing firing;
};

struct flight {
	const struct flight_settings *settings;
	const char *path;
	const struct user *user;
	const struct recorder_listener *listener;
	struct triggers *triggers;

	/* Used only by the control thread. */
	bool is_requested;
	uint64_t cooldown_end_ns;
	uint64_t last_step_ns;
	/* The time before which the triggers are not asked again. */
	uint64_t next_check_ns;
	uint64_t slow_count;
	uint64_t skipped_count;

	/* Guards `triggered` and `pending_dumps`. */
	pthread_mutex_t lock;
	/* The dump that triggers have scheduled, and that is not due yet. */
	struct flight_dump triggered;
	/* The dumps for which the capture has rotated, and whose last segment has not reached the writer thread yet. */
	ARRAY(struct flight_dump) pending_dumps;

	/* Used by the writer thread until the capture ends. */
	struct backlog backlog;
	struct file_series *series;
	uint64_t dump_count;
	uint64_t failure_count;
	bool was_short_of_memory;
	/* The bytes written since this output last asked for ROTATE_SEGMENT. The control thread resets it. */
	_Atomic uint64_t bytes_since_rotation;
};

static uint64_t earlier_by(uint64_t time_ns, uint64_t duration_ns)
{
	return time_ns - MIN(time_ns, duration_ns);
}

static void free_flight(void *state)
{
	struct flight *flight = state;
	triggers_free(flight->triggers);
	arrfree(flight->pending_dumps);
	backlog_deinit(&flight->backlog);
	file_series_free(flight->series);
	free(flight);
}

static struct error *start(void *state, uint64_t now_ns)
{
	const struct flight *flight = state;
	triggers_start(flight->triggers, now_ns);
	/* A user who writes 'request>50' usually means milliseconds, and would wait in vain for a request of 50
	 * seconds. */
	FOR_EACH(rule, flight->settings->triggers)
		if (isdigit((unsigned char)(*rule)[strlen(*rule) - 1]))
			listener_message(flight->listener, MESSAGE_NOTICE,
			                 "--trigger '%s' has no unit, so it means seconds (add ms or s)", *rule);
	return NULL;
}

static char *describe(const void *state)
{
	const struct flight_settings *settings = ((const struct flight *)state)->settings;
	return format_string("keeps the last %s, which %skill -USR1 %d dumps",
	                     format_duration(settings->window_ns).text, settings->triggers ? "a trigger or " : "",
	                     getpid());
}

static void observe(void *state, const struct catalog *catalog, const struct event *event)
{
	triggers_observe(((struct flight *)state)->triggers, catalog, event);
}

static void request_file(void *state)
{
	((struct flight *)state)->is_requested = true;
}

/*
 * Adds slow spans to the scheduled dump, or schedules one. During the cooldown the dump is postponed to its end. If
 * that is further away than the length of the window (at least a second), the spans are only counted.
 */
static void schedule_dump(struct flight *flight, struct firing firing, uint64_t now_ns)
{
	struct flight_dump *dump = &flight->triggered;
	uint64_t window_ns = flight->settings->window_ns;
	flight->slow_count += firing.count - firing.repeat_count;
	if (!firing.count)
		return;
	if (!dump->due_ns && now_ns < earlier_by(flight->cooldown_end_ns, MAX(window_ns, NS_PER_SECOND))) {
		flight->skipped_count += firing.count - firing.repeat_count;
		return;
	}
	if (!dump->due_ns) {
		dump->due_ns = MAX(firing.longest.end_ns + MARGIN_NS, flight->cooldown_end_ns);
		dump->from_ns = earlier_by(dump->due_ns, MARGIN_NS + window_ns);
	}
	dump->from_ns = MIN(dump->from_ns, earlier_by(firing.earliest_ns, MARGIN_NS));
	firing_merge(&dump->firing, &firing);
}

/*
 * Schedules a dump for the slow spans that the triggers have found. Open spans are looked for only when they can be
 * dumped at once, so a hang that begins during the cooldown gets its dump afterwards.
 *
 * If the recorder has not run for a while, as after Ctrl-Z, the events of that time are still in the rings, and spans
 * that have ended would seem to be open. The triggers then stay at the earlier time until the rings have been drained.
 */
static void check_triggers(struct flight *flight, uint64_t now_ns)
{
	uint64_t last_step_ns = flight->last_step_ns ?: now_ns;
	flight->last_step_ns = now_ns;
	bool was_stalled = now_ns - last_step_ns > TRIGGER_DELAY_NS;
	bool is_due = now_ns >= flight->next_check_ns;
	if (was_stalled || is_due)
		flight->next_check_ns = now_ns + (was_stalled ? TRIGGER_DELAY_NS : CHECK_INTERVAL_NS);
	if (!is_due)
		return;
	uint64_t check_ns = was_stalled ? last_step_ns : now_ns;
	schedule_dump(flight, triggers_take(flight->triggers, check_ns), now_ns);
	if (now_ns >= MAX(flight->cooldown_end_ns, flight->triggered.due_ns))
		schedule_dump(flight,
		              triggers_take_open(flight->triggers, earlier_by(check_ns, TRIGGER_DELAY_NS),
		                                 TRIGGER_OPEN_GRACE_NS, earlier_by(check_ns, MARGIN_NS)),
		              now_ns);
}

/*
 * Where a dump that no trigger caused begins: at the start of the window, or of a span that hangs. A recording that has
 * neither the begin nor the end of a span does not show the span at all.
 */
static uint64_t window_from_ns(struct flight *flight, uint64_t now_ns)
{
	uint64_t from_ns = earlier_by(now_ns, flight->settings->window_ns);
	uint64_t hang_ns = triggers_earliest_hang_ns(flight->triggers, earlier_by(from_ns, OPEN_SPAN_LIMIT_NS));
	return MIN(from_ns, earlier_by(hang_ns, MARGIN_NS));
}

static enum rotation_kind step(void *state, uint64_t now_ns, uint64_t last_rotation_ns)
{
	struct flight *flight = state;
	const struct flight_settings *settings = flight->settings;
	LOCK_SCOPE(&flight->lock);
	check_triggers(flight, now_ns);
	if (flight->is_requested) {
		arrput(flight->pending_dumps, (struct flight_dump){ .from_ns = window_from_ns(flight, now_ns) });
		flight->is_requested = false;
		return ROTATE_FILE;
	}
	if (flight->triggered.due_ns && now_ns >= flight->triggered.due_ns) {
		arrput(flight->pending_dumps, flight->triggered);
		flight->triggered = (struct flight_dump){ 0 };
		flight->cooldown_end_ns = now_ns + settings->cooldown_ns;
		return ROTATE_FILE;
	}
	uint64_t length_ns =
		MIN(MAX(settings->window_ns / SEGMENTS_PER_WINDOW, SHORTEST_SEGMENT_NS), LONGEST_SEGMENT_NS);
	if (now_ns - last_rotation_ns < length_ns &&
	    flight->bytes_since_rotation < settings->memory_bytes / SEGMENTS_PER_WINDOW)
		return ROTATE_NONE;
	flight->bytes_since_rotation = 0;
	return ROTATE_SEGMENT;
}

static struct error *write_bytes(void *state, const uint8_t *bytes, size_t size_bytes)
{
	struct flight *flight = state;
	backlog_write(&flight->backlog, bytes, size_bytes);
	flight->bytes_since_rotation += size_bytes;
	return NULL;
}

/* The newest parts of the backlog. */
struct backlog_tail {
	const struct backlog_part *parts;
	size_t count;
	uint64_t size_bytes;
};

static struct backlog_tail tail_from(const struct backlog *backlog, uint64_t from_ns)
{
	struct backlog_tail tail = { .parts = backlog->parts + arrlen(backlog->parts) };
	do {
		tail.parts--;
		tail.count++;
		tail.size_bytes += arrlenu(tail.parts->bytes);
	} while (tail.parts > backlog->parts && tail.parts->start_ns > from_ns);
	return tail;
}

static char *describe_size(struct backlog_tail tail)
{
	return format_string("%s, %s", format_duration(tail.parts[tail.count - 1].end_ns - tail.parts->start_ns).text,
	                     format_size(tail.size_bytes).text);
}

/* The parts of a dump's file: its segments, and then its cause. Only the bytes of the last part are its own. */
static ARRAY(struct backlog_part) list_parts(struct flight *flight, struct backlog_tail tail,
                                             const struct dump_cause *cause)
{
	ARRAY(struct backlog_part) parts = NULL;
	memcpy(arraddnptr(parts, tail.count), tail.parts, tail.count * sizeof(*parts));
	uint32_t number = (uint32_t)(flight->dump_count + flight->failure_count);
	struct backlog_part last = backlog_part_for_cause(&arrlast(parts), number, cause);
	arrput(parts, last);
	return parts;
}

static void free_parts(ARRAY(struct backlog_part) parts)
{
	arrfree(arrlast(parts).bytes);
	arrfree(parts);
}

/* A failure does not end the recording, because a full disk may have room again by the next dump. */
static void write_dump(struct flight *flight, const struct flight_dump *dump)
{
	const struct firing *firing = &dump->firing;
	struct backlog_tail tail = tail_from(&flight->backlog, dump->from_ns);
	struct dump_cause stored = { firing->count ? DUMP_TRIGGER : DUMP_SIGNAL, firing->count, firing->longest };
	AUTO_FREE char *size = describe_size(tail);
	AUTO_FREE char *reason = describe_dump_cause(&stored);
	bool lacks_start = firing->count && firing->earliest_ns < tail.parts->start_ns;
	AUTO_FREE char *cause =
		format_string("%s%s", reason, lacks_start ? "; its start was too long ago to be kept" : "");
	ARRAY(struct backlog_part) parts = list_parts(flight, tail, &stored);
	struct error *error = file_series_add(flight->series, parts, arrlenu(parts), NULL);
	free_parts(parts);
	if (error)
		listener_message(flight->listener, MESSAGE_WARNING, "the dump %s is lost: %s", cause,
		                 error_message(error));
	else
		listener_message(flight->listener, MESSAGE_INFO, "Wrote %s (%s) %s",
		                 arrlast(file_series_paths(flight->series)), size, cause);
	++*(error ? &flight->failure_count : &flight->dump_count);
	error_free(error);
}

/* Takes the oldest pending dump. Returns false if there is none, as for the last segment of the run. */
static bool take_pending_dump(struct flight *flight, struct flight_dump *dump)
{
	LOCK_SCOPE(&flight->lock);
	if (!arrlen(flight->pending_dumps))
		return false;
	*dump = flight->pending_dumps[0];
	arrdel(flight->pending_dumps, 0);
	return true;
}

/* The earliest time that a future dump may need. Segments that ended before it can be dropped. */
static uint64_t earliest_needed_ns(struct flight *flight, uint64_t now_ns)
{
	uint64_t window_start_ns = earlier_by(now_ns, flight->settings->window_ns);
	if (!flight->settings->triggers)
		return window_start_ns;
	LOCK_SCOPE(&flight->lock);
	uint64_t open_ns =
		triggers_earliest_start_ns(flight->triggers, earlier_by(window_start_ns, OPEN_SPAN_LIMIT_NS));
	uint64_t from_ns = MIN(earlier_by(window_start_ns, TRIGGER_SLACK_NS), earlier_by(open_ns, MARGIN_NS));
	if (flight->triggered.due_ns)
		from_ns = MIN(from_ns, flight->triggered.from_ns);
	FOR_EACH(dump, flight->pending_dumps)
		from_ns = MIN(from_ns, dump->from_ns);
	return from_ns;
}

static void limit_memory(struct flight *flight, uint64_t now_ns)
{
	if (!backlog_limit(&flight->backlog, flight->settings->memory_bytes))
		return;
	uint64_t held_ns = now_ns - flight->backlog.parts->start_ns;
	if (held_ns >= flight->settings->window_ns || flight->was_short_of_memory)
		return;
	flight->was_short_of_memory = true;
	listener_message(flight->listener, MESSAGE_WARNING,
	                 "only the last %s fit in %s, so dumps are shorter than the window (raise --flight-memory)",
	                 format_duration(held_ns).text, format_size(flight->settings->memory_bytes).text);
}

static struct error *end_segment(void *state, const struct session *session)
{
	struct flight *flight = state;
	backlog_end_segment(&flight->backlog, session);
	backlog_close_part(&flight->backlog);
	struct flight_dump dump;
	if (session->ended_cleanly && take_pending_dump(flight, &dump))
		write_dump(flight, &dump);
	backlog_drop_before(&flight->backlog, earliest_needed_ns(flight, session->end_ns));
	limit_memory(flight, session->end_ns);
	return NULL;
}

static void report_counts(struct flight *flight)
{
	ARRAY(char *) warnings = triggers_warnings(flight->triggers);
	FOR_EACH(warning, warnings)
		listener_message(flight->listener, MESSAGE_WARNING, "%s", *warning);
	strings_free(warnings);
	uint64_t withdrawn = triggers_withdrawn_count(flight->triggers), found = flight->slow_count - withdrawn;
	if (withdrawn)
		listener_message(
			flight->listener, MESSAGE_WARNING,
			"%s span%s that fired while still open had only lost an end, as by an error or a longjmp",
			format_count(withdrawn).text, plural(withdrawn));
	if (flight->settings->triggers)
		listener_message(flight->listener, MESSAGE_INFO, "Triggers found %s slow span%s",
		                 format_count(found).text, plural(found));
	if (flight->skipped_count)
		listener_message(flight->listener, MESSAGE_INFO,
		                 "No dump was written for %s of them (lower --cooldown)",
		                 format_count(flight->skipped_count).text);
	uint64_t kept = arrlenu(file_series_paths(flight->series));
	if (kept < flight->dump_count)
		listener_message(flight->listener, MESSAGE_INFO, "Kept the last %s of %s dumps (--keep keeps more)",
		                 format_count(kept).text, format_count(flight->dump_count).text);
}

static struct error *write_window(struct recording_file *file, ARRAY(const struct backlog_part) parts,
                                  const struct recorder_listener *listener)
{
	TRY(recording_file_write_parts(file, parts, arrlenu(parts)));
	TRY(recording_file_publish(file));
	return recording_file_finish(file, listener);
}

/*
 * If the final window cannot be written to its path, it goes to the fallback directory, because there is no later
 * chance to save it.
 */
static struct error *save_last_window(struct flight *flight, ARRAY(const struct backlog_part) parts,
                                      struct recording_file **file)
{
	struct error *error =
		recording_file_open(flight->path, flight->user, file) ?: write_window(*file, parts, flight->listener);
	if (!error)
		return NULL;
	listener_message(flight->listener, MESSAGE_WARNING, "%s", error_message(error));
	error_free(error);
	recording_file_free(TAKE(*file));
	return error_prefix(recording_file_open_fallback(flight->user, file)
	                            ?: write_window(*file, parts, flight->listener),
	                    "the window is lost");
}

static struct error *finish(void *state, const struct totals *totals)
{
	struct flight *flight = state;
	uint64_t end_ns = totals->session.end_ns;
	struct firing last = triggers_take(flight->triggers, UINT64_MAX);
	struct firing open = triggers_take_open(flight->triggers, end_ns, 0, end_ns);
	firing_merge(&last, &open);
	/* A hang waits for the end of the cooldown, and there is no later time. */
	if (last.longest.is_open)
		flight->cooldown_end_ns = 0;
	schedule_dump(flight, last, end_ns);
	uint64_t from_ns = window_from_ns(flight, end_ns);
	flight->triggered.from_ns = MIN(flight->triggered.from_ns, from_ns);
	if (flight->triggered.due_ns)
		write_dump(flight, &flight->triggered);
	if (flight->is_requested)
		write_dump(flight, &(struct flight_dump){ .from_ns = from_ns });
	report_counts(flight);

	struct backlog_tail tail = tail_from(&flight->backlog, from_ns);
	AUTO(recording_file_free) struct recording_file *file = NULL;
	ARRAY(struct backlog_part) parts = list_parts(flight, tail, &(struct dump_cause){ .reason = DUMP_END });
	struct error *error = save_last_window(flight, parts, &file);
	free_parts(parts);
	TRY(error);
	AUTO_FREE char *size = describe_size(tail);
	TRY(output_report_file(flight->listener, totals, flight->path, recording_file_path(file), size));
	if (flight->failure_count)
		return error_new("%s dump%s could not be written", format_count(flight->failure_count).text,
		                 plural(flight->failure_count));
	return NULL;
}

static const struct output_type flight_output_type = {
	.free = free_flight,
	.write = write_bytes,
	.end_segment = end_segment,
	.observe = observe,
	.start = start,
	.describe = describe,
	.request_file = request_file,
	.step = step,
	.finish = finish,
};

struct error *flight_output_create(const struct flight_settings *settings, const char *path, uint64_t keep_count,
                                   const struct user *user, const struct recorder_listener *listener,
                                   struct output *out)
{
	struct flight *flight = NEW(struct flight);
	*out = (struct output){ &flight_output_type, flight };
	*flight = (struct flight){ .settings = settings,
		                   .path = path,
		                   .user = user,
		                   .listener = listener,
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .series = file_series_create(path, keep_count, user, listener) };
	TRY(triggers_create(settings->triggers, &flight->triggers));
	TRY(file_series_check(flight->series));
	AUTO(recording_file_free) struct recording_file *trial = NULL;
	return recording_file_open(path, user, &trial);
}
