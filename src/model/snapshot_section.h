/*
 * The kinds of extra data that a stack snapshot can carry, and the layout of each. BPF programs write them, and the
 * unwinder or a language runtime reads them. Snapshots are never stored, so these numbers are free to change.
 */
#pragma once

#include <stdint.h>

enum snapshot_section_type {
	/* An array of `struct replaced_return`, innermost first. */
	SECTION_REPLACED_RETURNS = 1,
	/* A `struct go_thread`, for a thread of a Go program.
	 */
	SECTION_GO_THREAD = 2,
	/* A `struct hint_keys` (bpf/snapshot_format.h). Only the code that publishes stack hints reads it. */
	SECTION_HINT_KEYS = 3,
};

/* A return address that a return probe has replaced on the stack with the address of its trampoline. */
struct replaced_return {
	/* The stack pointer once the function has returned. */
	uint64_t sp;
	uint64_t address;
};

/* The first members of the Go runtime's `g` structure, which describes a goroutine. They are the same from Go 1.16 on.
 */
struct goroutine {
	uint64_t stack_start;
	uint64_t stack_end;
	uint64_t unused[4];
	/* The address of the runtime's `m` structure for the thread that runs the goroutine. */
	uint64_t m;
	/* Where the goroutine was when it last left its stack. Go calls this `sched`. */
	uint64_t saved_sp;
	uint64_t saved_pc;
	/* On arm64, the saved link register is at index 2 from Go 1.25 on, and at index 3 before. */
	uint64_t other_saved[4];
};

/* The state with which the Go runtime moves a thread between a goroutine's stack and the thread's system stack. */
struct go_thread {
	/* The stack pointer that the thread gets when it moves to its system stack. */
	uint64_t system_sp;
	/* Nonzero if the runtime's structures have the layout of Go 1.25 and later. */
	uint64_t has_1_25_layout;
	/* All zeros if the thread is running no goroutine. */
	struct goroutine goroutine;
};

/*
 * While C code calls back into Go, `system_sp` points at a frame of runtime.cgocallback. This is the offset in that
 * frame of the previous value of `system_sp`.
 */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define GO_PREVIOUS_SYSTEM_SP_OFFSET 0
#else
#define GO_PREVIOUS_SYSTEM_SP_OFFSET 16
#endif
