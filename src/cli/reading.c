#include "cli/reading.h"

#include "base/notices.h"
#include "model/distinct_names.h"
#include "model/sampling_notice.h"
#include "query/interpreter_frames.h"
#include "report/losses.h"
#include "symbolize/locations.h"

/* A long run can repeat a notice about its sampling in many segments. */
#define SAMPLING_NOTICE_LIMIT 5

static const char *const profile_names[] = { "cpu", "wall", "off-cpu", "lock", "critical-path", "alloc", "live", NULL };

static const char *pick_at(size_t index)
{
	return index < PICK_END ? pick_names[index] : NULL;
}

const struct option_spec reading_options[] = {
	{ "profile", OPTION_STRING(struct reading_settings, selection.profile), .value_name = "NAME",
	  .choices = profile_names, .completion = COMPLETE_EVENT_SOURCE, .is_once_only = true,
	  .help = "What to measure: cpu, wall, off-cpu, lock, critical-path, alloc, live, or a recorded event" },
	{ "span", OPTION_STRING(struct reading_settings, selection.span), .value_name = "NAME",
	  .completion = COMPLETE_SPAN, .is_once_only = true, .help = "Only what happened inside this span" },
	{ "tag", OPTION_STRING(struct reading_settings, selection.tag), .value_name = "PATTERN",
	  .completion = COMPLETE_TAG, .is_once_only = true,
	  .help = "Only the instances of --span with this tag or route, which may be a pattern such as 'GET /api/*'" },
	{ "trace-id", OPTION_STRING(struct reading_settings, selection.trace_id), .value_name = "ID",
	  .is_once_only = true,
	  .help = "Only the requests with this trace id or traceparent value, or the instances of --span inside them" },
	{ "longer-than", OPTION_DURATION(struct reading_settings, selection.longer_than_ns), .minimum = 1,
	  .help = "Only the instances of --span that lasted longer than this" },
	{ "pick", OPTION_CHOICE(struct reading_settings, selection.pick), .choice_at = pick_at, .value_name = "WHICH",
	  .help = "Which instances of --span to select" },
	{ "all-threads", OPTION_FLAG(struct reading_settings, selection.all_threads),
	  .help = "What every thread did during the chosen instances of --span" },
	{ "thread", OPTION_STRING(struct reading_settings, selection.thread), .value_name = "NAME|TID",
	  .completion = COMPLETE_THREAD, .is_once_only = true,
	  .help = "Only these threads; a name may be a pattern such as 'worker*'" },
	{ "pid", 'p', OPTION_INTEGER(struct reading_settings, pid, 1, UINT32_MAX), .value_name = "PID",
	  .is_once_only = true, .help = "Only this process" },
	{ "from", OPTION_DURATION(struct reading_settings, selection.from_ns),
	  .help = "Only what happened after this time, counted from the start of the recording" },
	{ "to", OPTION_DURATION(struct reading_settings, selection.to_ns), .minimum = 1,
	  .help = "Only what happened before this time, counted from the start of the recording" },
	{ "debug-dir", OPTION_STRINGS(struct reading_settings, debug_directories), .value_name = "DIR",
	  .completion = COMPLETE_DIRECTORY, .help = "Symbolize again with the debug files in this directory" },
	{ "interpreter-frames", OPTION_FLAG(struct reading_settings, shows_interpreter_frames),
	  .help = INTERPRETER_FRAMES_HELP },
	{ 0 },
};

static void print_lines(const struct reading *reading, void (*print)(const char *, ...), ARRAY(char *const) lines)
{
	for (size_t i = 0; i < arrlenu(lines); i++)
		print("%s%s%s", reading->label ? reading->label : "", reading->label ? ": " : "", lines[i]);
}

static void print_sampling_notices(const struct reading *reading)
{
	AUTO_ARRAY(char *) lines = NULL;
	FOR_EACH(notice, recording_notices(reading->recording))
		if (is_sampling_notice(*notice) && arrlen(lines) < SAMPLING_NOTICE_LIMIT)
			arrput(lines, *notice);
	print_lines(reading, print_warning, lines);
}

