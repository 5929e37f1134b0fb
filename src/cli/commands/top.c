#include "tui/top.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/recorder_console.h"
#include "cli/recorder_options.h"
#include "recorder/file_series.h"
#include "tui/screen.h"

struct top_settings {
	struct recorder_settings recorder;
	const char *output;
	uint64_t window_ns;
	uint64_t interval_ns;
	bool shows_interpreter_frames;
};

static const struct option_spec options[] = {
	{ "window", OPTION_DURATION(struct top_settings, window_ns), .minimum = 100 * NS_PER_MS,
	  .maximum = 600 * NS_PER_SECOND, .default_text = "5s", .help = "Show the most recent period of this length" },
	{ "interval", OPTION_DURATION(struct top_settings, interval_ns), .minimum = 100 * NS_PER_MS,
	  .maximum = 60 * NS_PER_SECOND, .default_text = "1s", .help = "Refresh this often" },
	{ "output", 'o', OPTION_STRING(struct top_settings, output), .value_name = "FILE",
	  .default_text = DEFAULT_RECORDING, .completion = COMPLETE_FILE,
	  .help = "Save windows to numbered files named after this" },
	{ "interpreter-frames", OPTION_FLAG(struct top_settings, shows_interpreter_frames),
	  .help = INTERPRETER_FRAMES_HELP },
	{ 0 },
};

/* The recorder and the terminal UI, which know nothing of each other and are connected here. */
struct top_session {
	const struct top_settings *settings;
	struct recorder_console console;
	struct top_worker *worker;
	struct recorder *recorder;
	struct file_series *series;
	bool has_user_quit;
};

static struct error *step(void *context, int input_fd, uint64_t timeout_ns, enum top_event *out)
{
	struct top_session *top = context;
	enum recorder_event event;
	TRY(recorder_step(top->recorder, input_fd, timeout_ns, &event));
	*out = event == RECORDER_EVENT_END       ? TOP_EVENT_END
	       : event == RECORDER_EVENT_SIGUSR1 ? TOP_EVENT_SAVE
	                                         : TOP_EVENT_NONE;
	return NULL;
}

static void rotate(void *context)
{
	struct top_session *top = context;
	capture_rotate(recorder_capture(top->recorder), ROTATE_FILE);
}

static struct error *save(void *context, const struct backlog_part *segments, const char **path)
{
	struct top_session *top = context;
	TRY(file_series_check(top->series));
	TRY(file_series_add(top->series, segments, 1, NULL));
	*path = arrlast(file_series_paths(top->series));
	return NULL;
}

static struct error *attach_and_watch(struct top_session *top, const struct user *user)
{
	TRY(recorder_create(&top->settings->recorder, user, top_worker_sink(top->worker), &top->console.listener,
	                    &top->recorder));
	TRY(recorder_block_signals(top->recorder));
	TRY(recorder_attach(top->recorder));
	TRY(recorder_start(top->recorder, 0));
	struct top_recording recording = {
		.target = recorder_target(top->recorder), .context = top, .step = step, .rotate = rotate, .save = save
	};
	return top_run(&recording, top->worker, top->settings->interval_ns, &top->has_user_quit);
}

/* Runs after the screen has closed, and repeats the notices that disappeared with it. */
static struct error *finish(struct top_session *top)
{
	struct totals totals;
	struct error *error = recorder_finish(top->recorder, &totals);
	const char *notice;
	for (size_t i = 0; (notice = top_worker_notice(top->worker, i)); i++)
		print_notice("%s", notice);
	print_losses(&totals.session);
	FOR_EACH(path, file_series_paths(top->series))
		print_line("Saved %s", *path);
	if (!top->has_user_quit)
		print_line("Watched %s for %s", totals.session.target,
		           format_duration(totals.session.end_ns - totals.session.start_ns).text);
	totals_deinit(&totals);
	return error;
}

static struct error *run_session(struct top_session *top, const struct user *user, int *exit_status)
{
	TRY(top_worker_create(top->settings->window_ns, memory_for_output(&top->settings->recorder.capture.memory),
	                      top->settings->shows_interpreter_frames, &top->worker));
	screen_restore_on_fatal_signals();
	TRY(screen_open());
	struct error *error = attach_and_watch(top, user);
	screen_close();
	if (!error)
		*exit_status = conclude_recording(top->recorder, finish(top));
	return error;
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	struct top_settings *settings = invocation->settings;
	const struct capture_options *capture = &settings->recorder.capture;
	if (!settings->recorder.pids && !capture->cgroup_path && !capture->whole_machine)
		return error_usage("nothing to watch (give -p PID, --cgroup PATH or -a)");
	if (settings->interval_ns > settings->window_ns && invocation_has(invocation, "interval"))
		return error_usage("--interval is longer than --window (raise that too)");
	settings->interval_ns = MIN(settings->interval_ns, settings->window_ns);
	settings->recorder.capture.memory.output_holds_segments = true;
	settings->recorder.capture.memory.segments_end_files = true;
	TRY(recorder_check(&settings->recorder));

	struct user user;
	user_init(&user);
	struct top_session top = { .settings = settings };
	recorder_console_init(&top.console);
	top.series = file_series_create(settings->output, 0, &user, &top.console.listener);
	struct error *error = run_session(&top, &user, &invocation->exit_status);
	recorder_free(top.recorder);
	top_worker_free(top.worker);
	file_series_free(top.series);
	user_deinit(&user);
	return error;
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch the hot functions and spans of a running program",
	.usage = "[OPTIONS] -p PID[,PID]\n[OPTIONS] --cgroup PATH\n[OPTIONS] -a",
	.description = "Shows the hot functions of the last seconds, the callers of the selected one, and the percentiles of each span. "
		       "It ends when all targets have exited.\n"
		       "Keys: q quits, p pauses, s sorts, / filters, Tab goes to the next list, Enter opens a caller or a span, "
		       "w saves the window as a recording, and ? lists all keys.",
	.examples = {
		{ "sudo spperf top -p 4182", "Watch a process" },
		{ "sudo spperf top --off-cpu --window 30s -p 4182", "Watch the last 30 seconds; the m key switches to waits" },
	},
	.groups = {
		{ "Targets", target_options, offsetof(struct top_settings, recorder) },
		{ "Options", options, 0 },
		{ "Sampling", sampling_options, offsetof(struct top_settings, recorder) },
		{ "More to record", source_options, offsetof(struct top_settings, recorder) },
		{ "Spans without markers", probe_options, offsetof(struct top_settings, recorder) },
	},
	.settings_bytes = sizeof(struct top_settings),
	.run = run,
};
