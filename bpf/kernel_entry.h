/*
 * On x86-64 an NMI can arrive while the kernel's entry code is still saving the user registers. What is saved is then
 * partly that of the thread's previous entry, and would give a wrong stack. On arm64 the entry code cannot be sampled.
 */
#pragma once

#include <stdbool.h>

#include "bpf/records.h"

/* In struct pt_regs, which lies at the top of the kernel stack and is filled from its end. */
#define SAVED_BP_OFFSET (4 * 8)
#define SAVED_IP_OFFSET (16 * 8)
#define SAVED_REGISTERS_BYTES (21 * 8)

/* The area that holds each CPU's stack for entering and leaving the kernel. */
#define CPU_ENTRY_AREA_START 0xfffffe0000000000ULL
#define CPU_ENTRY_AREA_BYTES (1ULL << 39)

struct entry_registers {
	__u64 ip, sp, bp, cx;
};

/* `live` are the registers that the sample interrupted, and `saved` the user registers found at `saved_address`. */
static inline __attribute__((always_inline)) bool are_saved_registers_current(const struct entry_registers *live,
                                                                              const struct entry_registers *saved,
                                                                              __u64 saved_address)
{
	if ((__s64)live->ip >= 0)
		return true;
	__u64 offset = live->sp - saved_address;
	if (offset <= SAVED_REGISTERS_BYTES && offset > SAVED_BP_OFFSET)
		return offset <= SAVED_IP_OFFSET && live->bp == saved->bp;
	if (live->sp - CPU_ENTRY_AREA_START < CPU_ENTRY_AREA_BYTES)
		return false;
	/* On the user's stack, a system call has just begun or is about to return. It keeps its return address in cx.
	 */
	return (__s64)live->sp < 0 || (live->sp == saved->sp && live->cx == saved->ip && live->bp == saved->bp);
}