static void print_new_warnings(struct reading *reading)
{
	ARRAY(char *const) warnings = recording_warnings(reading->recording);
	for (; reading->warnings_shown < arrlenu(warnings); reading->warnings_shown++)
		print_warning("%s", warnings[reading->warnings_shown]);
}

static struct error *symbolize_again(struct reading *reading, ARRAY(const char *const) directories)
{
	struct notices notices = { 0 };
	struct error *error = locations_symbolize_again(recording_catalog(reading->recording), directories,
	                                                arrlenu(directories), &notices);
	print_lines(reading, print_notice, notices.lines);
	notices_clear(&notices);
	return error;
}

static void notice_estimates(struct query *query)
{
	const struct profile *profile = query_profile(query);
	const struct sample_source *source = &query_session(query)->sources[profile->source];
	if (source->multiplexed && profile_is_sampled(profile))
		query_notice(query, "%s shared a hardware counter, and is scaled up from the time that it had one",
		             source->name);
}

static struct error *prepare_stacks(struct reading *reading, const struct reading_settings *settings)
{
	print_new_warnings(reading);
	if (settings->debug_directories)
		TRY(symbolize_again(reading, settings->debug_directories));
	if (!settings->shows_interpreter_frames)
		fold_interpreter_frames(reading->recording);
	return NULL;
}

static struct error *open_files(struct reading *reading, const struct reading_settings *settings,
                                const char *const *paths, size_t path_count)
{
	reading->progress = progress_begin("Reading");
	TRY(recording_open_with_progress(paths, path_count, progress_update, &reading->progress, &reading->recording));
	return prepare_stacks(reading, settings);
}

static struct error *create_query(struct reading *reading, const struct reading_settings *settings)
{
	struct selection selection = settings->selection;
	selection.pid = (uint32_t)settings->pid;
	TRY(query_create(reading->recording, &selection, &reading->query));
	notice_estimates(reading->query);
	if (!reading->shows_losses) {
		ARRAY(char *) losses = describe_losses(recording_session(reading->recording));
		print_lines(reading, print_warning, losses);
		strings_free(losses);
		print_sampling_notices(reading);
	}
	return NULL;
}

struct error *reading_adopt(struct reading *reading, const struct reading_settings *settings)
{
	TRY(prepare_stacks(reading, settings));
	return create_query(reading, settings);
}

struct error *reading_open(struct reading *reading, const struct reading_settings *settings, const char *const *paths,
                           size_t path_count)
{
	TRY(open_files(reading, settings, paths, path_count));
	return create_query(reading, settings);
}

struct error *reading_open_pair(struct reading *old, struct reading *new, const struct reading_settings *settings,
                                const char *const paths[2])
{
	struct reading *const readings[] = { old, new };
	for (size_t i = 0; i < COUNT_OF(readings); i++) {
		readings[i]->label = paths[i];
		struct error *error = open_files(readings[i], settings, &paths[i], 1);
		/* An error from opening the file already names it. A later error does not. */
		TRY(readings[i]->recording ? error_prefix(error, "%s", paths[i]) : error);
	}
	distinct_names_assign_alike(recording_catalog(old->recording), recording_catalog(new->recording));
	TRY(error_prefix(create_query(old, settings), "%s", paths[0]));
	/* If the choice of instances has implied a span, both recordings must use the same one. */
	struct reading_settings same_span = *settings;
	if (!same_span.selection.span)
		same_span.selection.span = query_selection(old->query)->span;
	return error_prefix(create_query(new, &same_span), "%s", paths[1]);
}

void reading_close(struct reading *reading)
{
	if (!reading->recording)
		return;
	progress_end(&reading->progress);
	/* Flush first, so that the notices follow the result if stdout and stderr go to the same place. */
	fflush(stdout);
	print_new_warnings(reading);
	if (reading->query)
		print_lines(reading, print_notice, query_notices(reading->query));
	query_free(TAKE(reading->query));
	recording_free(TAKE(reading->recording));
}
