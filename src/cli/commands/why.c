#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/units.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/recorder_options.h"
#include "cli/recording_run.h"
#include "cli/suggested_commands.h"
#include "cli/why_answer.h"
#include "export/format.h"
#include "recording/reader.h"

#define RECORDING_SUFFIX ".data"
#define REPORT_SUFFIX ".html"

struct why_settings {
	struct recorder_settings recorder;
	struct output_settings outputs;
	struct record_schedule schedule;
	/* The outputs set this once the recording is complete. */
	struct recording_file *finished_file;
	const char *span;
	bool json;
	bool shows_interpreter_frames;
};

static const struct option_spec options[] = {
	{ "duration", 'd', OPTION_DURATION(struct why_settings, schedule.duration_ns), .minimum = 1,
	  .default_text = "10s", .help = "Record for this long, unless Ctrl-C or the exit of all targets comes first" },
	{ "delay", OPTION_DURATION(struct why_settings, schedule.delay_ns), .help = "Wait this long before recording" },
	{ "output", 'o', OPTION_STRING(struct why_settings, outputs.path), .value_name = "FILE",
	  .default_text = DEFAULT_RECORDING, .completion = COMPLETE_FILE,
	  .help = "Write the recording here, and the report beside it, with .html in place of .data; earlier files are "
	          "kept with .old added" },
	{ "span", OPTION_STRING(struct why_settings, span), .value_name = "NAME", .completion = COMPLETE_SPAN,
	  .is_once_only = true,
	  .help = "Explain this span, such as 'redis call', instead of the one that spperf would choose" },
	{ "json", OPTION_FLAG(struct why_settings, json),
	  .help = "Print JSON, for scripts; the output of a launched command then goes to stderr" },
	{ "interpreter-frames", OPTION_FLAG(struct why_settings, shows_interpreter_frames),
	  .help = INTERPRETER_FRAMES_HELP },
	{ 0 },
};

