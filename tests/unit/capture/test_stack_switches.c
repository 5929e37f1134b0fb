/* Tests what the recorder asks the BPF programs to copy from other stacks, and above all what it does not ask for. */
#include "capture/bpf/stack_switches.h"
#include "tests/support/testing.h"
#include "unwind/rule.h"

#define SP UINT64_C(0x10000000)
#define OTHER_STACK UINT64_C(0x20000000)
#define THREAD_TOP UINT64_C(0x70000000)

static struct thread_hint hints[1 << THREAD_HINT_BITS];

/*
 * Learns from a stack of one frame on a coroutine of the thread `tid`, and returns the thread's hint. Unwinding stopped
 * for lack of the word at `missing`, or else was complete.
 */
static const struct thread_hint *learn(uint32_t tid, uint64_t missing, enum rule_kind kind, unsigned flags)
{
	struct hint_keys keys = { .thread = thread_hint_key(tid, 0, true), .thread_stack_top = THREAD_TOP };
	struct unwound_stack unwound = { .frames = &(struct unwound_frame){ .sp = SP },
		                         .count = 1,
		                         .complete = !missing,
		                         .last_read_address = missing,
		                         .last_rule_kind = kind,
		                         .last_rule_flags = flags };
	stack_switches_learn(hints, &keys, &(struct snapshot){ 0 }, SP + UNKNOWN_STACK_COPY_BYTES, &unwound);
	const struct thread_hint *hint = &hints[thread_hint_index(keys.thread)];
	assert_int_equal(hint->key, keys.thread);
	return hint;
}

static bool covers(packed_range range, uint64_t address)
{
	return address - packed_start(range) < packed_size_bytes(range);
}

TEST(only_call_frame_information_can_have_other_memory_copied)
{
	assert_int_equal(learn(1, OTHER_STACK, RULE_FRAME_POINTER, 0)->ranges[0], 0);
	assert_int_equal(learn(1, OTHER_STACK, RULE_OFFSETS, RULE_INFERRED)->ranges[0], 0);
	assert_true(covers(learn(1, OTHER_STACK, RULE_OFFSETS, 0)->ranges[0], OTHER_STACK));
}

TEST(more_of_the_same_stack_is_not_another_range)
{
	assert_int_equal(learn(2, SP + 100000, RULE_OFFSETS, 0)->ranges[0], 0);
}

TEST(the_ranges_of_a_thread_stay_within_the_limit_of_a_copy)
{
	const uint64_t deep = THREAD_TOP - STACK_COPY_LIMIT + 4096;
	learn(3, OTHER_STACK, RULE_OFFSETS, 0);
	const struct thread_hint *hint = learn(3, deep, RULE_OFFSETS, 0);
	assert_true(covers(hint->ranges[0], deep) && covers(hint->ranges[0], THREAD_TOP - 8));
	assert_int_equal(hint->ranges[1], 0);
}

TEST(ranges_that_are_no_longer_needed_are_dropped)
{
	learn(4, OTHER_STACK, RULE_OFFSETS, 0);
	assert_true(covers(learn(4, 0, RULE_ROOT, 0)->ranges[0], OTHER_STACK));
	for (int i = 0; i < 1000; i++)
		learn(4, 0, RULE_ROOT, 0);
	assert_int_equal(learn(4, 0, RULE_ROOT, 0)->ranges[0], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_call_frame_information_can_have_other_memory_copied),
		cmocka_unit_test(more_of_the_same_stack_is_not_another_range),
		cmocka_unit_test(the_ranges_of_a_thread_stay_within_the_limit_of_a_copy),
		cmocka_unit_test(ranges_that_are_no_longer_needed_are_dropped),
	};
	return RUN_TESTS(tests);
}
