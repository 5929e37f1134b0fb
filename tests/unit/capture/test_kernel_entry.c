/*
 * Simulates a sampling NMI at each step of x86-64's entry_SYSCALL_64. This cannot be tested in a guest, because no
 * emulated machine has a PMU that could deliver an NMI there.
 */
#include "bpf/kernel_entry.h"
#include "tests/support/testing.h"

#define KERNEL_IP 0xffffffff81000080
#define SAVED_ADDRESS 0xffffc90000407f58
#define STACK_TOP (SAVED_ADDRESS + 168)

/* The user registers at the thread's previous system call, and at the one that it is now making. */
static const struct entry_registers previous = { .ip = 0x401100, .sp = 0x7ffc0100, .bp = 0x7ffc0180 };
static const struct entry_registers present = { .ip = 0x402200, .sp = 0x7ffc0500, .bp = 0x7ffc0580 };

/* Whether `saved` is trusted, if the NMI interrupts kernel code whose stack pointer is `sp`. */
static bool is_accepted(uint64_t sp, struct entry_registers saved)
{
	struct entry_registers live = { .ip = KERNEL_IP, .sp = sp, .bp = present.bp, .cx = present.ip };
	return are_saved_registers_current(&live, &saved, SAVED_ADDRESS);
}

TEST(registers_saved_by_the_previous_kernel_entry_are_rejected)
{
	assert_false(is_accepted(present.sp, previous));
	/* The entry code fills pt_regs with 21 pushes. The second saves sp, the fifth ip, and the seventeenth bp. */
	for (uint64_t pushes = 0; pushes <= 21; pushes++) {
		struct entry_registers saved = { .sp = (pushes >= 2 ? present : previous).sp,
			                         .ip = (pushes >= 5 ? present : previous).ip,
			                         .bp = (pushes >= 17 ? present : previous).bp };
		assert_int_equal(is_accepted(STACK_TOP - 8 * pushes, saved), pushes >= 17);
	}
}

TEST(registers_from_the_same_call_site_at_another_stack_depth_are_rejected)
{
	struct entry_registers saved = present;
	saved.sp -= 64;
	assert_false(is_accepted(present.sp, saved));
	assert_false(is_accepted(STACK_TOP - 8, saved));
	assert_false(is_accepted(0xfffffe0000002fd8, saved));
}

TEST(current_registers_are_accepted_inside_the_kernel_and_while_leaving_it)
{
	assert_true(is_accepted(SAVED_ADDRESS - 400, present));
	/* The stack pointer is on a separate interrupt stack. */
	assert_true(is_accepted(STACK_TOP + 0x8000, present));
	assert_true(is_accepted(STACK_TOP - 48, present));
	assert_true(is_accepted(present.sp, present));
	assert_true(are_saved_registers_current(&present, &present, SAVED_ADDRESS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(registers_saved_by_the_previous_kernel_entry_are_rejected),
		cmocka_unit_test(registers_from_the_same_call_site_at_another_stack_depth_are_rejected),
		cmocka_unit_test(current_registers_are_accepted_inside_the_kernel_and_while_leaving_it),
	};
	return RUN_TESTS(tests);
}
