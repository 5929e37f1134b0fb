#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/record_summary.h"
#include "cli/terminal.h"
#include "recorder/file_series.h"
#include "recorder/recorder.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "tui/screen.h"
#include "tui/worker.h"

/* How soon a finished analysis is on the screen. */
#define STEP_NS (40 * NS_PER_MS)
#define FIRST_CUT_NS (400 * NS_PER_MS)

struct settings {
	struct recorder_settings recorder;
	const char *output;
	uint64_t window_ns;
	uint64_t interval_ns;
};

static const struct option_spec options[] = {
	{ "window", OPTION_DURATION(struct settings, window_ns), .minimum = 100 * NS_PER_MS,
	  .maximum = 600 * NS_PER_SECOND, .preset = "5s", .help = "Show this much of the past" },
	{ "interval", OPTION_DURATION(struct settings, interval_ns), .minimum = 100 * NS_PER_MS,
	  .maximum = 60 * NS_PER_SECOND, .preset = "1s", .help = "Refresh this often" },
	{ "output", 'o', OPTION_STRING(struct settings, output), .value_name = "FILE", .preset = DEFAULT_RECORDING,
	  .completion = COMPLETE_FILE, .help = "Save windows under numbered names beside this" },
	{ 0 },
};

struct top {
	const struct settings *settings;
	struct feed *feed;
	struct recorder *recorder;
	struct file_series *series;
	struct board board;
	/* An array of the capture's notices. They are said again once the screen is gone. */
	ARRAY(char *) notices;
};

static struct error *write_window(struct top *top, const struct snapshot *snapshot)
{
	TRY(file_series_check(top->series));
	struct backlog_part segments = { 0 };
	put_bytes(&segments.bytes, snapshot->bytes + sizeof(struct file_header),
	          arrlenu(snapshot->bytes) - sizeof(struct file_header));
	struct error *error = file_series_add(top->series, &segments, 1, NULL);
	arrfree(segments.bytes);
	return error;
}

static void save(struct top *top)
{
	const struct snapshot *snapshot = top->board.snapshot;
	struct error *error = snapshot ? write_window(top, snapshot) : error_new("there is no window yet");
	if (error)
		board_say(&top->board, "Not saved: %s", error_message(error));
	else
		board_say(&top->board, "Saved %s (%s)", arrlast(file_series_paths(top->series)),
		          format_size(arrlenu(snapshot->bytes)).text);
	error_free(error);
}

/* Each returns whether the board has changed. */
static bool take_keys(struct top *top, bool *wants_quit)
{
	struct board *board = &top->board;
	bool has_changed = false;
	for (struct key key; !*wants_quit && screen_read_key(&key); has_changed = true) {
		enum wish wish = board_press(board, key);
		*wants_quit = wish == WISH_QUIT;
		if (wish == WISH_SAVE)
			save(top);
		if (wish == WISH_AIM)
			feed_aim(top->feed, &board->focus, board->is_paused ? board->snapshot : NULL);
	}
	return has_changed;
}

static bool take_feed(struct top *top)
{
	char *notice = feed_take_notice(top->feed);
	if (notice) {
		arrput(top->notices, notice);
		board_say(&top->board, "%s", notice);
	}
	struct snapshot *snapshot = feed_take(top->feed);
	if (snapshot)
		board_show(&top->board, snapshot);
	return notice || snapshot;
}

static struct error *watch(struct top *top, bool *wants_quit)
{
	uint64_t cut_ns = monotonic_ns() + MIN(top->settings->interval_ns, FIRST_CUT_NS);
	for (bool has_changed = true; !*wants_quit && !screen_is_gone();) {
		if (has_changed)
			screen_draw(&top->board);
		enum recorder_news news;
		uint64_t now_ns = monotonic_ns();
		TRY(recorder_step(top->recorder, STDIN_FILENO, MIN(MAX(cut_ns, now_ns) - now_ns, STEP_NS), &news));
		if (news == NEWS_END)
			break;
		if (news == NEWS_USER_SIGNAL)
			save(top);
		if (monotonic_ns() >= cut_ns) {
			cut_ns = monotonic_ns() + top->settings->interval_ns;
			capture_rotate(recorder_capture(top->recorder), ROTATE_FILE);
		}
		has_changed = take_keys(top, wants_quit);
		has_changed |= take_feed(top) || news == NEWS_USER_SIGNAL;
	}
	return NULL;
}

static struct error *attach_and_watch(struct top *top, const struct user *user, bool *wants_quit)
{
	TRY(recorder_create(&top->settings->recorder, user, feed_output(top->feed), &top->recorder));
	TRY(recorder_start(top->recorder, 0));
	const char *target = recorder_target(top->recorder);
	AUTO_FREE char *printable = text_printable(target, strlen(target));
	top->board.target = printable;
	board_show(&top->board, NULL);
	return watch(top, wants_quit);
}

static struct error *finish(struct top *top, bool wants_quit)
{
	struct totals totals;
	struct error *error = recorder_finish(top->recorder, &totals);
	for (char *notice; (notice = feed_take_notice(top->feed));)
		arrput(top->notices, notice);
	FOR_EACH(notice, top->notices)
		print_notice("%s", *notice);
	print_losses(&totals.session);
	FOR_EACH(path, file_series_paths(top->series))
		print_line("Saved %s", *path);
	if (!wants_quit)
		print_line("Watched %s for %s", totals.session.target,
		           format_duration(totals.session.end_ns - totals.session.start_ns).text);
	totals_deinit(&totals);
	return error;
}

static struct error *run_top(struct top *top, const struct user *user, int *exit_status)
{
	TRY(feed_create(top->settings->window_ns, memory_for_output(&top->settings->recorder.capture.memory),
	                &top->feed));
	TRY(screen_open());
	bool wants_quit = false;
	struct error *error = attach_and_watch(top, user, &wants_quit);
	screen_close();
	if (!error)
		*exit_status = recorder_conclude(top->recorder, finish(top, wants_quit));
	return error;
}

static struct error *run(struct invocation *invocation)
{
	struct settings *settings = invocation->settings;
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
	struct top top = { .settings = settings, .series = file_series_create(settings->output, 0, &user) };
	struct error *error = run_top(&top, &user, &invocation->exit_status);
	recorder_free(top.recorder);
	feed_free(top.feed);
	board_deinit(&top.board);
	file_series_free(top.series);
	strings_free(top.notices);
	user_deinit(&user);
	return error;
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch the hot functions and spans of a running program",
	.usage = "[OPTIONS] -p PID[,PID]\n[OPTIONS] --cgroup PATH\n[OPTIONS] -a",
	.description = "Shows the hot functions of the last seconds, the callers of the selected one, and the percentiles of each span. "
		       "It ends when the targets do.\n"
		       "Keys: q quits, p pauses, s sorts, / filters, Tab goes to the next list, Enter opens a caller or a span, "
		       "w saves the window as a recording, and ? lists them all.",
	.examples = {
		{ "sudo spperf top -p 4182", "Watch a process" },
		{ "sudo spperf top --off-cpu --window 30s -p 4182", "Watch half a minute; m switches to its waits" },
	},
	.groups = {
		{ "Targets", target_options, offsetof(struct settings, recorder) },
		{ "Options", options, 0 },
		{ "Sampling", sampling_options, offsetof(struct settings, recorder) },
		{ "More to record", source_options, offsetof(struct settings, recorder) },
	},
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
