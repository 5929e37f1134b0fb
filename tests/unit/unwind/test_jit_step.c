/* Unwinds synthetic stacks through x86-64 code that stands for JIT code. */
#include "base/clock.h"
#include "tests/support/testing.h"
#include "unwind/unwinder.h"

#if defined(__x86_64__)

enum {
	CODE = 0x100000,
	CODE_BYTES = 1 << 20,
	STACK = 0x7000000,
	STACK_WORDS = 64,
	NOP = 0x90,
	/* The offset of `ret` in the code. */
	RETURN = 0x100,
};

static struct {
	uint8_t code[CODE_BYTES];
	enum jit_copy_status status;
	uint32_t serial;
	/* The number of times that the unwinder has asked for code. It asks for each instruction that it decodes. */
	unsigned copies;
	uint64_t words[STACK_WORDS];
	uint64_t frame_pointer;
	struct unwinder *unwinder;
} fixture;

static struct jit_copy copy_code(__attribute__((unused)) void *context, const struct code_region *region,
                                 uint64_t address)
{
	fixture.copies++;
	struct code code = { &fixture.code[address - region->start], address - region->start, region->end - address };
	return (struct jit_copy){ fixture.status, code, fixture.serial };
}

static const struct code_region *find_code(__attribute__((unused)) void *context, uint64_t address)
{
	static const struct code_region region = { CODE, CODE + CODE_BYTES, .copy_jit_code = copy_code };
	return address >= region.start && address < region.end ? &region : NULL;
}

static int set_up(__attribute__((unused)) void **state)
{
	memset(&fixture, 0, sizeof(fixture));
	memset(fixture.code, NOP, sizeof(fixture.code));
	fixture.serial = 1;
	fixture.unwinder = unwinder_create(100);
	return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
	unwinder_free(fixture.unwinder);
	return 0;
}

static struct unwound_stack unwind_from(uint64_t offset)
{
	struct stack_piece piece = { STACK, sizeof(fixture.words), (const uint8_t *)fixture.words };
	struct snapshot snapshot = { .pc = CODE + offset,
		                     .registers = { [REGISTER_SP] = STACK, [REGISTER_FP] = fixture.frame_pointer },
		                     .pieces = &piece,
		                     .piece_count = 1 };
	return unwinder_run(fixture.unwinder, &snapshot, find_code, NULL);
}

/* Puts `add $N, %rsp; ret` at RETURN. */
static void write_epilogue(uint8_t frame_bytes)
{
	memcpy(&fixture.code[RETURN], (uint8_t[]){ 0x48, 0x83, 0xc4, frame_bytes, 0xc3 }, 5);
}

/* Fills the stack with `count` frames of two words, which return to the epilogue. */
static void fill_stack(size_t count)
{
	write_epilogue(WORD_BYTES);
	for (size_t i = 0; i < count; i++)
		fixture.words[2 * i + 1] = CODE + RETURN;
}

TEST(inferred_frames_are_shown_only_if_enough_frames_confirm_them)
{
	fill_stack(5);
	assert_int_equal(unwind_from(RETURN).count, 1);
	fill_stack(30);
	assert_int_equal(unwind_from(RETURN).count, 1 + 30 - 16);
}

TEST(a_rule_is_inferred_again_only_when_the_code_has_changed)
{
	fill_stack(30);
	size_t count = unwind_from(0).count;
	assert_true(fixture.copies > RETURN);
	fixture.copies = 0;
	assert_int_equal(unwind_from(0).count, count);
	assert_true(fixture.copies < RETURN);

	write_epilogue(0);
	fixture.serial++;
	assert_int_equal(unwind_from(0).count, 1);
}

TEST(a_frame_record_that_skips_nothing_is_followed_without_waiting_for_the_code)
{
	fixture.frame_pointer = STACK + 4 * WORD_BYTES;
	fixture.words[4] = STACK + 6 * WORD_BYTES;
	fixture.words[5] = fixture.words[7] = CODE + 1;
	fixture.status = JIT_COPY_PENDING;
	assert_int_equal(unwind_from(0).count, 3);
}

TEST(a_frame_record_is_not_followed_past_what_may_be_a_return_address)
{
	fixture.frame_pointer = STACK + 4 * WORD_BYTES;
	fixture.words[2] = CODE + 2;
	fixture.words[5] = CODE + 1;
	for (fixture.status = JIT_COPY_READY; fixture.status <= JIT_COPY_UNREADABLE; fixture.status++)
		assert_int_equal(unwind_from(0).count, 1);
}

