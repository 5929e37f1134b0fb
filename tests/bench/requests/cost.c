/*
 * Measures what `spperf record --requests` costs a server at full speed. Run it with `make bench-requests`.
 *
 * The servers have one thread and do next to nothing for a request, and their clients run on the same machine. With two
 * CPUs, no idle time is left to hide the recorder's own work.
 *
 * A recorder spends about 0.2 s of CPU time on its first samples, to load unwind tables and symbols. That would be much
 * of a short run, so a brief load comes first, and the CPU time before and after the run is reported on its own.
 */
#include <math.h>
#include <signal.h>

#include "base/clock.h"
#include "tests/bench/requests/bpf_time.h"
#include "tests/support/figures.h"
#include "tests/support/probed.h"
#include "tests/support/servers.h"

#define ROUNDS 8
/* The other ways to record have no goal, and get a run in the first rounds only. */
#define COMPARISON_ROUNDS 3
#define BPF_ROUNDS 3
#define RUN_SECONDS 2
#define FIRST_LOAD_MS 400
#define CONNECTIONS 50

/* The goal is for the first of them, which includes the second. */
static const char *const RECORD_OPTIONS[] = { "--requests", "--off-cpu", "" };
#define MODE_COUNT COUNT_OF(RECORD_OPTIONS)

struct load {
	double request_count;
	double per_second;
};

struct subject {
	const char *name;
	struct server server;
	/* Runs the client for about RUN_SECONDS. */
	struct load (*run_client)(const struct subject *subject);
	/* The same request, for the load before a recorded run. */
	struct client_script script;
	/* The rate in the warm-up, for a client that needs a count instead of a duration. */
	double usual_per_second;
	/* The greatest share of a client's requests that a recording lacked. */
	double missing_percent;
};

static double number_after(const char *text, const char *label)
{
	assert_contains(text, label);
	return strtod(strstr(text, label) + strlen(label), NULL);
}

static struct load run_redis_benchmark(const struct subject *subject)
{
	double count = round(subject->usual_per_second * RUN_SECONDS);
	const char *out = run_ok("redis-benchmark -h 127.0.0.1 -p %u -t get -P 1 -c %d -n %.0f --csv",
	                         subject->server.port, CONNECTIONS, count)
	                          .out;
	return (struct load){ count, number_after(out, "\"GET\",\"") };
}

static struct load run_wrk(const struct subject *subject)
{
	const char *out =
		run_ok("wrk -t 1 -c %d -d %d http://127.0.0.1:%u/stock", CONNECTIONS, RUN_SECONDS, subject->server.port)
			.out;
	assert_lacks(out, "Non-2xx");
	assert_contains(out, " requests in ");
	const char *line = memrchr(out, '\n', (size_t)(strstr(out, " requests in ") - out));
	return (struct load){ strtod(line, NULL), number_after(out, "Requests/sec:") };
}

/* A recorder that leaves requests out costs less, so that is a missed goal too. */
static void check_requests(struct subject *subject, const char *path, double sent_count, const char *messages)
{
	yajl_val row = span_row(path, text_of("%s request", subject->server.protocol->name));
	double timed = json_number_at(row, "count") - json_number_at(row, "incomplete");
	if (timed < sent_count)
		printf("  a recording has %.0f of %.0f requests:\n%s", timed, sent_count, messages);
	subject->missing_percent = fmax(subject->missing_percent, 100 * (1 - timed / sent_count));
}

struct recorded_run {
	struct load load;
	/* The recorder's CPU time during the run, and that for starting and finishing. */
	double recorder_seconds;
	double fixed_seconds;
	struct bpf_time bpf;
};

static size_t send_first_load(const struct subject *subject)
{
	AUTO(load_client_free)
	struct load_client *client = load_client_create(subject->server.protocol, subject->server.port);
	load_client_connect(client, &subject->script);
	return load_client_run(client, FIRST_LOAD_MS).count;
}

static struct recorded_run run_recorded(struct subject *subject, const char *options)
{
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "%s -p %d", options, subject->server.pid);
	size_t first_count = send_first_load(subject);
	struct bpf_time before = bpf_time_of(recorder.pid);
	double start_seconds = cpu_seconds_so_far(recorder.pid);
	struct load load = subject->run_client(subject);
	double run_seconds = cpu_seconds_so_far(recorder.pid) - start_seconds;
	struct bpf_time after = bpf_time_of(recorder.pid);
	struct outcome outcome = stop(&recorder, SIGINT);
	assert_int_equal(outcome.status, 0);
	if (strstr(options, "--requests"))
		check_requests(subject, path, (double)first_count + load.request_count, outcome.err);
	unlink(path);
	return (struct recorded_run){ load,
		                      run_seconds,
		                      outcome.cpu_seconds - run_seconds,
		                      { after.request_ns - before.request_ns, after.request_runs - before.request_runs,
		                        after.all_ns - before.all_ns } };
}

/* The runs with one set of options, each with the rate of the unrecorded run in the same round. */
struct mode_figures {
	ARRAY(double) per_second;
	ARRAY(double) unrecorded_per_second;
	ARRAY(double) recorder_us;
	ARRAY(double) fixed_seconds;
};

