/*
 * Tests markers on the guest's kernel, in both versions of the protocol. Loading BPF programs is slow under emulation,
 * so each test records only once.
 */
#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define PAIR "outer{ inner{ } }"

/* Records the shell commands, which run in the workloads' directory, and returns the text of the transcript. */
static const char *transcribe_commands(const char *commands)
{
	struct transcript spans = transcribe(record("-F 99 -- sh -ec 'cd %s; %s'", built_path("workloads"), commands));
	assert_int_equal(spans.lost_events, 0);
	assert_lacks(spans.notices, "missing");
	return spans.text;
}

TEST(three_busy_threads_for_each_cpu_deliver_every_span)
{
	/* In the first command, the threads switch from sending records one by one to buffering them as they run. */
	const char *text = transcribe_commands("./marked busy-threads 1000; ./marked --buffered busy-threads 1000; "
	                                       "./marked_header_1 busy-threads 1000");
	size_t pairs = strtoul(run_ok("nproc").out, NULL, 10) * 3 * 3 * 1000;
	assert_int_equal(count_parts(text, "outer{"), pairs);
	assert_int_equal(count_parts(text, "inner{"), pairs);
	assert_int_equal(count_parts(text, "}"), 2 * pairs);
}

TEST(markers_arrive_from_ending_sandboxed_and_vforking_programs_and_from_moved_text)
{
	const char *text = transcribe_commands("./marked --buffered ending _exit; ./marked --buffered ending exec; "
	                                       "./marked_header_1 ending exec; ./marker_hazards restricted 100; "
	                                       "./marker_hazards vfork 50; ./marker_hazards moved-text 70 early");
	assert_int_equal(count_parts(text, "sleeper{ } leaver{ } " PAIR), 3);
	assert_int_equal(count_parts(text, "span[tag]{"), 3 * 100 + 4 * 50 + 70);
	assert_int_equal(count_parts(text, "!in vfork child"), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(three_busy_threads_for_each_cpu_deliver_every_span),
		cmocka_unit_test(markers_arrive_from_ending_sandboxed_and_vforking_programs_and_from_moved_text),
	};
	return RUN_TESTS(tests);
}
