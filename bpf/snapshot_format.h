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

#include <stdbool.h>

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

/* What the recorder needs to update struct stack_hints once it has unwound a snapshot. */
struct hint_keys {
	/* The thread_hint_key() of the thread, or 0 if its ranges do not come from a struct thread_hint. */
	__u32 thread;
	/* The process id in the kernel's initial namespace. */
	__u32 process;
	/* The top of the stack that the thread was created with. */
	__u64 thread_stack_top;
};

struct snapshot_header {
	__u64 pc;
	/* The user registers, indexed by their DWARF numbers. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
	__u64 registers[16];
#else
	__u64 registers[32];
#endif
	struct hint_keys hint_keys;
	/* This has the same meaning as in struct snapshot (src/unwind/snapshot.h). */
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

/* The most ranges that a snapshot copies besides the stack that the thread is running on. */
#define OTHER_RANGE_LIMIT 5

/*
 * A range of user memory in one word, which saves BPF stack space and can be written atomically. The low 48 bits hold
 * the address, and the high 16 bits hold the size in units of 16 bytes. An empty range is 0.
 */
typedef __u64 packed_range;

/* Only in a struct thread_hint: the address is that of a pointer, and the range starts where that points. */
#define RANGE_IS_INDIRECT 1

/* The size must not exceed STACK_COPY_LIMIT by much. Both ends are rounded outwards to a multiple of 8. */
static inline packed_range pack_range(__u64 start, __u64 size_bytes)
{
	return (start & ((1ULL << 48) - 8)) | (start % 8 + size_bytes + 15) / 16 << 48;
}

static inline __u64 packed_start(packed_range range)
{
	return range & ((1ULL << 48) - 8);
}

static inline __u64 packed_size_bytes(packed_range range)
{
	return (range >> 48) * 16;
}

/*
 * A thread hint lists the memory that unwinding needs besides the stack that the thread is running on, because a
 * function has called another on a different stack. A thread has one hint for the times when it runs on the stack that
 * it was created with, and one for all other times. The memory is copied anew for each snapshot, so a stale hint can
 * truncate a stack but cannot falsify it.
 */
struct thread_hint {
	/* A thread_hint_key(). */
	__u32 key;
	/* For the recorder: how many snapshots in a row have not needed the ranges. */
	__u32 unused_count;
	/* The newest comes first. */
	packed_range ranges[OTHER_RANGE_LIMIT];
};

/* Where the threads of a process keep the pointer to their goroutine, if it is a Go program. See go_threads.h. */
struct go_hint {
	/* The process id in the kernel's initial namespace, and a value that tells apart the programs with that id. */
	__u32 process;
	__u32 generation;
	/* The pointer's offset from the thread pointer, or 0 if it is not known. */
	__s32 offset;
	__u16 search_count;
	/* Set by the recorder when it has met Go code in a snapshot that should have had a SECTION_GO_THREAD. */
	__u16 is_search_requested;
};

#define STACK_HINT_BITS 13
#define THREAD_HINT_BITS 11
#define GO_HINT_COUNT 1024

/* Each of these is a direct-mapped hash table. */
struct stack_hints {
	struct stack_hint pages[1 << STACK_HINT_BITS];
	struct thread_hint threads[1 << THREAD_HINT_BITS];
	struct go_hint go[GO_HINT_COUNT];
};

/* A bit of a thread_hint_key(): the thread is not on the stack that it was created with. */
#define OFF_THREAD_STACK 1

/* Never 0. `tid` is in the kernel's initial namespace, and has at most 22 bits. `exec_id` changes at each exec. */
static inline __u32 thread_hint_key(__u32 tid, __u32 exec_id, bool is_off_thread_stack)
{
	return exec_id << 23 | tid << 1 | is_off_thread_stack;
}

static inline __u32 thread_hint_index(__u32 key)
{
	return key * 0x9e3779b9 >> (32 - THREAD_HINT_BITS);
}

static inline __u64 stack_hint_key(__u32 pid, __u64 sp)
{
	return (sp / STACK_PAGE_BYTES + ((__u64)pid << 40)) * 0x9e3779b97f4a7c15;
}

static inline __u32 stack_hint_index(__u64 key)
{
	return key >> (64 - STACK_HINT_BITS);
}
