/*
 * The layout of a stack snapshot in a ring. It follows a `struct stack_record`, and has these parts:
 *
 *   1. a snapshot_header
 *   2. `kernel_bytes` of room for kernel addresses, of which `kernel_frame_count` are used
 *   3. `section_count` sections of extra data, each a section_header and its bytes
 *   4. `piece_count` pieces of the user stack, each a piece_header, padding and its bytes
 *
 * The record may be longer than that.
 */
#pragma once

#include "bpf/records.h"
#include "src/model/snapshot_section.h"

/* The maximum number of bytes that are copied from one stack, and the number copied if the stack's top is unknown. */
#define STACK_COPY_LIMIT (512 * 1024)
#define UNKNOWN_STACK_COPY_BYTES (64 * 1024)

#define KERNEL_FRAME_LIMIT 127

/* The maximum number of frame records that are copied for frame-pointer unwinding. */
#define FRAME_RECORD_LIMIT 4096

/* The kernel's own limit on nested return probes. */
#define REPLACED_RETURN_LIMIT 64

/*
 * The smallest page size. A page that was never touched, or is swapped out, cannot be read. The copy skips such a page
 * and continues with the next.
 */
#define STACK_PAGE_BYTES 4096

struct snapshot_header {
	__u64 pc;
	/* The user registers, indexed by their DWARF numbers. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
	__u64 registers[16];
#else
	__u64 registers[32];
#endif
	/* These two have the same meaning as in struct snapshot (src/unwind/snapshot.h). */
	__u64 suspended_sp;
	__u64 return_trampoline;
	/*
	 * If the stack's top had to be guessed, the address at which the copy was planned to end, and otherwise 0. The
	 * recorder compares it with what unwinding needed, and may publish a struct stack_hint.
	 */
	__u64 guessed_top;
	__u16 kernel_bytes;
	__u16 kernel_frame_count;
	__u16 piece_count;
	__u8 section_count;
	/* False for a thread that runs only in the kernel, and for a process in the middle of an exec or an exit. */
	__u8 has_user_stack;
	__u8 is_32_bit;
};

struct section_header {
	/* An enum snapshot_section_type. */
	__u32 type;
	/* A multiple of 8. */
	__u32 size_bytes;
};

struct piece_header {
	__u64 address;
	__u32 size_bytes;
	/* The number of unused bytes between this header and the copied bytes. */
	__u32 padding_bytes;
};

/*
 * A hint tells the BPF programs where the top is of the stack that contains a given page. The recorder learns this by
 * unwinding, for stacks whose top the programs had to guess, such as those of coroutines.
 *
 * The recorder writes the table of hints while the programs read it, without a lock, so they validate each hint before
 * using it. A wrong hint causes a truncated stack, from which the recorder then corrects the hint.
 */
struct stack_hint {
	/* The stack_hint_key() of the process and the page. */
	__u64 key;
	__u64 top;
	/*
	 * A check against stale hints: `mark` is the return address in the stack's root frame, and `mark_address` is
	 * where it is stored. If that word changes, the memory has been reused. Both are 0 if the root is not known.
	 */
	__u64 mark_address;
	__u64 mark;
};

/* The hints are in a direct-mapped hash table with 2^STACK_HINT_BITS entries. */
#define STACK_HINT_BITS 13

static inline __u64 stack_hint_key(__u32 pid, __u64 sp)
{
	return (sp / STACK_PAGE_BYTES + ((__u64)pid << 40)) * 0x9e3779b97f4a7c15;
}

static inline __u32 stack_hint_index(__u64 key)
{
	return key >> (64 - STACK_HINT_BITS);
}
