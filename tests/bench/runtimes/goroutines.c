/*
 * Measures what the probes in Go's scheduler cost a server at full speed. Run it with `make bench-runtimes`. The
 * handler does next to nothing, and the client runs on the same machine, so this is the worst case.
 */
#include <signal.h>

#include "tests/support/figures.h"
#include "tests/support/profile.h"
#include "tests/support/servers.h"

#define ROUNDS 7
#define RUN_SECONDS 2

/* The first run of each round is not recorded. */
static const char *const RECORD_OPTIONS[] = { NULL, "--requests", "--requests --runtime-spans" };
#define MODE_COUNT COUNT_OF(RECORD_OPTIONS)

struct server_figures {
	ARRAY(double) per_second;
	ARRAY(double) cpu_us;
};

static void run_load(struct server server, struct server_figures *figures)
{
	double start_seconds = cpu_seconds_so_far(server.pid);
	const char *out = run_ok("wrk -t 1 -c 16 -d %d http://127.0.0.1:%u/stock", RUN_SECONDS, server.port).out;
	double cpu_seconds = cpu_seconds_so_far(server.pid) - start_seconds;
	assert_contains(out, "Requests/sec:");
	double per_second = strtod(strstr(out, "Requests/sec:") + strlen("Requests/sec:"), NULL);
	arrput(figures->per_second, per_second);
	arrput(figures->cpu_us, cpu_seconds * 1e6 / (per_second * RUN_SECONDS));
}

TEST(goroutines_cost)
{
	require_program("wrk");
	struct server server = start_go_server();
	struct server_figures figures[MODE_COUNT] = { 0 };
	for (int round = 0; round < ROUNDS; round++) {
		run_load(server, &figures[0]);
		for (size_t mode = 1; mode < MODE_COUNT; mode++) {
			struct child recorder =
				start_recording(fresh_recording_path(), "%s -p %d", RECORD_OPTIONS[mode], server.pid);
			run_load(server, &figures[mode]);
			assert_int_equal(stop(&recorder, SIGINT).status, 0);
		}
	}
	for (size_t mode = MODE_COUNT; mode-- > 0;) {
		const char *what = RECORD_OPTIONS[mode] ?: "not recorded";
		report_figure(text_of("%s: server's CPU a request", what), figures[mode].cpu_us, "us");
		if (mode)
			report_ratio(text_of("%s: throughput, relative", what), figures[mode].per_second,
			             figures[0].per_second);
		arrfree(figures[mode].per_second);
		arrfree(figures[mode].cpu_us);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(goroutines_cost, stop_servers),
	};
	return RUN_TESTS(tests);
}
