/*
 * Compares spperf with py-spy at the same sampling rate: the time that each takes from a Python program, and the
 * profiler's own CPU time. Run it with `make bench-runtimes`, which installs py-spy.
 *
 * The program (interruptions.py) has the last CPU, and the profiler the first. Each round measures the program alone,
 * and then again once the profiler has been attached for a while. What a profiler spends on starting and finishing is
 * reported on its own.
 */
#include <signal.h>

#include "base/clock.h"
#include "tests/support/figures.h"
#include "tests/support/profile.h"

#define PY_SPY "bench/py-spy/bin/py-spy"

#define ROUNDS 7
#define ALONE_MS 1000
#define SETTLING_MS 1000
#define PROFILED_MS 2000
#define GOAL_RATIO 0.2

enum python_profiler {
	WITH_SPPERF,
	WITH_PY_SPY,
	WITH_PY_SPY_NATIVE,
	PYTHON_PROFILER_END
};

static const char *const PROFILER_NAMES[] = { "spperf", "py-spy", "py-spy --native" };

struct progress {
	double taken_ns;
	double total_ns;
};

/* What the program printed last. */
static struct progress progress_of(const struct child *target)
{
	size_t size_bytes;
	const char *out = read_whole_file(target->out_path, &size_bytes);
	char *line = memrchr(out, '\n', size_bytes - 1);
	assert_non_null(line);
	struct progress progress = { .taken_ns = strtod(line, &line) };
	progress.total_ns = strtod(line, NULL);
	return progress;
}

static double percent_taken_during(const struct child *target, unsigned duration_ms)
{
	/* The program reports every 100 ms, so its next report is the first that began after this call. */
	sleep_ms(110);
	struct progress before = progress_of(target);
	sleep_ms(duration_ms);
	struct progress after = progress_of(target);
	assert_true(after.total_ns > before.total_ns);
	return 100 * (after.taken_ns - before.taken_ns) / (after.total_ns - before.total_ns);
}

static struct child start_profiler(enum python_profiler profiler, unsigned rate_hz, pid_t pid, const char *path)
{
	struct child child = profiler == WITH_SPPERF
	                             ? start("taskset -c 0 spperf record -F %u -o %s -p %d", rate_hz, path, pid)
	                             : start("taskset -c 0 %s record -r %u -f raw -o %s -p %d %s", built_path(PY_SPY),
	                                     rate_hz, path, pid, profiler == WITH_PY_SPY_NATIVE ? "--native" : "");
	await_output(&child, profiler == WITH_SPPERF ? "Recording" : "Sampling process");
	return child;
}

struct profiler_figures {
	ARRAY(double) taken_percent;
	ARRAY(double) cpu_percent;
	ARRAY(double) fixed_seconds;
};

static void run_round(const struct child *target, enum python_profiler profiler, unsigned rate_hz,
                      struct profiler_figures *figures)
{
	double alone_percent = percent_taken_during(target, ALONE_MS);
	const char *path = fresh_recording_path();
	struct child child = start_profiler(profiler, rate_hz, target->pid, path);
	uint64_t attached_ns = monotonic_ns();
	sleep_ms(SETTLING_MS);
	uint64_t start_ns = monotonic_ns();
	double start_seconds = cpu_seconds_so_far(child.pid);
	double profiled_percent = percent_taken_during(target, PROFILED_MS);
	double cpu_share = (cpu_seconds_so_far(child.pid) - start_seconds) * 1e9 / (double)(monotonic_ns() - start_ns);
	double attached_seconds = (double)(monotonic_ns() - attached_ns) / 1e9;
	struct outcome outcome = stop(&child, SIGINT);
	const char *stacks = profiler == WITH_SPPERF ? folded(path, "") : read_whole_file(path, NULL);
	assert_share(stacks, "", "descend.*count_interruptions", 0.95);
	arrput(figures->taken_percent, profiled_percent - alone_percent);
	arrput(figures->cpu_percent, 100 * cpu_share);
	arrput(figures->fixed_seconds, outcome.cpu_seconds - cpu_share * attached_seconds);
}

static void compare_at(unsigned rate_hz)
{
	require_root();
	require_program(built_path(PY_SPY));
	struct child target = start("taskset -c %ld /usr/bin/python3 tests/bench/runtimes/interruptions.py",
	                            sysconf(_SC_NPROCESSORS_ONLN) - 1);
	await_output(&target, "ready\n");
	sleep_ms(200);
	struct profiler_figures figures[PYTHON_PROFILER_END] = { 0 };
	for (int round = 0; round < ROUNDS; round++)
		for (enum python_profiler profiler = 0; profiler < PYTHON_PROFILER_END; profiler++)
			run_round(&target, profiler, rate_hz, &figures[profiler]);
	stop(&target, SIGKILL);

	double taken[PYTHON_PROFILER_END], cpu[PYTHON_PROFILER_END];
	for (enum python_profiler profiler = 0; profiler < PYTHON_PROFILER_END; profiler++) {
		const char *what = text_of("%s at %u Hz", PROFILER_NAMES[profiler], rate_hz);
		struct profiler_figures *own = &figures[profiler];
		taken[profiler] =
			report_figure(text_of("%s: time taken from the target", what), own->taken_percent, "%");
		cpu[profiler] = report_figure(text_of("%s: own CPU time", what), own->cpu_percent, "%");
		report_figure(text_of("%s: CPU time to start and finish", what), own->fixed_seconds, "s");
		arrfree(own->taken_percent);
		arrfree(own->cpu_percent);
		arrfree(own->fixed_seconds);
	}
	for (enum python_profiler other = WITH_PY_SPY; other < PYTHON_PROFILER_END; other++) {
		expect_at_most(text_of("time taken, relative to %s", PROFILER_NAMES[other]),
		               taken[WITH_SPPERF] / taken[other], GOAL_RATIO);
		expect_at_most(text_of("own CPU time, relative to %s", PROFILER_NAMES[other]),
		               cpu[WITH_SPPERF] / cpu[other], GOAL_RATIO);
	}
	assert_goals_met();
}

TEST(py_spy_at_its_default_rate)
{
	compare_at(100);
}

TEST(py_spy_at_the_default_rate_of_spperf)
{
	compare_at(999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(py_spy_at_its_default_rate),
		cmocka_unit_test(py_spy_at_the_default_rate_of_spperf),
	};
	return RUN_TESTS(tests);
}
