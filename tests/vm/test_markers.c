/* Every marker arrives on this kernel, from more busy threads than there are CPUs, in both versions of the protocol. */
#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define MARKED built_path("workloads/marked")
#define PAIR "outer{ inner{ } }"

static const char *const variants[] = { "", " --buffered", "-header-1" };

TEST(busy_threads_deliver_every_span)
{
	for (size_t i = 0; i < COUNT_OF(variants); i++) {
		/* Without --buffered, threads change from direct records to their buffers on the way. */
		struct transcript spans = transcribe(record("-F 99 -- %s%s busy-threads 3000", MARKED, variants[i]));
		size_t pairs = 3000 * strtoul(run_ok("nproc").out, NULL, 10) * 3;
		assert_int_equal(count_parts(spans.text, "outer{"), pairs);
		assert_int_equal(count_parts(spans.text, "inner{"), pairs);
		assert_int_equal(count_parts(spans.text, "}"), 2 * pairs);
		assert_int_equal(spans.lost_events, 0);
	}
}

TEST(the_last_spans_in_a_buffer_arrive_at_exit_and_at_exec)
{
	const char *path = record(
		"-F 99 -- sh -c '%s --buffered ending _exit; %s --buffered ending exec; %s-header-1 ending exec'",
		MARKED, MARKED, MARKED);
	assert_int_equal(count_parts(transcribe(path).text, "sleeper{ } leaver{ } " PAIR), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(busy_threads_deliver_every_span),
		cmocka_unit_test(the_last_spans_in_a_buffer_arrive_at_exit_and_at_exec),
	};
	return RUN_TESTS(tests);
}
