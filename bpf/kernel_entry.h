/*
 * Decides whether the user registers that the kernel has saved for a thread can be trusted in a sample.
 *
 * On x86-64, a sampling NMI can arrive while the kernel's entry code is still pushing the user registers into the
 * thread's struct pt_regs. That struct then still holds some values from the thread's previous entry into the kernel,
 * and unwinding from them would give a wrong stack. On arm64, the entry code cannot be sampled.
 *
 * This file uses no BPF helpers, so that a unit test can run it.
 */
#pragma once

#include <stdbool.h>

#include "bpf/records.h"

/*
 * Offsets in struct pt_regs, and its size. The struct lies at the top of the kernel stack, and the entry code pushes
 * its fields from the highest offset down.
 */
#define SAVED_BP_OFFSET (4 * 8)
#define SAVED_IP_OFFSET (16 * 8)
#define SAVED_REGISTERS_BYTES (21 * 8)

/*
 * The kernel's cpu_entry_area, which holds the small per-CPU stacks that are used while entering and leaving the
 * kernel.
 */
#define CPU_ENTRY_AREA_START 0xfffffe0000000000ULL
#define CPU_ENTRY_AREA_BYTES (1ULL << 39)

struct entry_registers {
	__u64 ip, sp, bp, cx;
};

/*
 * Returns true if `saved` describes the thread's current entry into the kernel, and false if it may be stale. `live`
 * holds the registers of the code that the sample interrupted. `saved` holds the user registers from the thread's
 * struct pt_regs, which is at `saved_address`. Kernel addresses are negative when read as signed numbers.
 */
static inline __attribute__((always_inline)) bool are_saved_registers_current(const struct entry_registers *live,
                                                                              const struct entry_registers *saved,
                                                                              __u64 saved_address)
{
	/* The sample interrupted user code, so the interrupt itself saved the registers. */
	if ((__s64)live->ip >= 0)
		return true;
	/*
	 * If the stack pointer is inside pt_regs and above the slot of bp, then bp has not been pushed yet, or has
	 * already been popped. The saved registers are usable if ip has been pushed and the saved bp matches the live
	 * one.
	 */
	__u64 offset = live->sp - saved_address;
	if (offset <= SAVED_REGISTERS_BYTES && offset > SAVED_BP_OFFSET)
		return offset <= SAVED_IP_OFFSET && live->bp == saved->bp;
	if (live->sp - CPU_ENTRY_AREA_START < CPU_ENTRY_AREA_BYTES)
		return false;
	/*
	 * On any other kernel stack, the registers have all been saved. Kernel code that runs on the user's stack is at
	 * the very start or end of a system call, where cx holds the user's return address. There the saved registers
	 * are current only if they match the live ones.
	 */
	return (__s64)live->sp < 0 || (live->sp == saved->sp && live->cx == saved->ip && live->bp == saved->bp);
}
