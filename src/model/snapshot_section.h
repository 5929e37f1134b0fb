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
	/* A `struct hint_keys` (bpf/snapshot_format.h). A snapshot has it if, and only if, BPF took the snapshot. */
	SECTION_HINT_KEYS = 3,
	/* A `struct python_frames` (python_frames.h), for a thread of a CPython process. */
	SECTION_PYTHON_FRAMES = 4,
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

/* Whether the saved stack pointer lies on the goroutine's stack, as it does while the goroutine is not running. */
static inline int goroutine_has_saved_stack(const struct goroutine *goroutine)
{
	return goroutine->saved_sp >= goroutine->stack_start && goroutine->saved_sp < goroutine->stack_end;
}

/* For a goroutine that is parked or runnable on arm64. Before Go 1.25, the word at index 2 is then 0. */
static inline uint64_t goroutine_saved_link_register(const struct goroutine *goroutine)
{
	return goroutine->other_saved[2] ?: goroutine->other_saved[3];
}

/*
 * The words at GOROUTINE_ID_WORDS_OFFSET in a `g`. The goroutine's status and then its id are the last two of them in
 * Go 1.23 and 1.24, where the first is a pointer. In all other versions from 1.16 on, they are the first two.
 */
struct goroutine_id_words {
	uint64_t words[3];
};

#define GOROUTINE_ID_WORDS_OFFSET 144

/* Those values of a goroutine's status that spperf needs. */
enum go_status {
	GO_RUNNABLE = 1,
	GO_RUNNING = 2,
	GO_WAITING = 4,
	GO_DEAD = 6,
};

/* No status is greater, apart from a bit that is set while the collector scans the goroutine's stack. */
#define GO_STATUS_LIMIT 15
#define GO_STATUS_SCAN_BIT 0x1000ULL

/* Ids count up from 1. The limit lies below the addresses of Go's heap, so that no pointer passes for an id. */
#define GOROUTINE_ID_LIMIT (1ULL << 39)

static inline int is_go_status(uint64_t word)
{
	return (word & ~GO_STATUS_SCAN_BIT) - 1 < GO_STATUS_LIMIT;
}

/* The number by which Go's tracebacks call the goroutine, or 0 if the words fit no known layout. */
static inline uint64_t goroutine_id_in(const struct goroutine_id_words *found)
{
	const uint64_t *words = found->words;
	uint64_t id = is_go_status(words[0]) ? words[1] : is_go_status(words[1]) ? words[2] : 0;
	return id < GOROUTINE_ID_LIMIT ? id : 0;
}

/* An enum go_status. It is valid if goroutine_id_in() finds an id. */
static inline uint64_t goroutine_status_in(const struct goroutine_id_words *found)
{
	return (is_go_status(found->words[0]) ? found->words[0] : found->words[1]) & ~GO_STATUS_SCAN_BIT;
}

/* The state with which the Go runtime moves a thread between a goroutine's stack and the thread's system stack. */
struct go_thread {
	/* The stack pointer that the thread gets when it moves to its system stack. */
	uint64_t system_sp;
	/* Nonzero if the runtime's structures have the layout of Go 1.25 and later. */
	uint64_t has_1_25_layout;
	/* These two are all zeros if the thread is running no goroutine. */
	struct goroutine goroutine;
	struct goroutine_id_words id;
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
