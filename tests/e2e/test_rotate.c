/* `record --rotate`: consecutive numbered files. */
#include <signal.h>

#include "base/clock.h"
#include "tests/support/stalls.h"

static const char *numbered(const struct stalls *stalls, int number)
{
	return stalls_path(stalls, text_of("r.%04d.data", number));
}

TEST(each_file_opens_alone_and_together_they_hold_everything)
{
	require_root();
	const char *orders = scratch_path("orders"), *all = scratch_path("all/r.*.data");
	struct child recorder =
		start_recording(scratch_path("all/r.data"), "--rotate 200ms --keep 1000 --off-cpu -- %s %s",
	                        built_path("workloads/stalls"), orders);
	await_output(&recorder, "r.0001.data (");
	run_ok("printf 'request 700\\nquit\\n' >> %s", orders);
	struct outcome outcome = finish(&recorder);
	assert_int_equal(outcome.status, 0);

	int64_t samples = 0, file_count = 0, files_with_names = 0;
	for (const char *path; access(path = scratch_path(text_of("all/r.%04d.data", (int)file_count + 1)), F_OK) == 0;
	     file_count++) {
		yajl_val info = info_of(path);
		assert_true(json_bool_at(info, "ended_cleanly"));
		assert_contains(outcome.err, text_of("Wrote %s (", path));
		const char *stacks = folded(path, "--profile wall");
		files_with_names += weight_of(stacks, ";main;serve;stall") > 0;
		samples += json_integer_at(info, "samples");
	}
	assert_true(files_with_names >= 2);
	assert_int_equal(json_integer_at(info_of(all), "samples"), samples);
	assert_true(span_figure(all, "request", "count") ==
	            strtod(strstr(outcome.out, "served") + strlen("served"), NULL));

	/* The slow request began in one file and ended in another, and its waits were split at each rotation. */
	double slowest_ns = span_figure(all, "request", "max_ns");
	assert_true(slowest_ns >= 700 * NS_PER_MS);
	const char *wall = folded(all, "--profile wall --span request --pick slowest");
	assert_between(weight_of(wall, "") / slowest_ns, 0.99, 1.01);
	assert_true(percent_of(wall, ";serve;stall") > 90);
}

TEST(only_the_newest_are_kept_and_an_earlier_run_s_are_left_alone)
{
	struct stalls stalls = stalls_start();
	run_ok("spperf record --rotate 1h -d 100ms -p %d -o %s", stalls.child.pid, stalls_path(&stalls, "r.data"));
	assert_string_equal(stalls_files(&stalls), "r.0001.data ");

	struct child recorder =
		start_recording(stalls_path(&stalls, "r.data"), "--rotate 1h --keep 2 -p %d", stalls.child.pid);
	for (int number = 2; number <= 4; number++) {
		kill(recorder.pid, SIGUSR1);
		await_output(&recorder, text_of("Wrote %s", numbered(&stalls, number)));
	}
	stalls_order(&stalls, "quit");
	assert_contains(finish(&recorder).err, "Kept the last 2 of 4 files");
	assert_string_equal(stalls_files(&stalls), "r.0001.data r.0004.data r.0005.data ");
}

TEST(a_killed_recorder_leaves_its_last_file_readable)
{
	struct stalls stalls = stalls_start();
	struct child recorder = start_recording(stalls_path(&stalls, "r.data"), "--rotate 1h -p %d", stalls.child.pid);
	run_ok("for i in $(seq 600); do spperf spans %s | grep -q request && exit; sleep 0.1; done; false",
	       numbered(&stalls, 1));
	stop(&recorder, SIGKILL);
	stalls_order(&stalls, "quit");
	assert_false(json_bool_at(info_of(numbered(&stalls, 1)), "ended_cleanly"));
	assert_true(span_figure(numbered(&stalls, 1), "request", "count") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_file_opens_alone_and_together_they_hold_everything),
		cmocka_unit_test(only_the_newest_are_kept_and_an_earlier_run_s_are_left_alone),
		cmocka_unit_test(a_killed_recorder_leaves_its_last_file_readable),
	};
	return RUN_TESTS(tests);
}
