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

/* The most that is copied of a stack, and what is copied of one whose top is not known. */
#define STACK_COPY_LIMIT (512 * 1024)
#define UNKNOWN_STACK_COPY_BYTES (64 * 1024)

#define KERNEL_FRAME_LIMIT 127

/* The most frame records that a walk by frame pointers copies. */
#define FRAME_RECORD_LIMIT 4096

/* The kernel's own limit on nested return probes. */
#define PROBED_RETURN_LIMIT 64

/* The smallest page. One that was never touched, or is swapped out, cannot be read, and costs only itself. */
#define STACK_PAGE_BYTES 4096

struct snapshot_header {
	__u64 pc;
	/* By their DWARF numbers. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
	__u64 registers[16];
#else
	__u64 registers[32];
#endif
	/* These two as in struct snapshot. */
	__u64 suspended_sp;
	__u64 return_trampoline;
	/* Where the copy ends, if the stack's top had to be guessed and a stack_hint could do better. Otherwise 0. */
	__u64 guessed_top;
	__u16 kernel_bytes;
	__u16 kernel_frame_count;
	__u16 piece_count;
	__u8 section_count;
	/* False in a kernel thread, and while a process is between two programs or tearing down. */
	__u8 has_user_stack;
	__u8 is_32_bit;
};

struct section_header {
	/* An enum snapshot_section_type. */
	__u32 type;
	/* A multiple of 8. */
	__u32 size_bytes;
};

/* The name that the programs use for an element of SECTION_REPLACED_RETURNS. */
#define probed_return replaced_return

struct piece_header {
	__u64 address;
	__u32 size_bytes;
	/* Between this header and the bytes. */
	__u32 padding_bytes;
};

/*
 * What the recorder has learned, by unwinding, of the stack that one page belongs to. It writes the table while the
 * programs read it, so they check what they find; a wrong hint costs a truncated stack, which then corrects it.
 */
struct stack_hint {
	__u64 key;
	__u64 top;
	/* The root's return address, and where it stands for as long as the memory is this stack. 0 if not known. */
	__u64 mark_address;
	__u64 mark;
};

#define STACK_HINT_BITS 13

static inline __u64 stack_hint_key(__u32 pid, __u64 sp)
{
	return (sp / STACK_PAGE_BYTES + ((__u64)pid << 40)) * 0x9e3779b97f4a7c15;
}

static inline __u32 stack_hint_index(__u64 key)
{
	return key >> (64 - STACK_HINT_BITS);
}
