/*
 * Measures the CPU time and peak memory of the commands that read a recording, on large synthetic recordings. Run it
 * with `make bench-reading`. Each test prints its figures, and fails if it misses a goal.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/support/figures.h"
#include "tests/support/process.h"

struct cost {
	double seconds;
	double megabytes;
};

/*
 * Writes a recording of "SAMPLES SPANS THREADS STACKS", and returns its path. A separate process does that, because the
 * commands that are measured would inherit this process's peak memory.
 */
static const char *synthesize(const char *name, const char *size)
{
	run_ok("%s %s %s", built_path("tests/bench/synthesize"), scratch_path(name), size);
	return scratch_path(name);
}

static struct cost measure(const char *command, const char *path)
{
	struct child child = start("spperf %s %s", command, path);
	int status;
	struct rusage usage;
	assert_int_equal(wait4(child.pid, &status, 0, &usage), child.pid);
	assert_int_equal(status, 0);
	struct cost cost = { (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
		                     (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
		             (double)usage.ru_maxrss * 1024 / 1e6 };
	printf("%-50s %6.2f s %5.0f MB\n", command, cost.seconds, cost.megabytes);
	return cost;
}

TEST(a_million_samples_and_spans_take_under_two_seconds_and_300_megabytes)
{
	static const char *const commands[] = {
		"explain", "report", "report --tree", "report --profile lock", "report --span request --profile wall",
		"spans",
	};
	const char *path = synthesize("million.data", "1000000 1000000 16 50000");
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		struct cost cost = measure(commands[i], path);
		expect_at_most(text_of("%s, seconds", commands[i]), cost.seconds, 2);
		expect_at_most(text_of("%s, megabytes", commands[i]), cost.megabytes, 300);
	}
	assert_goals_met();
}

TEST(five_times_the_events_take_five_times_as_long_and_little_more_memory)
{
	static const char *const commands[] = { "explain", "report", "spans" };
	const char *small = synthesize("small.data", "2000000 10000000 2000 50000");
	const char *large = synthesize("large.data", "10000000 50000000 2000 50000");
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		struct cost less = measure(commands[i], small), more = measure(commands[i], large);
		expect_at_most(text_of("%s, time relative to the smaller recording", commands[i]),
		               more.seconds / less.seconds, 7);
		expect_at_most(text_of("%s, memory relative to the smaller recording", commands[i]),
		               more.megabytes / less.megabytes, 1.5);
	}
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_million_samples_and_spans_take_under_two_seconds_and_300_megabytes),
		cmocka_unit_test(five_times_the_events_take_five_times_as_long_and_little_more_memory),
	};
	return RUN_TESTS(tests);
}
