/*
 * Keeps the recent past in memory, as short segments, and dumps it when asked to. The capture's thread decides on a
 * dump and cuts a segment that ends a file; the thread that writes makes the dump once that segment has its names.
 */
#include <ctype.h>
#include <stdatomic.h>

#include "base/units.h"
#include "cli/record_summary.h"
#include "cli/terminal.h"
#include "recorder/file_series.h"
#include "recorder/outputs/output.h"
#include "recorder/triggers.h"

/* Only whole segments are dropped, so a dump exceeds the window by up to one. Each repeats the names that it needs. */
#define SEGMENTS_PER_WINDOW 8
#define SHORTEST_SEGMENT_NS (200 * NS_PER_MS)
#define LONGEST_SEGMENT_NS (10 * NS_PER_SECOND)

/* What a dump holds at least, before and after the span that fired it. */
#define MARGIN_NS (250 * NS_PER_MS)

/* A span is known to be slow only a while after its end, and its window is kept for that long. */
#define HINDSIGHT_NS (2 * TRIGGER_DELAY_NS)

/* How much further back than the window the start of an open span with a trigger is kept. */
#define HOLD_LIMIT_NS (300 * NS_PER_SECOND)

struct dump {
	uint64_t from_ns;
	/* When it is to be cut, or 0 if there is no such dump. */
	uint64_t due_ns;
	/* Empty if it was asked for by a signal. */
	struct firing firing;
};

struct flight {
	const struct keeping_settings *settings;
	const struct user *user;
	struct triggers *triggers;

	/* These belong to the capture's thread. */
	bool is_requested;
	uint64_t cooldown_end_ns;
	uint64_t slow_count;
	uint64_t skipped_count;

	/* Guards the two below. */
	pthread_mutex_t lock;
	struct dump triggered;
	/* An array of the dumps that wait for their last segment. */
	ARRAY(struct dump) cut;

	/* These belong to the thread that writes. */
	struct backlog backlog;
	struct file_series *series;
	uint64_t dump_count;
	uint64_t failure_count;
	bool was_short_of_memory;
	/* Written since the last cut for its sake. */
	_Atomic uint64_t fresh_bytes;
};

static uint64_t earlier_by(uint64_t time_ns, uint64_t duration_ns)
{
	return time_ns - MIN(time_ns, duration_ns);
}

static struct error *create(const struct keeping_settings *settings, const struct user *user, void **keeper)
{
	struct flight *flight = *keeper = NEW(struct flight);
	flight->settings = settings;
	flight->user = user;
	flight->series = file_series_create(settings->output, settings->keep, user);
	pthread_mutex_init(&flight->lock, NULL);
	TRY(triggers_create(settings->triggers, &flight->triggers));
	TRY(file_series_check(flight->series));
	AUTO(recording_file_free) struct recording_file *trial = NULL;
	return recording_file_open(settings->output, user, &trial);
}

static void free_flight(void *keeper)
{
	struct flight *flight = keeper;
	triggers_free(flight->triggers);
	arrfree(flight->cut);
	backlog_deinit(&flight->backlog);
	file_series_free(flight->series);
	free(flight);
}

/* Who writes 'request>50' mostly means milliseconds, and would wait for days in vain. */
static struct error *start(void *keeper, __attribute__((unused)) uint64_t now_ns)
{
	FOR_EACH(rule, ((struct flight *)keeper)->settings->triggers)
		if (isdigit((unsigned char)(*rule)[strlen(*rule) - 1]))
			print_notice("--trigger '%s' has no unit, so it means seconds (add ms or s)", *rule);
	return NULL;
}

static char *describe(const void *keeper)
{
	const struct keeping_settings *settings = ((const struct flight *)keeper)->settings;
	return format_string("keeps the last %s, which %skill -USR1 %d dumps",
	                     format_duration(settings->flight_ns).text, settings->triggers ? "a trigger or " : "",
	                     getpid());
}

static void observe(void *keeper, const struct catalog *catalog, const struct event *event)
{
	triggers_observe(((struct flight *)keeper)->triggers, catalog, event);
}

static void request(void *keeper)
{
	((struct flight *)keeper)->is_requested = true;
}

/* During the cooldown, a slow span waits for the next dump, if the window can hold it for that long. */
static void take_firing(struct flight *flight, struct firing firing, uint64_t now_ns)
{
	struct dump *dump = &flight->triggered;
	uint64_t window_ns = flight->settings->flight_ns;
	flight->slow_count += firing.count;
	if (!firing.count)
		return;
	if (!dump->due_ns && now_ns < earlier_by(flight->cooldown_end_ns, MAX(window_ns, NS_PER_SECOND))) {
		flight->skipped_count += firing.count;
		return;
	}
	if (!dump->due_ns) {
		dump->due_ns = MAX(firing.end_ns + MARGIN_NS, flight->cooldown_end_ns);
		dump->from_ns = earlier_by(dump->due_ns, MARGIN_NS + window_ns);
	}
	dump->from_ns = MIN(dump->from_ns, earlier_by(firing.earliest_ns, MARGIN_NS));
	firing_merge(&dump->firing, firing);
}

