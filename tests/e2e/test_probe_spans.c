/* Tests --span-usdt and --runtime-spans on a small program, and on PostgreSQL, CPython and HotSpot. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/postgres.h"
#include "tests/support/probed.h"

#define JOB "--span-usdt job=shop:job__start,shop:job__done"

static const char *shop(void)
{
	write_whole_file(scratch_path("text"), "never touched", strlen("never touched"));
	return text_of("%s %s", build_probed("usdt", "cc", "usdt.c", ""), scratch_path("text"));
}

TEST(the_first_argument_is_the_tag_where_it_is_text)
{
	const char *text = transcribe(record(JOB " -- %s", shop())).text;
	assert_contains(text, "job[outer]{ job[inner]{ } } job[never touched]{ } job{ } job[failing]{ job[child]{ } } "
	                      "job[xxxxxxxx");
	assert_contains(text, "xx…]{ }");
}

TEST(a_span_whose_end_was_jumped_over_is_abandoned)
{
	const char *path = record(JOB " -- %s", shop());
	assert_int_equal(json_integer_at(span_row(path, "job"), "incomplete"), 1);
}

TEST(another_argument_can_be_the_tag)
{
	assert_contains(transcribe(record(JOB ",tag=arg1:int -- %s", shop())).text, "job[-1]{ job[0]{ } } job[1]{ }");
	assert_contains(transcribe(record(JOB ",tag=none -- %s", shop())).text, "job{ job{ } } job{ }");
	struct transcript counted = transcribe(record(JOB ",tag=arg0:arg2 -- %s", shop()));
	assert_contains(counted.text, "job[ou]{ job[in]{ } } job[ne]{ } job[[unreadable]]{ }");
	assert_contains(counted.notices, "some tags of job are [unreadable]");
}

TEST(one_probe_can_end_a_span_and_begin_the_next)
{
	assert_string_equal(transcribe(record("--span-usdt round=shop:round,shop:round -- %s", shop())).text,
	                    "round{ } round{ } round{");
}

TEST(a_probe_or_argument_that_does_not_exist_is_refused)
{
	assert_contains(refusal("--span-usdt job=shop:job__start,shop:job_done -- %s", shop()),
	                "did you mean 'shop:job__done'");
	assert_contains(refusal("--span-usdt job=a:b,c:d -- %s", shop()), "shop:round");
	assert_contains(refusal(JOB ",tag=arg7 -- %s", shop()), "shop:job__start");
	assert_contains(refusal("--span-usdt job=shop:job__start -- %s", shop()), "NAME=PROVIDER:BEGIN,PROVIDER:END");
}

#ifdef __x86_64__
TEST(a_site_that_the_kernel_could_turn_into_a_call_is_refused)
{
	const char *program = build_probed("usdt-wide", "cc", "usdt.c", "-DWIDE_SITES");
	assert_contains(refusal(JOB " -- %s", program), "five-byte no-op");
}
#endif

TEST(postgresql_queries_are_spans_in_old_and_new_backends)
{
	struct postgres postgres = start_postgres();
	struct child server = postgres.server;
	const char *client = postgres.client, *path = fresh_recording_path();

	const char *script = scratch_path("script.sql"), *go = scratch_path("go");
	run_ok("printf '%%s\\n' '\\! echo connected; until [ -e %s ]; do sleep 0.01; done' 'SELECT 1/0;' "
	       "'SELECT pg_sleep(0.05);' > %s",
	       go, script);
	struct child old_client = start("%s/psql -X -f %s", client, script);
	await_output(&old_client, "connected");
	struct child recorder = start_recording(
		path, "-p %d --span-usdt query=postgresql:query-start,postgresql:query__done", server.pid);
	write_whole_file(go, "", 0);
	finish(&old_client);
	run_ok("echo 'SELECT 42;' | %s/pgbench -n -C -c 2 -t 25 -f -", client);
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	assert_int_equal(stop(&server, SIGINT).status, 0);

	const char *text = transcribe(path).text;
	assert_contains(text, "query[SELECT 1/0;]{ } query[SELECT pg_sleep(0.05);]{ }");
	assert_int_equal(count_parts(text, "query[SELECT 42;]{"), 50);
	assert_true(json_integer_at(span_row(path, "query"), "max_ns") >= 50 * (int64_t)NS_PER_MS);
}

#define TRANSACTION                                                                                                    \
	"'transaction=postgresql:transaction__start,postgresql:transaction__commit|postgresql:transaction__abort'"

/* How many of the recording's transactions lasted at least 20 ms. */
static size_t count_long_transactions(const char *path)
{
	size_t count = 0;
	JSON_FOR_EACH(event, json_parse(run_ok("spperf export -f chrome -o - %s", path).out), "traceEvents")
		count += strcmp(json_text_at(event, "name"), "transaction") == 0 &&
		         json_number_at(event, "dur") >= 20000;
	return count;
}

