#include "tests/support/cpu_time.h"

#include "base/clock.h"

void await_cpu_time(const struct child *child, unsigned duration_ms)
{
	clockid_t clock;
	assert_int_equal(clock_getcpuclockid(child->pid, &clock), 0);
	uint64_t deadline_ns = monotonic_ns() + 60 * NS_PER_SECOND;
	for (uint64_t goal_ns = clock_read_ns(clock) + duration_ms * NS_PER_MS; clock_read_ns(clock) < goal_ns;
	     sleep_ms(5)) {
		if (monotonic_ns() > deadline_ns)
			fail_msg("process %d did not get %u ms of CPU time in a minute", child->pid, duration_ms);
	}
}

double children_cpu_seconds(const char *out)
{
	/* The last line has the children's user and system time, such as "0m1.010000s 0m0.000000s". */
	const char *newline = *out ? memrchr(out, '\n', strlen(out) - 1) : NULL;
	assert_non_null(newline);
	char *rest = (char *)newline;
	double seconds = 0;
	for (int i = 0; i < 2; i++) {
		seconds += 60 * strtod(rest + 1, &rest);
		assert_int_equal(*rest, 'm');
		seconds += strtod(rest + 1, &rest);
		assert_int_equal(*rest, 's');
	}
	return seconds;
}
