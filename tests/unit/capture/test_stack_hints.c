#include "capture/bpf/stack_hints.h"
#include "tests/support/testing.h"
#include "unwind/machine.h"

enum {
	PID = 7,
	SP = 0x100100,
	ROOT = 0x4242
};

static struct stack_hint hints[1 << STACK_HINT_BITS];

/* What the programs are told after a copy of that size, in which the unwinder got that far. */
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

TEST(a_copy_that_went_far_past_the_root_is_cut_to_it)
{
	const struct stack_hint *hint = learn(UNKNOWN_STACK_COPY_BYTES, 800, true);
	assert_int_equal(hint->top, SP + 808);
	assert_int_equal(hint->mark_address, SP + 800);
	assert_int_equal(hint->mark, ROOT);
	assert_null(learn(1000, 800, true));
}

TEST(a_copy_that_fell_short_grows_unless_the_limit_is_too_short_too)
{
	assert_int_equal(learn(UNKNOWN_STACK_COPY_BYTES, 70000, false)->top, SP + STACK_COPY_LIMIT);
	assert_null(learn(UNKNOWN_STACK_COPY_BYTES, STACK_COPY_LIMIT, false));
}

TEST(a_stack_without_a_root_is_not_copied_to_the_limit_for_ever)
{
	assert_null(learn(UNKNOWN_STACK_COPY_BYTES, 800, false));
	assert_int_equal(learn(STACK_COPY_LIMIT, 70000, false)->top, SP + 70000 + UNKNOWN_STACK_COPY_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_that_went_far_past_the_root_is_cut_to_it),
		cmocka_unit_test(a_copy_that_fell_short_grows_unless_the_limit_is_too_short_too),
		cmocka_unit_test(a_stack_without_a_root_is_not_copied_to_the_limit_for_ever),
	};
	return RUN_TESTS(tests);
}
