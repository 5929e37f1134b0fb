/* The function signatures, map entries and records that the BPF programs of --alloc share with the recorder. */
#pragma once

#include <stdbool.h>

#include "bpf/records.h"

/* The most entries in the map `live_blocks`. */
#define LIVE_BLOCK_LIMIT (1 << 20)

enum allocation_record_type {
	RECORD_ALLOCATION = RECORD_TYPE(SOURCE_ALLOCATIONS, 0),
	RECORD_RELEASE = RECORD_TYPE(SOURCE_ALLOCATIONS, 1),
	RECORD_PEAK_MEMORY = RECORD_TYPE(SOURCE_ALLOCATIONS, 2),
};

/*
 * A signature tells the programs what a probed function does, and where its arguments are. It is one operation, ORed
 * with any of the flags below. The arguments come in the order heap, block, alignment, count, size, and any later ones
 * are ignored.
 */
enum allocator_operation {
	OPERATION_NONE,
	/* Like malloc(). */
	OPERATION_ALLOCATE,
	/* Like strdup(). The size is that of the string which it returns. */
	OPERATION_DUPLICATE,
	/* Like realloc(). */
	OPERATION_REALLOCATE,
	/* Like jemalloc's xallocx(), which never moves the block, and returns the block's new size. */
	OPERATION_RESIZE,
	/* The operations from here on need only the function's entry to be probed, and only its first argument. */
	OPERATION_FREE,
	/* Like mi_heap_destroy(), which frees all blocks of a heap. */
	OPERATION_DESTROY_HEAP,
	/* Like mi_heap_delete(), after which the blocks of the heap live on. */
	OPERATION_DELETE_HEAP,
	/* Like mi_heap_set_default(). */
	OPERATION_SET_DEFAULT_HEAP,
	/* An exception is about to be thrown, so the allocator function that the thread is in will not return. */
	OPERATION_THROW,
	OPERATION_MASK = 0xf,
};

enum signature_flag {
	WITH_HEAP = 1 << 4,
	/* As in posix_memalign(): the function returns 0 or an errno, and an argument points to the block's address. */
	WITH_BLOCK_POINTER = 1 << 5,
	/* An alignment comes before the size. */
	WITH_ALIGNMENT = 1 << 6,
	/* The size is multiplied by a count. */
	WITH_COUNT = 1 << 7,
	/* As in reallocf(): the old block is freed even if the call fails. */
	FREES_ON_FAILURE = 1 << 8,
	/* The function allocates from the heap that OPERATION_SET_DEFAULT_HEAP has chosen for the thread. */
	USES_DEFAULT_HEAP = 1 << 9,
	/* The function may call another probed function that allocates. */
	CALLS_ALLOCATOR = 1 << 10,
	/* With WITH_HEAP: the argument is not a heap, but one thread's part of a heap (mi_theap_t of mimalloc 3). */
	WITH_THREAD_HEAP = 1 << 11,
	/* As in realpath(): the string is allocated only if the argument after the first is NULL. */
	WITH_OPTIONAL_BUFFER = 1 << 12,
};

static inline bool signature_allocates(__u16 signature)
{
	return (signature & OPERATION_MASK) != OPERATION_NONE && (signature & OPERATION_MASK) < OPERATION_FREE;
}

/* The key of the map `live_blocks`. bpf/allocation_blocks.h describes its entries. */
struct block_key {
	/* Tells processes with the same pid apart. It is on CLOCK_MONOTONIC, and grows by 1 ns at each exec. */
	__u64 process_start_ns;
	__u64 address;
	__u32 pid;
	__u32 slot;
};

union block_value {
	struct sampled_block {
		__u64 size_bytes;
		/* The heap that holds the block, or 0, and the block's slot in that heap. */
		__u64 heap;
		__u32 slot;
	} block;
	__u32 last_slot;
	__u64 address;
};

/* The indexes into `words` in the struct stack_record of a RECORD_ALLOCATION. */
enum allocation_word {
	ALLOCATION_ADDRESS,
	ALLOCATION_SIZE,
	/* Where the allocator returns to. It is 0 if the stack was captured after the return, in the caller. */
	ALLOCATION_RETURN_ADDRESS,
};

/* A sampled block has been freed. */
struct release_record {
	struct record_header header;
	__u64 address;
	__u64 size_bytes;
};

/* A process is exiting. */
struct peak_memory_record {
	struct record_header header;
	/* The most pages that it has had resident at once. */
	__u64 page_count;
};
