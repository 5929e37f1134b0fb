/* An NMI at each step of x86-64's entry_SYSCALL_64. No emulated machine has a PMU that could deliver one there. */
#include "bpf/kernel_entry.h"
#include "tests/support/testing.h"

#define KERNEL_IP 0xffffffff81000080
#define SAVED_ADDRESS 0xffffc90000407f58
#define STACK_TOP (SAVED_ADDRESS + 168)

static const struct entry_registers previous = { .ip = 0x401100, .sp = 0x7ffc0100, .bp = 0x7ffc0180 };
static const struct entry_registers present = { .ip = 0x402200, .sp = 0x7ffc0500, .bp = 0x7ffc0580 };

static bool is_accepted(uint64_t sp, struct entry_registers saved)
{
	struct entry_registers live = { .ip = KERNEL_IP, .sp = sp, .bp = present.bp, .cx = present.ip };
	return are_saved_registers_current(&live, &saved, SAVED_ADDRESS);
}

TEST(the_registers_of_the_previous_entry_are_never_taken)
{
	assert_false(is_accepted(present.sp, previous));
	/* Of 21 pushes, the second is sp, the fifth ip and the seventeenth bp. */
	for (uint64_t pushes = 0; pushes <= 21; pushes++) {
		struct entry_registers saved = { .sp = (pushes >= 2 ? present : previous).sp,
			                         .ip = (pushes >= 5 ? present : previous).ip,
			                         .bp = (pushes >= 17 ? present : previous).bp };
		assert_int_equal(is_accepted(STACK_TOP - 8 * pushes, saved), pushes >= 17);
	}
}

TEST(the_same_call_from_another_depth_is_not_taken_for_this_one)
{
	struct entry_registers saved = present;
	saved.sp -= 64;
	assert_false(is_accepted(present.sp, saved));
	assert_false(is_accepted(STACK_TOP - 8, saved));
	assert_false(is_accepted(0xfffffe0000002fd8, saved));
}

TEST(the_registers_are_taken_in_the_kernel_and_on_the_way_out)
{
	assert_true(is_accepted(SAVED_ADDRESS - 400, present));
	/* On the stack of an interrupt. */
	assert_true(is_accepted(STACK_TOP + 0x8000, present));
	assert_true(is_accepted(STACK_TOP - 48, present));
	assert_true(is_accepted(present.sp, present));
	assert_true(are_saved_registers_current(&present, &present, SAVED_ADDRESS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_registers_of_the_previous_entry_are_never_taken),
		cmocka_unit_test(the_same_call_from_another_depth_is_not_taken_for_this_one),
		cmocka_unit_test(the_registers_are_taken_in_the_kernel_and_on_the_way_out),
	};
	return RUN_TESTS(tests);
}
