/* The causes of losses survive writing and merging segments, and each cause gets its own advice. */
#include "report/losses.h"
#include "tests/support/builder.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

static const char *described(const struct session *session)
{
	ARRAY(char *) lines = describe_losses(session);
	const char *text = join_lines(lines);
	strings_free(lines);
	return text;
}

static const char *advice_of(enum loss_kind kind, enum loss_cause cause)
{
	struct session session = { 0 };
	session_count_loss(&session, kind, cause, 2);
	return described(&session);
}

TEST(only_a_full_ring_calls_for_a_larger_buffer)
{
	const char *const expected[CAUSE_END] = {
		[CAUSE_FULL_RING] = "raise --buffer-size",  [CAUSE_SLOW_OUTPUT] = "faster disk",
		[CAUSE_KERNEL_BUSY] = "stop other tracers", [CAUSE_KERNEL_MEMORY] = "no memory for BPF",
		[CAUSE_LIMIT] = "a limit was reached",      [CAUSE_TARGET_BUFFER] = "target's own span buffer",
		[CAUSE_STATED] = "notices say why",
	};
	for (enum loss_kind kind = LOSS_SAMPLES; kind <= LOSS_MAPPINGS; kind++) {
		for (enum loss_cause cause = 0; cause < CAUSE_END; cause++) {
			assert_non_null(expected[cause]);
			assert_contains(advice_of(kind, cause), expected[cause]);
			if (cause != CAUSE_FULL_RING)
				assert_lacks(advice_of(kind, cause), "--buffer-size");
		}
	}
	assert_contains(advice_of(LOSS_THROTTLES, CAUSE_STATED), "perf_event_max_sample_rate");
	assert_contains(advice_of(LOSS_PROCESSES, CAUSE_STATED), "--cgroup");
}

TEST(a_recording_without_causes_gets_the_advice_for_a_full_ring)
{
	assert_string_equal(described(&(struct session){ .losses[LOSS_WAITS] = 1 }),
	                    "1 wait was lost: off-CPU time is too low (raise --buffer-size)\n");
}

TEST(the_summary_says_nothing_lost_only_if_no_loss_is_known)
{
	struct session session = { 0 };
	session_count_loss(&session, LOSS_SAMPLES, CAUSE_LIMIT, 0);
	assert_string_equal(keep(summarize_losses(&session)), "nothing lost");
	assert_int_equal(session.loss_causes[LOSS_SAMPLES], 0);
	session_count_loss(&session, LOSS_UNCOUNTED, CAUSE_STATED, 3);
	assert_string_equal(keep(summarize_losses(&session)), "some lost");
	session_count_loss(&session, LOSS_SAMPLES, CAUSE_FULL_RING, 1000);
	session_count_loss(&session, LOSS_WAITS, CAUSE_FULL_RING, 234);
	assert_string_equal(keep(summarize_losses(&session)), "more than 1,234 lost");
	session.losses[LOSS_UNCOUNTED] = 0;
	assert_string_equal(keep(summarize_losses(&session)), "1,234 lost");
}

TEST(counts_add_up_and_causes_are_joined_across_segments)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	session_count_loss(&builder->session, LOSS_SAMPLES, CAUSE_FULL_RING, 5);
	session_count_loss(&builder->session, LOSS_UNCOUNTED, CAUSE_STATED, 1);
	builder_next_segment(builder);
	session_clear_losses(&builder->session);
	session_count_loss(&builder->session, LOSS_SAMPLES, CAUSE_SLOW_OUTPUT, 7);
	session_count_loss(&builder->session, LOSS_WAITS, CAUSE_KERNEL_BUSY, 1);

	const struct session *merged = recording_session(builder_open(builder));
	assert_int_equal(merged->losses[LOSS_SAMPLES], 12);
	assert_int_equal(merged->loss_causes[LOSS_SAMPLES], 1 << CAUSE_FULL_RING | 1 << CAUSE_SLOW_OUTPUT);
	assert_int_equal(merged->loss_causes[LOSS_WAITS], 1 << CAUSE_KERNEL_BUSY);
	assert_int_equal(merged->losses[LOSS_UNCOUNTED], 1);
	assert_contains(described(merged), "12 samples were lost: totals are too low (raise --buffer-size or lower -F; "
	                                   "the output was too slow");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_full_ring_calls_for_a_larger_buffer),
		cmocka_unit_test(a_recording_without_causes_gets_the_advice_for_a_full_ring),
		cmocka_unit_test(the_summary_says_nothing_lost_only_if_no_loss_is_known),
		cmocka_unit_test(counts_add_up_and_causes_are_joined_across_segments),
	};
	return RUN_TESTS(tests);
}