static enum rotation_kind step(void *keeper, uint64_t now_ns, uint64_t last_cut_ns)
{
	struct flight *flight = keeper;
	const struct keeping_settings *settings = flight->settings;
	LOCK_SCOPE(&flight->lock);
	take_firing(flight, triggers_take(flight->triggers, now_ns), now_ns);
	if (flight->is_requested) {
		arrput(flight->cut, (struct dump){ .from_ns = earlier_by(now_ns, settings->flight_ns) });
		flight->is_requested = false;
		return ROTATE_FILE;
	}
	if (flight->triggered.due_ns && now_ns >= flight->triggered.due_ns) {
		arrput(flight->cut, flight->triggered);
		flight->triggered = (struct dump){ 0 };
		flight->cooldown_end_ns = now_ns + settings->cooldown_ns;
		return ROTATE_FILE;
	}
	uint64_t length_ns =
		MIN(MAX(settings->flight_ns / SEGMENTS_PER_WINDOW, SHORTEST_SEGMENT_NS), LONGEST_SEGMENT_NS);
	if (now_ns - last_cut_ns < length_ns && flight->fresh_bytes < settings->flight_bytes / SEGMENTS_PER_WINDOW)
		return ROTATE_NONE;
	flight->fresh_bytes = 0;
	return ROTATE_SEGMENT;
}

static struct error *write_bytes(void *keeper, const uint8_t *bytes, size_t size_bytes)
{
	struct flight *flight = keeper;
	backlog_write(&flight->backlog, bytes, size_bytes);
	flight->fresh_bytes += size_bytes;
	return NULL;
}

/* The newest parts of the backlog. */
struct excerpt {
	const struct backlog_part *parts;
	size_t count;
	uint64_t size_bytes;
};

static struct excerpt excerpt_from(const struct backlog *backlog, uint64_t from_ns)
{
	struct excerpt excerpt = { .parts = backlog->parts + arrlen(backlog->parts) };
	do {
		excerpt.parts--;
		excerpt.count++;
		excerpt.size_bytes += arrlenu(excerpt.parts->bytes);
	} while (excerpt.parts > backlog->parts && excerpt.parts->start_ns > from_ns);
	return excerpt;
}

static char *describe_size(struct excerpt excerpt)
{
	return format_string("%s, %s",
	                     format_duration(excerpt.parts[excerpt.count - 1].end_ns - excerpt.parts->start_ns).text,
	                     format_size(excerpt.size_bytes).text);
}

static char *describe_cause(const struct firing *firing, struct excerpt excerpt)
{
	if (!firing->count)
		return copy_string("on SIGUSR1");
	uint64_t more = firing->count - 1;
	AUTO_FREE char *others =
		format_string(", and %s more span%s slow", format_count(more).text, more == 1 ? " was" : "s were");
	return format_string("because '%s' took %s%s%s", firing->trigger->span,
	                     format_duration(firing->end_ns - firing->start_ns).text, more ? others : "",
	                     firing->earliest_ns < excerpt.parts->start_ns ? "; its start was too long ago to be kept"
	                                                                   : "");
}

/* A full disk may have room again by the next dump, so a failure does not end the recording. */
static void write_dump(struct flight *flight, const struct dump *dump)
{
	struct excerpt excerpt = excerpt_from(&flight->backlog, dump->from_ns);
	AUTO_FREE char *size = describe_size(excerpt);
	AUTO_FREE char *cause = describe_cause(&dump->firing, excerpt);
	struct error *error = file_series_add(flight->series, excerpt.parts, excerpt.count, NULL);
	if (error)
		print_warning("the dump %s is lost: %s", cause, error_message(error));
	else
		print_line("Wrote %s (%s) %s", arrlast(file_series_paths(flight->series)), size, cause);
	++*(error ? &flight->failure_count : &flight->dump_count);
	error_free(error);
}

/* False for the last segment of the run, which no dump was cut for. */
static bool take_cut_dump(struct flight *flight, struct dump *dump)
{
	LOCK_SCOPE(&flight->lock);
	if (!arrlen(flight->cut))
		return false;
	*dump = flight->cut[0];
	arrdel(flight->cut, 0);
	return true;
}

