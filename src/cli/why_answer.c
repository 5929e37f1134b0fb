#include "cli/why_answer.h"

#include <string.h>

#include "base/text.h"
#include "cli/reading.h"
#include "cli/suggested_commands.h"
#include "export/request.h"
#include "query/request_routes.h"
#include "query/resolve.h"
#include "report/losses.h"
#include "report/why.h"

struct answer {
	const struct why_question *question;
	struct printer printer;
	struct reading reading;
	struct overview overview;
};

static void answer_deinit(struct answer *answer)
{
	overview_deinit(&answer->overview);
	reading_close(&answer->reading);
}

/* Another run in the same directory renames the recording, so call this just before its path is printed. */
static const char *current_path(const struct why_question *question)
{
	/* why.c reports a recording that has gone, after the answer. */
	error_free(recording_file_update_path(question->recording));
	return recording_file_path(question->recording);
}

/* The recorder has blocked the signals, so this is where Ctrl-C takes effect. */
static void exit_if_interrupted(const struct answer *answer)
{
	int signal_number = recorder_take_interruption(answer->question->recorder);
	if (!signal_number)
		return;
	print_notice("interrupted (the recording is in %s)", current_path(answer->question));
	recording_file_free(answer->question->html);
	_exit(128 + signal_number);
}

static void on_progress(void *context, double share)
{
	struct answer *answer = context;
	progress_update(&answer->reading.progress, share);
	exit_if_interrupted(answer);
}

static struct error *open_recording(struct answer *answer)
{
	const struct recording_file *file = answer->question->recording;
	/* The recorder has just printed the losses. */
	answer->reading.shows_losses = true;
	answer->reading.progress = progress_begin("Reading");
	TRY(recording_open_fd(recording_file_path(file), recording_file_read_fd(file), on_progress, answer,
	                      &answer->reading.recording));
	struct reading_settings settings = { .shows_interpreter_frames = answer->question->shows_interpreter_frames };
	return reading_adopt(&answer->reading, &settings);
}

static struct error *list_spans(struct answer *answer)
{
	answer->reading.progress.label = "Reading";
	TRY(overview_list_spans(&answer->overview, answer->reading.query));
	progress_end(&answer->reading.progress);
	if (!answer->question->is_json)
		why_print_spans(&answer->printer, &answer->overview, answer->question->span);
	fflush(answer->printer.out);
	return NULL;
}

static struct error *explain(struct answer *answer)
{
	struct query *query = answer->reading.query;
	answer->reading.progress.label = "Comparing slow with typical";
	struct error *error = overview_explain(&answer->overview, query, answer->question->span);
	progress_end(&answer->reading.progress);
	AUTO_FREE char *undecided = describe_undecided_spans(query_catalog(query));
	if (undecided)
		query_notice(query, "%s", undecided);
	return error;
}

static struct error *write_html(struct answer *answer)
{
	AUTO_FREE char *page = NULL;
	size_t size_bytes = 0;
	ARRAY(char *) losses = describe_losses(query_session(answer->reading.query));
	struct export_request request = { .query = answer->reading.query,
		                          .out = memory_or_exit(open_memstream(&page, &size_bytes)),
		                          .warnings = losses,
		                          .spans = answer->overview.spans,
		                          .explanation = answer->overview.explanation };
	answer->reading.progress.label = "Writing the HTML report";
	struct error *error = html_write(&request);
	progress_end(&answer->reading.progress);
	fclose(request.out);
	strings_free(losses);
	exit_if_interrupted(answer);
	TRY(error);
	TRY(recording_file_write(answer->question->html, (const uint8_t *)page, size_bytes));
	return recording_file_publish(answer->question->html);
}

/* The route with the most time in the explained span, or NULL if that span has no other. */
static const char *main_route(const struct overview *overview)
{
	FOR_EACH(row, overview->spans->rows) {
		if (strcmp(row->name, overview->explanation->span) != 0 || !row->routes)
			continue;
		const char *route = row->routes->route;
		FOR_EACH(other, row->routes) {
			if (*route && strcmp(route, OTHER_ROUTES) != 0 && strcmp(other->route, route) != 0)
				return route;
		}
	}
	return NULL;
}

static char *suggest_next(const struct answer *answer, const char *path, const char **purpose)
{
	const struct overview *overview = &answer->overview;
	if (overview->time.cpu) {
		*purpose = "the call tree";
		struct selection selection = { .span = query_selection(overview->time.cpu_query)->span,
			                       .profile = overview->time.wall ? "wall" : NULL };
		return suggest_reading_command("report --tree", path, &selection);
	}
	struct selection one_route = { .span = overview->explanation->span, .tag = main_route(overview) };
	*purpose = one_route.tag ? "explain one route" : "all spans, and their slowest instances";
	return one_route.tag ? suggest_reading_command("explain", path, &one_route)
	                     : suggest_reading_command("spans", path, &(struct selection){ 0 });
}

static char *printable_copy(const char *text)
{
	return text_printable(text, strlen(text));
}

static struct error *print_and_write(struct answer *answer)
{
	const struct why_question *question = answer->question;
	const struct explanation *explanation = answer->overview.explanation;
	struct why_report report = { .query = answer->reading.query,
		                     .overview = &answer->overview,
		                     .whole_server_command = question->whole_server_command };
	const char *path = current_path(question);
	AUTO_FREE char *view_command =
		explanation ? suggest_view_command(&path, 1, query_selection(report.query), explanation->span) : NULL;
	AUTO_FREE char *next_command = suggest_next(answer, path, &report.next_purpose);
	AUTO_FREE char *recording_path = printable_copy(path);
	AUTO_FREE char *html_path = printable_copy(recording_file_path(question->html));
	report.view_command = view_command;
	report.next_command = next_command;
	report.recording_path = recording_path;

	if (!question->is_json) {
		why_print_answer(&answer->printer, &report);
		fflush(question->out);
	}
	struct error *error = write_html(answer);
	report.html_path = error ? NULL : html_path;
	if (question->is_json) {
		struct json *json = json_start(question->out, JSON_INDENTED);
		why_write_json(json, &report);
		json_finish(json);
	} else {
		why_print_files(&answer->printer, &report);
	}
	return error;
}

struct error *why_answer(const struct why_question *question)
{
	__attribute__((cleanup(answer_deinit))) struct answer answer = { .question = question };
	answer.printer =
		(struct printer){ question->out, terminal_width(question->out), terminal_has_colour(question->out) };
	TRY(open_recording(&answer));
	TRY(list_spans(&answer));
	struct error *error = explain(&answer);
	if (!error)
		return print_and_write(&answer);

	struct error *html_error = write_html(&answer);
	if (html_error)
		print_line("Wrote %s", current_path(question));
	else
		print_line("Wrote %s and %s", current_path(question), recording_file_path(question->html));
	return error_first(error, html_error);
}
