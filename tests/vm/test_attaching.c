/* Tests a user's usual first steps: `record -p` on a running program, and then an export for speedscope. */
#include <signal.h>

#include "tests/support/exporting.h"
#include "tests/support/probed.h"

/* The number of worker threads in examples/server.c. */
#define WORKER_COUNT 3

/*
 * Records a running target, and returns the recording's path. The target is killed before the recorder ends, so that it
 * does not compete for the CPU with symbolization.
 */
static const char *record_running(const struct child *target, unsigned duration_ms)
{
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-F 199 -p %d", target->pid);
	sleep_ms(duration_ms);
	stop(target, SIGKILL);
	assert_int_equal(finish(&recorder).status, 0);
	return path;
}

static yajl_val export_of(const char *path)
{
	return parse_speedscope(run_ok("spperf export %s -o -", path).out);
}

static const char *frame_name(yajl_val export, int64_t index)
{
	return json_text_at(json_item(json_at(export, "shared.frames"), (size_t)index), "name");
}

/* Converts the export's profile of all threads to folded stacks, for weight_of(). */
static const char *stacks_of(yajl_val export)
{
	char *text;
	size_t size_bytes, index = 0;
	FILE *out = open_memstream(&text, &size_bytes);
	JSON_FOR_EACH(sample, export, "profiles.0.samples") {
		JSON_FOR_EACH(frame, sample, "")
			fprintf(out, ";%s", frame_name(export, json_integer_at(frame, "")));
		fprintf(out, " %.0f\n", json_number_at(json_item(json_at(export, "profiles.0.weights"), index++), ""));
	}
	fclose(out);
	return keep(text);
}

static int64_t count_spans(yajl_val export, const char *name)
{
	int64_t count = 0;
	JSON_FOR_EACH(profile, export, "profiles") {
		if (!strstr(json_text_at(profile, "name"), ") spans"))
			continue;
		JSON_FOR_EACH(event, profile, "events")
			count += *json_text_at(event, "type") == 'O' &&
			         strncmp(frame_name(export, json_integer_at(event, "frame")), name, strlen(name)) == 0;
	}
	return count;
}

/* The guests have no debug symbols for the C library, so the outermost frames of a thread have no names. */
static void check_server_stacks(yajl_val export)
{
	const char *stacks = stacks_of(export);
	assert_share(stacks, ";(parse_request|look_up|render_response)",
	             "^;[^;[]+;[^;]+;run_worker;handle_request;(parse_request|look_up|render_response)", 1);
}

TEST(a_running_server_has_complete_stacks_and_every_request)
{
	struct child server = start("%s", built_path("examples/server"));
	await_output(&server, "serving");
	const char *path = record_running(&server, 2000);
	yajl_val export = export_of(path);
	check_server_stacks(export);

	/*
	 * Requests are tagged with consecutive numbers. At the start and at the end of the recording, each of the other
	 * workers may have taken a number without having begun its span, so a few numbers may be missing.
	 */
	struct transcript spans = transcribe(path);
	long first = -1, last = -1, count = 0;
	for (const char *at = spans.text; (at = strstr(at, "request[GET /")); count++) {
		at = strchr(at + strlen("request[GET /"), '/') + 1;
		long number = strtol(at, NULL, 10);
		first = count ? MIN(first, number) : number;
		last = MAX(last, number);
	}
	assert_true(count > 4 * WORKER_COUNT);
	assert_between(last - first + 1 - count, 0, 2 * (WORKER_COUNT - 1));
	assert_int_equal(count_spans(export, "request"), count);
	static const char *const parts[] = { "parse", "look up", "render" };
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		assert_between(count_spans(export, parts[i]), count - WORKER_COUNT, count + WORKER_COUNT);
	assert_int_equal(spans.lost_events, 0);
}

TEST(debian_s_sqlite3_has_complete_stacks)
{
	struct child database = start("sqlite3 :memory: '.shell echo ready' 'WITH RECURSIVE counter(id) AS "
	                              "(SELECT 1 UNION ALL SELECT id + 1 FROM counter) "
	                              "SELECT max(upper(printf(\"item %%x\", id))) FROM counter'");
	await_output(&database, "ready");
	const char *stacks = stacks_of(export_of(record_running(&database, 1000)));
	assert_lacks(stacks, "[truncated]");
	assert_share(stacks, ";sqlite3VdbeExec", "^;[^;[]+;__libc_start_main;.*;sqlite3_step;sqlite3VdbeExec", 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_running_server_has_complete_stacks_and_every_request),
		cmocka_unit_test(debian_s_sqlite3_has_complete_stacks),
	};
	return RUN_TESTS(tests);
}