/* The earliest moment that a dump may yet ask for. */
static uint64_t horizon_ns(struct flight *flight, uint64_t now_ns)
{
	uint64_t window_start_ns = earlier_by(now_ns, flight->settings->flight_ns);
	if (!flight->settings->triggers)
		return window_start_ns;
	LOCK_SCOPE(&flight->lock);
	uint64_t open_ns = triggers_earliest_start_ns(flight->triggers, earlier_by(window_start_ns, HOLD_LIMIT_NS));
	uint64_t from_ns = MIN(earlier_by(window_start_ns, HINDSIGHT_NS), earlier_by(open_ns, MARGIN_NS));
	if (flight->triggered.due_ns)
		from_ns = MIN(from_ns, flight->triggered.from_ns);
	FOR_EACH(dump, flight->cut)
		from_ns = MIN(from_ns, dump->from_ns);
	return from_ns;
}

static void limit_memory(struct flight *flight, uint64_t now_ns)
{
	if (!backlog_limit(&flight->backlog, flight->settings->flight_bytes))
		return;
	uint64_t held_ns = now_ns - flight->backlog.parts->start_ns;
	if (held_ns >= flight->settings->flight_ns || flight->was_short_of_memory)
		return;
	flight->was_short_of_memory = true;
	print_warning("only the last %s fit in %s, so dumps are shorter than the window (raise --flight-memory)",
	              format_duration(held_ns).text, format_size(flight->settings->flight_bytes).text);
}

static struct error *end_segment(void *keeper, const struct session *session)
{
	struct flight *flight = keeper;
	backlog_end_segment(&flight->backlog, session);
	backlog_close_part(&flight->backlog);
	struct dump dump;
	if (session->ended_cleanly && take_cut_dump(flight, &dump))
		write_dump(flight, &dump);
	backlog_drop_before(&flight->backlog, horizon_ns(flight, session->end_ns));
	limit_memory(flight, session->end_ns);
	return NULL;
}

static void print_tally(struct flight *flight)
{
	ARRAY(char *) doubts = triggers_doubts(flight->triggers);
	FOR_EACH(doubt, doubts)
		print_warning("%s", *doubt);
	strings_free(doubts);
	if (flight->settings->triggers)
		print_line("Triggers found %s slow span%s", format_count(flight->slow_count).text,
		           plural(flight->slow_count));
	if (flight->skipped_count)
		print_line("No dump was written for %s of them (lower --cooldown)",
		           format_count(flight->skipped_count).text);
	uint64_t kept = arrlenu(file_series_paths(flight->series));
	if (kept < flight->dump_count)
		print_line("Kept the last %s of %s dumps (--keep keeps more)", format_count(kept).text,
		           format_count(flight->dump_count).text);
}

static struct error *write_excerpt(struct recording_file *file, struct excerpt excerpt)
{
	TRY(recording_file_write_parts(file, excerpt.parts, excerpt.count));
	TRY(recording_file_publish(file));
	return recording_file_finish(file);
}

/* There will be no later chance, so a window that cannot go to its path goes elsewhere. */
static struct error *save_last_window(struct flight *flight, struct excerpt excerpt, struct recording_file **file)
{
	struct error *error =
		recording_file_open(flight->settings->output, flight->user, file) ?: write_excerpt(*file, excerpt);
	if (!error)
		return NULL;
	print_warning("%s", error_message(error));
	error_free(error);
	recording_file_free(TAKE(*file));
	return error_prefix(recording_file_open_elsewhere(flight->user, file) ?: write_excerpt(*file, excerpt),
	                    "the window is lost");
}

static struct error *finish(void *keeper, const struct totals *totals)
{
	struct flight *flight = keeper;
	const struct keeping_settings *settings = flight->settings;
	uint64_t from_ns = earlier_by(totals->session.end_ns, settings->flight_ns);
	take_firing(flight, triggers_take(flight->triggers, UINT64_MAX), totals->session.end_ns);
	flight->triggered.from_ns = MIN(flight->triggered.from_ns, from_ns);
	if (flight->triggered.due_ns)
		write_dump(flight, &flight->triggered);
	if (flight->is_requested)
		write_dump(flight, &(struct dump){ .from_ns = from_ns });
	print_tally(flight);

	struct excerpt excerpt = excerpt_from(&flight->backlog, from_ns);
	AUTO(recording_file_free) struct recording_file *file = NULL;
	TRY(save_last_window(flight, excerpt, &file));
	AUTO_FREE char *size = describe_size(excerpt);
	TRY(report_result(totals, settings->output, recording_file_path(file), size));
	if (flight->failure_count)
		return error_new("%s dump%s could not be written", format_count(flight->failure_count).text,
		                 plural(flight->failure_count));
	return NULL;
}

const struct keeper_type flight_keeper = {
	.create = create,
	.free = free_flight,
	.write = write_bytes,
	.end_segment = end_segment,
	.observe = observe,
	.start = start,
	.describe = describe,
	.request = request,
	.step = step,
	.finish = finish,
};
