#include "base/clock.h"
#include "base/units.h"
#include "cli/pushing.h"
#include "cli/record_summary.h"
#include "cli/terminal.h"
#include "recorder/outputs/outputs.h"
#include "recorder/recorder.h"

/* A step ends early whenever a target maps a file, which can be thousands of times a second. */
#define STATUS_INTERVAL_NS (50 * NS_PER_MS)

struct settings {
	struct recorder_settings recorder;
	struct keeping_settings keeping;
	uint64_t duration_ns;
	uint64_t delay_ns;
};

static const struct option_spec options[] = {
	{ "output", 'o', OPTION_STRING(struct settings, keeping.output), .value_name = "FILE",
	  .preset = DEFAULT_RECORDING, .completion = COMPLETE_FILE,
	  .help = "Write the recording here; an earlier one is kept as FILE.old" },
	{ "duration", 'd', OPTION_DURATION(struct settings, duration_ns), .minimum = 1,
	  .help = "Stop recording after this long; a launched command runs on, and is waited for" },
	{ "delay", OPTION_DURATION(struct settings, delay_ns), .help = "Wait this long before recording" },
	{ 0 },
};

static void announce(struct recorder *recorder, const struct keeping *keeping, const struct settings *settings)
{
	AUTO_FREE char *ways = keeping_describe(keeping);
	const char *then = settings->recorder.command ? ", and then waits for the command" : "";
	AUTO_FREE char *ending =
		settings->duration_ns
			? format_string("%sstops after %s%s", ways, format_duration(settings->duration_ns).text, then)
			: format_string("%sCtrl-C stops", ways);
	recorder_announce(recorder, ending);
}

static struct error *keep_recording(struct recorder *recorder, struct keeping *keeping, uint64_t duration_ns)
{
	uint64_t now_ns = monotonic_ns(), end_ns = duration_ns ? now_ns + duration_ns : UINT64_MAX;
	for (uint64_t next_status_ns = 0;;) {
		enum recorder_news news;
		TRY(recorder_step(recorder, -1, MAX(end_ns, now_ns) - now_ns, &news));
		if (news == NEWS_USER_SIGNAL)
			keeping_request(keeping);
		if (news == NEWS_END || monotonic_ns() >= end_ns)
			return NULL;
		keeping_step(keeping, recorder_capture(recorder), end_ns);
		now_ns = monotonic_ns();
		if (now_ns >= next_status_ns) {
			print_record_status(recorder_capture(recorder));
			next_status_ns = now_ns + STATUS_INTERVAL_NS;
		}
	}
}

static struct error *record(struct recorder *recorder, struct keeping *keeping, const struct settings *settings)
{
	TRY(recorder_start(recorder, settings->delay_ns));
	TRY(keeping_start(keeping));
	announce(recorder, keeping, settings);

	struct error *error = keep_recording(recorder, keeping, settings->duration_ns);
	struct totals totals;
	struct error *output_error = recorder_finish(recorder, &totals);
	/* Whatever else ended the recording, an output that is whole is worth saving. */
	if (!output_error) {
		print_record_summary(&totals);
		output_error = keeping_finish(keeping, recorder, &totals);
	}
	if (error && output_error && strcmp(error_message(error), error_message(output_error)) != 0)
		print_notice("%s", error_message(output_error));
	error = error_first(error, output_error);
	totals_deinit(&totals);
	return error;
}

static struct error *attach_and_record(struct invocation *invocation, const struct user *user)
{
	const struct settings *settings = invocation->settings;
	AUTO(keeping_free) struct keeping *keeping = NULL;
	TRY(keeping_create(&settings->keeping, user, &keeping));
	AUTO(recorder_free) struct recorder *recorder = NULL;
	TRY(recorder_create(&settings->recorder, user, keeping_output(keeping), &recorder));
	invocation->exit_status = recorder_conclude(recorder, record(recorder, keeping, settings));
	return NULL;
}

static struct error *run(struct invocation *invocation)
{
	struct settings *settings = invocation->settings;
	settings->recorder.command = invocation->operand_count ? invocation->operands : NULL;
	TRY(keeping_check(&settings->keeping, invocation));
	keeping_plan_memory(&settings->keeping, invocation, &settings->recorder.capture.memory);
	const struct keeping_settings *keeping = &settings->keeping;
	settings->recorder.capture.is_low_memory = keeping->flight_ns || keeping->rotate_ns || keeping->server.url;
	TRY(recorder_check(&settings->recorder));
	struct user user;
	user_init(&user);
	struct error *error = attach_and_record(invocation, &user);
	user_deinit(&user);
	return error;
}

const struct command record_command = {
	.name = "record",
	.summary = "Record the stacks and spans of a running program, or of a command",
	.usage = "[OPTIONS] -p PID[,PID]\n[OPTIONS] -- COMMAND [ARGUMENT...]\n[OPTIONS] --cgroup PATH\n[OPTIONS] -a",
	.description = "Samples every thread of the targets and of their children, with complete stacks, and reads the spans that they mark. "
		       "Ctrl-C, -d or the targets' exit ends it. Once everything is attached, it prints one line that starts with \"Recording\".\n"
		       "Under sudo, the recording belongs to you, and a command runs as you. With a command, spperf waits for it, "
		       "passes on the signals that it is sent, and exits with its status.\n"
		       "To leave it running, use --flight or --rotate, which write numbered files beside -o, or --push. "
		       "--push goes with either, and by itself writes a file only if -o is given.",
	.examples = {
		{ "sudo spperf record -p 4182", "Record a running process until Ctrl-C" },
		{ "sudo spperf record --off-cpu -d 30s -p 4182", "Record its waits too, for 30 seconds" },
		{ "sudo spperf record -- ./benchmark --quick", "Record a command from its first instruction" },
		{ "sudo spperf record --flight 10s --trigger 'request>50ms' -p 4182", "Keep the 10 seconds before each slow request" },
		{ "sudo spperf record --rotate 1m --keep 60 -p 4182", "Keep the last hour, in a file for each minute" },
		{ "sudo spperf record --push http://localhost:4040 --name shop -p 4182", "Send profiles to Pyroscope" },
	},
	.operands = OPERANDS_PROGRAM,
	.groups = {
		{ "Targets", target_options, offsetof(struct settings, recorder) },
		{ "Options", options, 0 },
		{ "Sampling", sampling_options, offsetof(struct settings, recorder) },
		{ "More to record", source_options, offsetof(struct settings, recorder) },
		{ "Leaving it running", keeping_options, offsetof(struct settings, keeping) },
		PUSHING_GROUP(struct settings, keeping.server),
	},
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