static struct error *check_settings(struct why_settings *settings)
{
	const char *path = settings->outputs.path;
	const char *const *command = settings->recorder.command;
	struct stat status;
	if (strcmp(path, "-") == 0 ||
	    (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
		return error_usage("why reads its recording back, so -o must name a regular file");
	if (path_has_suffix(path, REPORT_SUFFIX) || path_has_suffix(path, ".json"))
		return error_usage("-o names the recording (give -o NAME" RECORDING_SUFFIX
		                   ": the report is then NAME" REPORT_SUFFIX ", and --json prints to stdout)");
	if (command && path_holds_recording(command[0]))
		return error_usage("%s is a recording, and why makes a new one (read it with `spperf explain`)",
		                   command[0]);
	return recorder_check(&settings->recorder);
}

static char *report_path_for(const char *path)
{
	size_t length = strlen(path) - (path_has_suffix(path, RECORDING_SUFFIX) ? strlen(RECORDING_SUFFIX) : 0);
	return format_string("%.*s" REPORT_SUFFIX, (int)length, path);
}

/* If the targets are only a part of a server, says so, and returns the command that records all of it. */
static char *advise_on_other_processes(ARRAY(const uint32_t) pids)
{
	if (!pids)
		return NULL;
	__attribute__((cleanup(server_processes_deinit))) struct server_processes server = server_processes_find(pids);
	if (!server.missing_count)
		return NULL;
	char *command = suggest_why_command(&server);
	print_notice("this leaves out %s of the server's %s processes. To record them all, press Ctrl-C and run:",
	             format_count(server.missing_count).text, format_count(server.count).text);
	print_line("    %s", command);
	return command;
}

/*
 * Returns a stream for what is now stdout, and points stdout at stderr. A launched command can then neither write into
 * the JSON, nor keep its reader waiting.
 */
static struct error *take_stdout(FILE **out)
{
	AUTO_CLOSE int fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	*out = fd < 0 ? NULL : fdopen(fd, "w");
	if (!*out)
		return error_from_errno("cannot write to standard output");
	take_fd(&fd);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	return NULL;
}

/* A reader that has gone, such as `head`, is no failure. */
static struct error *close_output(FILE *out)
{
	struct error *error = flush_stream(out, "to standard output");
	fclose(out);
	if (error && error_errno(error) == EPIPE)
		error_free(TAKE(error));
	return error;
}

static struct error *record_and_answer(const struct why_settings *settings, struct recording_run *recording,
                                       struct why_question question)
{
	AUTO_FREE char *whole_server_command = advise_on_other_processes(settings->recorder.pids);
	TRY(recording_run_record(recording, settings->schedule));
	if (recorder_skipping_signal(recording->recorder)) {
		print_notice("interrupted (the recording is in %s)", recording_file_path(settings->finished_file));
		return NULL;
	}
	TRY(recorder_check_memory());
	question.whole_server_command = whole_server_command;
	question.shows_interpreter_frames = settings->shows_interpreter_frames;
	question.recording = settings->finished_file;
	TRY(why_answer(&question));
	/* As with `record`, a script must not take another file at the path that it gave for this recording. */
	TRY(recording_file_update_path(question.recording));
	const char *path = recording_file_path(question.recording), *wanted_path = settings->outputs.path;
	return strcmp(path, wanted_path) == 0 ? NULL
	                                      : error_new("the recording is in %s, and not in %s", path, wanted_path);
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	struct why_settings *settings = invocation->settings;
	settings->recorder.command = invocation->operand_count ? invocation->operands : NULL;
	settings->recorder.capture.requests = true;
	settings->recorder.capture.are_requests_optional = true;
	settings->schedule.awaits_command = settings->recorder.command != NULL;
	settings->outputs.kept_file = &settings->finished_file;
	TRY(check_settings(settings));

	AUTO_RECORDING_RUN struct recording_run recording = { 0 };
	TRY(recording_run_prepare(&recording, &settings->recorder, &settings->outputs));
	AUTO_FREE char *report_path = report_path_for(settings->outputs.path);
	AUTO(recording_file_free) struct recording_file *html = NULL;
	TRY(recording_file_open_derived(report_path, &recording.user, &html));
	AUTO(fclose) FILE *taken_stdout = NULL;
	if (settings->json && settings->recorder.command)
		TRY(take_stdout(&taken_stdout));
	TRY(recording_run_attach(&recording));

	struct why_question question = { .span = settings->span,
		                         .html = html,
		                         .out = taken_stdout ?: stdout,
		                         .is_json = settings->json,
		                         .recorder = recording.recorder };
	struct error *error = record_and_answer(settings, &recording, question);
	recording_file_free(TAKE(html));
	if (taken_stdout)
		error = error_first(error, close_output(TAKE(taken_stdout)));
	invocation->exit_status = conclude_recording(recording.recorder, error);
	return NULL;
}

const struct command why_command = {
	.name = "why",
	.summary = "Record a server for 10 seconds, and say why its slow requests were slow",
	.usage = "[OPTIONS] -p PID[,PID]\n[OPTIONS] --cgroup PATH\n[OPTIONS] -- COMMAND [ARGUMENT...]",
	.description = "Records as `record --requests` does, lists the requests by route, and explains the slow ones. The program needs no "
		       "changes, but if it marks its own spans, those are explained. With neither markers nor requests, or if nothing is slow, it "
		       "says where the time went. It keeps the recording, and writes an HTML report beside it.\n"
		       "Run it while the server is slow. Ctrl-C ends the recording early, and the answer follows all the same. "
		       "Given a part of a server that has several processes, it prints the command that records them all. "
		       "Without root, it can only show where CPU time went.\n"
		       "A launched command is not stopped after -d. spperf prints the answer, and then waits for the command, "
		       "forwards signals to it, and exits with its status.",
	.examples = {
		{ "sudo spperf why -p 4182", "Explain the slow requests of a running server and its child processes" },
		{ "sudo spperf why -d 1m --cgroup /system.slice/nginx.service", "Watch all processes of a service for a minute" },
		{ "sudo spperf why -p 4182,5120", "Follow slow requests from an application into its database" },
		{ "sudo spperf why -- ./import big.csv", "See where a command spends its first 10 seconds" },
	},
	.operands = OPERANDS_PROGRAM,
	.groups = {
		{ "Targets", target_options, offsetof(struct why_settings, recorder) },
		{ "Options", options, 0 },
		{ "Sampling", sampling_options, offsetof(struct why_settings, recorder) },
		{ "Spans without markers", probe_options, offsetof(struct why_settings, recorder) },
	},
	.borrows_options = true,
	.settings_bytes = sizeof(struct why_settings),
	.run = run,
};
