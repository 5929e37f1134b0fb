#include <string.h>

#include "base/array.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "export/format.h"
#include "report/losses.h"

struct export_settings {
	unsigned format;
	const char *output_path;
	bool full;
	struct reading_settings reading;
};

static const char *format_name_at(size_t index)
{
	const struct export_format *format = export_format_at(index);
	return format ? format->name : NULL;
}

static const struct option_spec options[] = {
	{ "format", 'f', OPTION_CHOICE(struct export_settings, format), .choice_at = format_name_at,
	  .value_name = "FORMAT",
	  .help = "The format; by default the one that the extension of -o implies, or else speedscope" },
	{ "output", 'o', OPTION_STRING(struct export_settings, output_path), .value_name = "FILE",
	  .completion = COMPLETE_FILE, .help = "Where to write it; - is stdout" },
	{ "full", OPTION_FLAG(struct export_settings, full),
	  .help = "Do not reduce the output, even if it may be too large for a viewer" },
	{ 0 },
};

static const char *default_path(const struct export_format *format)
{
	bool to_stdout = format->uses_stdout == STDOUT_ALWAYS ||
	                 (format->uses_stdout == STDOUT_UNLESS_TERMINAL && !is_terminal(stdout));
	return to_stdout ? "-" : format->file_name;
}

static struct error *write_export(const struct invocation *invocation, const struct export_format *format,
                                  const char *path)
{
	const struct export_settings *settings = invocation->settings;
	AUTO_READING struct reading reading = { 0 };
	TRY(reading_open(&reading, &settings->reading, invocation->operands, invocation->operand_count));
	AUTO(atomic_file_free) struct atomic_file *file = NULL;
	TRY(open_unless_recording(path, &file));

	ARRAY(char *) losses = describe_losses(recording_session(reading.recording));
	struct export_request request = {
		.query = reading.query,
		.out = atomic_file_stream(file),
		.full = settings->full,
		.warnings = losses,
	};
	struct error *error = format->write(&request);
	strings_free(losses);
	return error ? error : atomic_file_commit(file);
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct export_settings *settings = invocation->settings;
	const struct export_format *format = export_format_at(settings->format);
	if (settings->output_path && !invocation_has(invocation, "format"))
		format = export_format_of_path(settings->output_path);
	const char *path = settings->output_path ? settings->output_path : default_path(format);

	TRY(write_export(invocation, format, path));
	if (strcmp(path, "-") != 0 && format->advice)
		print_line("Wrote %s: %s", path, format->advice);
	return NULL;
}

const struct command export_command = {
	.name = "export",
	.summary = "Write a recording for speedscope or another viewer",
	.usage = "[OPTIONS] [FILE...]",
	.description = "Writes stacks and spans in a format that other tools read. Without -o, speedscope goes to "
	               "spperf.speedscope.json and the other formats go to stdout. If stdout is a terminal, every format "
	               "except folded goes to a file instead.\n"
	               "Output that would be too large for its viewer is reduced, with a notice. Narrow the selection to see "
	               "the detail, or keep everything with --full.",
	.examples = {
		{ "spperf export", "Write spperf.speedscope.json" },
		{ "spperf export --span frame --pick slowest", "Show the worst frame across all threads" },
		{ "spperf export -f html -o report.html", "Make one page to send to a colleague" },
		{ "spperf export -f folded --profile off-cpu", "Print where the threads waited" },
	},
	.operands = OPERANDS_RECORDINGS,
	.groups = { { "Options", options, 0 }, READING_GROUP(struct export_settings, reading) },
	.settings_bytes = sizeof(struct export_settings),
	.run = run,
};