TEST(postgresql_transactions_are_spans_in_every_query_protocol)
{
	struct postgres postgres = start_postgres();
	static const char *const protocols[] = { "simple", "extended", "prepared" };
	for (size_t i = 0; i < COUNT_OF(protocols); i++) {
		const char *path = fresh_recording_path();
		struct child recorder = start_recording(path, "-p %d --span-usdt " TRANSACTION, postgres.server.pid);
		run_ok("printf 'SELECT pg_sleep(0.02);\\nBEGIN;\\nSELECT pg_sleep(0.02);\\nROLLBACK;\\n' | "
		       "%s/pgbench -n -M %s -t 5 -f -",
		       postgres.client, protocols[i]);
		assert_int_equal(stop(&recorder, SIGINT).status, 0);
		/* Connecting and preparing take a few transactions too, which a busy machine can make long. */
		assert_between(count_long_transactions(path), 10, 16);
		assert_int_equal(json_integer_at(span_row(path, "transaction"), "incomplete"), 0);
	}
	assert_int_equal(stop(&postgres.server, SIGINT).status, 0);
}

TEST(postgresql_query_probes_that_miss_prepared_statements_are_explained)
{
	struct postgres postgres = start_postgres();
	struct child recorder = start_recording(
		fresh_recording_path(), "-p %d --span-usdt query=postgresql:query__start,postgresql:query__done",
		postgres.server.pid);
	run_ok("echo 'SELECT 42;' | %s/pgbench -n -M prepared -t 5 -f -", postgres.client);
	const char *messages = stop(&recorder, SIGINT).err;
	assert_int_equal(stop(&postgres.server, SIGINT).status, 0);
	assert_contains(messages, "never fired, so there are no 'query' spans");
	assert_contains(messages, TRANSACTION);
}

TEST(a_misspelt_one_of_several_end_probes_is_refused)
{
	assert_contains(refusal("--span-usdt 'job=shop:job__start,shop:job__done|shop:job__dnoe' -- %s", shop()),
	                "no probe 'shop:job__dnoe'");
}

TEST(python_collections_and_imports_are_found)
{
	require_root();
	require_program("/usr/bin/python3");
	const char *path = fresh_recording_path();
	const char *out = run_ok("spperf record -o %s --runtime-spans -- /usr/bin/python3 -c 'import gc, os, json; "
	                         "gc.disable(); [gc.collect(1) for _ in range(7)]; gc.collect(); "
	                         "print(sum(s[\"collections\"] for s in gc.get_stats()), flush=True); os._exit(0)'",
	                         path)
	                          .out;
	const char *text = transcribe(path).text;
	assert_int_equal(span_count(path, "python gc"), strtol(out, NULL, 10));
	assert_true(count_parts(text, "python gc[generation 1]{ }") >= 7);
	assert_contains(text, "python gc[generation 2]{ }");
	assert_contains(text, "python import[json.decoder]{");
}

TEST(hotspot_collections_compilations_and_monitors_are_found)
{
	require_root();
	require_program("javac");
	const char *path = fresh_recording_path(), *classes = scratch_path("classes");
	run_ok("javac -d %s tests/workloads/probes/Managed.java", classes);
	const char *log = run_ok("spperf record -o %s --runtime-spans -- java -Xbatch -Xmx64m -XX:+UseG1GC -Xlog:gc "
	                         "-XX:+DTraceMonitorProbes -cp %s Managed",
	                         path, classes)
	                          .out;
	const char *text = transcribe(path).text;
	assert_int_equal(span_count(path, "jvm gc"), count_parts(log, " Pause "));
	assert_int_equal(count_parts(text, "jvm gc[full]{"), 3);
	assert_contains(text, "jvm compile[Managed.hot]{");
	assert_contains(text, "jvm compile[java.lang.String.hashCode]{");
	assert_int_equal(count_parts(text, "jvm monitor[Managed$Gate]{"), 1);
}

TEST(a_program_with_no_runtime_is_recorded_with_a_notice)
{
	require_root();
	assert_contains(transcribe(record("--runtime-spans -- true")).notices, "no probes of CPython or HotSpot");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_argument_is_the_tag_where_it_is_text),
		cmocka_unit_test(a_span_whose_end_was_jumped_over_is_abandoned),
		cmocka_unit_test(another_argument_can_be_the_tag),
		cmocka_unit_test(one_probe_can_end_a_span_and_begin_the_next),
		cmocka_unit_test(a_probe_or_argument_that_does_not_exist_is_refused),
#ifdef __x86_64__
		cmocka_unit_test(a_site_that_the_kernel_could_turn_into_a_call_is_refused),
#endif
		cmocka_unit_test(postgresql_queries_are_spans_in_old_and_new_backends),
		cmocka_unit_test(postgresql_transactions_are_spans_in_every_query_protocol),
		cmocka_unit_test(postgresql_query_probes_that_miss_prepared_statements_are_explained),
		cmocka_unit_test(a_misspelt_one_of_several_end_probes_is_refused),
		cmocka_unit_test(python_collections_and_imports_are_found),
		cmocka_unit_test(hotspot_collections_compilations_and_monitors_are_found),
		cmocka_unit_test(a_program_with_no_runtime_is_recorded_with_a_notice),
	};
	return RUN_TESTS(tests);
}