/* The run that has a goal is next to the unrecorded one. Which of the two comes first alternates. */
static void run_round(struct subject *subject, int round, struct mode_figures figures[MODE_COUNT])
{
	size_t mode_count = round < COMPARISON_ROUNDS ? MODE_COUNT : 1;
	double unrecorded = round % 2 == 1 ? subject->run_client(subject).per_second : 0;
	for (size_t mode = 0; mode < mode_count; mode++) {
		struct recorded_run recorded = run_recorded(subject, RECORD_OPTIONS[mode]);
		if (unrecorded == 0)
			unrecorded = subject->run_client(subject).per_second;
		arrput(figures[mode].per_second, recorded.load.per_second);
		arrput(figures[mode].unrecorded_per_second, unrecorded);
		arrput(figures[mode].recorder_us, recorded.recorder_seconds * 1e6 / recorded.load.request_count);
		arrput(figures[mode].fixed_seconds, recorded.fixed_seconds);
	}
}

static void finish_measuring(const struct subject *subject)
{
	expect_at_most("percentage of the requests that a recording lacks", subject->missing_percent, 0);
	assert_goals_met();
}

static void measure_throughput(struct subject subject, double goal_percent)
{
	struct mode_figures figures[MODE_COUNT] = { 0 };
	for (int round = 0; round < ROUNDS; round++)
		run_round(&subject, round, figures);
	report_figure(text_of("%s: not recorded", subject.name), figures[0].unrecorded_per_second, "/s");
	double ratios[MODE_COUNT];
	for (size_t mode = 0; mode < MODE_COUNT; mode++) {
		const char *what =
			text_of("%s: %s", subject.name, *RECORD_OPTIONS[mode] ? RECORD_OPTIONS[mode] : "plain");
		ratios[mode] = report_ratio(text_of("%s, relative", what), figures[mode].per_second,
		                            figures[mode].unrecorded_per_second);
		report_figure(text_of("%s, recorder's CPU a request", what), figures[mode].recorder_us, "us");
		report_figure(text_of("%s, recorder's CPU before and after", what), figures[mode].fixed_seconds, "s");
		arrfree(figures[mode].fixed_seconds);
		arrfree(figures[mode].per_second);
		arrfree(figures[mode].unrecorded_per_second);
		arrfree(figures[mode].recorder_us);
	}
	expect_at_most("percentage of throughput lost to --requests", 100 * (1 - ratios[0]), goal_percent);
	finish_measuring(&subject);
}

/* The times include the runs of the programs for the client's sockets, because the client is on this machine. */
static void measure_bpf_time(struct subject subject)
{
	AUTO_CLOSE __attribute__((unused)) int counting = count_bpf_time();
	AUTO_ARRAY(double) request_us = NULL;
	AUTO_ARRAY(double) request_runs = NULL;
	AUTO_ARRAY(double) all_us = NULL;
	for (int round = 0; round < BPF_ROUNDS; round++) {
		struct recorded_run recorded = run_recorded(&subject, "--requests");
		double count = recorded.load.request_count;
		assert_true(recorded.bpf.request_runs >= count);
		arrput(request_us, recorded.bpf.request_ns / 1e3 / count);
		arrput(request_runs, recorded.bpf.request_runs / count);
		arrput(all_us, recorded.bpf.all_ns / 1e3 / count);
	}
	double median_us =
		report_figure(text_of("%s: request programs, time a request", subject.name), request_us, "us");
	report_figure(text_of("%s: request programs, runs a request", subject.name), request_runs, "");
	report_figure(text_of("%s: all programs, time a request", subject.name), all_us, "us");
	expect_at_most("microseconds a request in the request programs", median_us, 1.5);
	finish_measuring(&subject);
}

static struct subject warmed_up(struct subject subject)
{
	subject.usual_per_second = subject.run_client(&subject).per_second;
	return subject;
}

static struct subject redis(void)
{
	require_program("redis-benchmark");
	return warmed_up((struct subject){ .name = "Redis",
	                                   .server = start_redis(),
	                                   .run_client = run_redis_benchmark,
	                                   .script.steps[0].request.text = "GET key",
	                                   .usual_per_second = 25000 });
}

static struct subject nginx(void)
{
	require_program("wrk");
	return warmed_up((struct subject){ .name = "nginx",
	                                   .server = start_nginx(),
	                                   .run_client = run_wrk,
	                                   .script.steps[0].request.text = "/stock" });
}

TEST(bpf_time_of_redis)
{
	measure_bpf_time(redis());
}

TEST(bpf_time_of_nginx)
{
	measure_bpf_time(nginx());
}

TEST(throughput_of_redis)
{
	measure_throughput(redis(), 10);
}

TEST(throughput_of_nginx)
{
	measure_throughput(nginx(), 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(bpf_time_of_redis, stop_servers),
		cmocka_unit_test_teardown(bpf_time_of_nginx, stop_servers),
		cmocka_unit_test_teardown(throughput_of_redis, stop_servers),
		cmocka_unit_test_teardown(throughput_of_nginx, stop_servers),
	};
	return RUN_TESTS(tests);
}
