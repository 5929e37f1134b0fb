#include "capture/bpf/stack_hints.h"
#include "tests/support/testing.h"
#include "unwind/machine.h"

enum {
	PID = 7,
	SP = 0x100100,
	ROOT = 0x4242
};

static struct stack_hint hints[1 << STACK_HINT_BITS];

/*
 * Returns the hint that is published for SP, or NULL if there is none. The snapshot has `copied_bytes` of stack, and
 * the unwinder's last read was `reached_bytes` above SP. `complete` says whether the unwinder found the root frame.
 */
static const struct stack_hint *learn(size_t copied_bytes, uint64_t reached_bytes, bool complete)
{
	static uint64_t words[STACK_COPY_LIMIT / WORD_BYTES];
	words[reached_bytes % STACK_COPY_LIMIT / WORD_BYTES] = ROOT;
	struct stack_piece piece = { SP, copied_bytes, (const uint8_t *)words };
	struct snapshot snapshot = { .registers[REGISTER_SP] = SP, .pieces = &piece, .piece_count = 1 };
	struct unwound_stack unwound = { .complete = complete, .last_read_address = SP + reached_bytes };
	unwound.last_sp = unwound.last_read_address + WORD_BYTES;

	memset(hints, 0, sizeof(hints));
	stack_hints_learn(hints, PID, &snapshot, SP + copied_bytes, &unwound);
	uint64_t key = stack_hint_key(PID, SP);
	return hints[stack_hint_index(key)].key == key ? &hints[stack_hint_index(key)] : NULL;
}

TEST(a_copy_that_went_far_past_the_root_frame_gives_a_hint_that_ends_there)
{
	const struct stack_hint *hint = learn(UNKNOWN_STACK_COPY_BYTES, 800, true);
	assert_int_equal(hint->top, SP + 808);
	assert_int_equal(hint->mark_address, SP + 800);
	assert_int_equal(hint->mark, ROOT);
	assert_null(learn(1000, 800, true));
}

TEST(a_copy_that_was_too_short_grows_to_the_limit_unless_the_stack_exceeds_it)
{
	assert_int_equal(learn(UNKNOWN_STACK_COPY_BYTES, 70000, false)->top, SP + STACK_COPY_LIMIT);
	assert_null(learn(UNKNOWN_STACK_COPY_BYTES, STACK_COPY_LIMIT, false));
}

TEST(a_stack_without_a_root_frame_is_not_copied_up_to_the_limit_every_time)
{
	assert_null(learn(UNKNOWN_STACK_COPY_BYTES, 800, false));
	assert_int_equal(learn(STACK_COPY_LIMIT, 70000, false)->top, SP + 70000 + UNKNOWN_STACK_COPY_BYTES);
}

/* A program can load any value into its stack pointer, and describe that frame in its unwind data. */
TEST(a_stack_that_ends_in_the_last_page_of_memory_gives_hints_only_for_its_own_pages)
{
	const uint64_t sp = -(uint64_t)(2 * UNKNOWN_STACK_COPY_BYTES);
	const struct unwound_frame frames[] = { { .sp = sp }, { .sp = -(uint64_t)2048 }, { .sp = SP } };
	memset(hints, 0, sizeof(hints));
	stack_hints_learn(hints, PID, &(struct snapshot){ .registers[REGISTER_SP] = sp }, sp + UNKNOWN_STACK_COPY_BYTES,
	                  &(struct unwound_stack){ .frames = frames, .count = COUNT_OF(frames) });
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(hints); i++)
		count += hints[i].key != 0;
	assert_int_equal(count, -sp / STACK_PAGE_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_that_went_far_past_the_root_frame_gives_a_hint_that_ends_there),
		cmocka_unit_test(a_copy_that_was_too_short_grows_to_the_limit_unless_the_stack_exceeds_it),
		cmocka_unit_test(a_stack_without_a_root_frame_is_not_copied_up_to_the_limit_every_time),
		cmocka_unit_test(a_stack_that_ends_in_the_last_page_of_memory_gives_hints_only_for_its_own_pages),
	};
	return RUN_TESTS(tests);
}