TEST(frame_pointers_that_have_kept_agreeing_with_the_code_are_followed_without_it)
{
	/* add $16, %rsp; pop %rbp; ret */
	memcpy(&fixture.code[RETURN], (uint8_t[]){ 0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3 }, 6);
	/* Each of these frames holds a stale return address. */
	const size_t count = 10;
	fixture.frame_pointer = STACK + 2 * WORD_BYTES;
	for (size_t i = 0; i < count; i++)
		memcpy(&fixture.words[4 * i],
		       (uint64_t[]){ 0, CODE + 2, STACK + (4 * i + 6) * WORD_BYTES, CODE + RETURN }, 32);
	fixture.status = JIT_COPY_UNREADABLE;
	assert_int_equal(unwind_from(RETURN).count, 1);

	fixture.status = JIT_COPY_READY;
	for (unsigned i = 0; i < 5; i++)
		assert_int_equal(unwind_from(RETURN).count, 1 + count);
	fixture.copies = 0;
	fixture.status = JIT_COPY_UNREADABLE;
	assert_int_equal(unwind_from(RETURN).count, 1 + count);
	assert_in_range(fixture.copies, 0, count - 1);
}

TEST(code_that_addresses_its_frame_through_the_frame_pointer_has_a_frame_record)
{
	/* mov -16(%rbp), %rsp; jmp *%rax; ud2 */
	memcpy(fixture.code, (uint8_t[]){ 0x48, 0x8b, 0x65, 0xf0, 0xff, 0xe0, 0x0f, 0x0b }, 8);
	fixture.frame_pointer = STACK + 4 * WORD_BYTES;
	fixture.words[2] = CODE + 2;
	fixture.words[5] = CODE + 0x1001;
	struct unwound_stack stack = unwind_from(0);
	assert_int_equal(stack.count, 2);
	assert_int_equal(stack.frames[1].address, CODE + 0x1000);
}

TEST(a_loop_that_never_returns_is_unwound_from_its_prologue)
{
	/* push %rbp, with or without mov %rsp, %rbp; then sub $32, %rsp */
	static const char *const prologues[] = { "\x55\x48\x8b\xec\x48\x83\xec\x20",
		                                 "\x55\x48\x83\xec\x20\x90\x90\x90" };
	const uint64_t start = 0x1000, loop = 0x4000;
	/* jmp . */
	memcpy(&fixture.code[loop], "\xeb\xfe", 2);
	fill_stack(30);
	/* The frame holds stale return addresses, so its frame pointer alone is not trusted. */
	fixture.words[5] = CODE + RETURN - 1;
	fixture.frame_pointer = STACK + 4 * WORD_BYTES;
	for (size_t i = 0; i < COUNT_OF(prologues); i++) {
		memcpy(&fixture.code[start], prologues[i], 8);
		fixture.serial++;
		struct unwound_stack stack = unwind_from(loop);
		assert_true(stack.count > 1);
		assert_int_equal(stack.frames[1].address, CODE + RETURN - 2);
	}
}

TEST(the_instructions_of_a_long_function_share_their_searches)
{
	const unsigned count = 3000;
	fill_stack(30);
	memcpy(&fixture.code[0x1000 + count], &fixture.code[RETURN], 5);
	for (unsigned i = 0; i < count; i++)
		assert_true(unwind_from(0x1000 + i).count > 1);
	assert_in_range(fixture.copies, 0, 200 * count);
}

/* Without a budget, each of these stacks would take more than 16,000 steps. */
TEST(code_that_never_returns_costs_a_bounded_number_of_steps_for_each_stack)
{
	const unsigned stack_count = 1000;
	for (unsigned i = 0; i < stack_count; i++)
		assert_int_equal(unwind_from(1000 * i).count, 1);
	assert_in_range(fixture.copies, 0, (1 << 19) + 17000 + 70 * stack_count);

	/* A search that the budget has cut short is repeated, and succeeds once the budget has grown. */
	fill_stack(30);
	memcpy(&fixture.code[0x8000], &fixture.code[RETURN], 5);
	assert_int_equal(unwind_from(0x7000).count, 1);
	unwinder_advance_time(fixture.unwinder, NS_PER_SECOND);
	assert_true(unwind_from(0x7000).count > 1);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(inferred_frames_are_shown_only_if_enough_frames_confirm_them),
		WITH_FIXTURE(a_rule_is_inferred_again_only_when_the_code_has_changed),
		WITH_FIXTURE(a_frame_record_that_skips_nothing_is_followed_without_waiting_for_the_code),
		WITH_FIXTURE(a_frame_record_is_not_followed_past_what_may_be_a_return_address),
		WITH_FIXTURE(frame_pointers_that_have_kept_agreeing_with_the_code_are_followed_without_it),
		WITH_FIXTURE(code_that_addresses_its_frame_through_the_frame_pointer_has_a_frame_record),
		WITH_FIXTURE(a_loop_that_never_returns_is_unwound_from_its_prologue),
		WITH_FIXTURE(the_instructions_of_a_long_function_share_their_searches),
		WITH_FIXTURE(code_that_never_returns_costs_a_bounded_number_of_steps_for_each_stack),
	};
	return RUN_TESTS(tests);
}

#else

int main(void)
{
	return 0;
}

#endif
