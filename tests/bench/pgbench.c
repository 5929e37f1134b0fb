/*
 * Measures how much throughput PostgreSQL loses to `spperf record --off-cpu`. Run it with `make bench-pgbench`.
 *
 * The database fits in memory and is never synced, and there are twice as many clients as CPUs. No idle time can thus
 * hide the recorder's cost. Both of pgbench's usual scripts are measured: select-only switches threads most often, and
 * the default one also waits for row locks.
 */
#include <signal.h>
#include <unistd.h>

#include "tests/support/figures.h"
#include "tests/support/postgres.h"
#include "tests/support/profile.h"

#define ROUNDS 12
/* A recording's start costs about 0.2 s of CPU time, which is included. Users seldom record for less than this. */
#define RUN_SECONDS 10
#define SCALE 10

static double transactions_per_second(const struct postgres *postgres, const char *script)
{
	long cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
	long client_count = cpu_count < 32 ? 2 * cpu_count : 64;
	const char *out = run_ok("%s/pgbench -n -M prepared -b %s -c %ld -j %ld -T %d", postgres->client, script,
	                         client_count, client_count / 2, RUN_SECONDS)
	                          .out;
	assert_contains(out, "\ntps = ");
	return strtod(strstr(out, "\ntps = ") + strlen("\ntps = "), NULL);
}

static double recorded_transactions_per_second(const struct postgres *postgres, const char *script)
{
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", postgres->server.pid);
	double rate = transactions_per_second(postgres, script);
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	/* A recorder that missed the new backends would cost nothing. */
	assert_true(weight_of(folded(path, "--profile off-cpu"), "secure_read") > 0);
	unlink(path);
	return rate;
}

static void measure(const char *script)
{
	struct postgres postgres = start_postgres();
	run_ok("%s/pgbench -i -q -s %d && %s/psql -X -c CHECKPOINT", postgres.client, SCALE, postgres.client);
	/* The first run fills the caches. */
	transactions_per_second(&postgres, script);
	AUTO_ARRAY(double) without = NULL;
	AUTO_ARRAY(double) with = NULL;
	/* The order within a pair alternates, because the tables grow from one run to the next. */
	for (int round = 0; round < ROUNDS; round++) {
		if (round % 2 == 0)
			arrput(without, transactions_per_second(&postgres, script));
		arrput(with, recorded_transactions_per_second(&postgres, script));
		if (round % 2 == 1)
			arrput(without, transactions_per_second(&postgres, script));
	}
	assert_int_equal(stop(&postgres.server, SIGINT).status, 0);
	report_figure(text_of("pgbench %s: not recorded", script), without, "tps");
	report_figure(text_of("pgbench %s: with --off-cpu", script), with, "tps");
	double ratio = report_ratio(text_of("pgbench %s: with --off-cpu, relative", script), with, without);
	expect_at_most("percentage of throughput lost", 100 * (1 - ratio), 5);
	assert_goals_met();
}

TEST(select_only)
{
	measure("select-only");
}

TEST(default_script)
{
	measure("tpcb-like");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(select_only),
		cmocka_unit_test(default_script),
	};
	return RUN_TESTS(tests);
}
