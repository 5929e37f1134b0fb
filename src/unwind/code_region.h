/* How the unwinder finds out what code lies at an address of the target. */
#pragma once

#include "unwind/instruction.h"

/* See unwind/table.h. */
struct unwind_table;

struct code_region;

enum jit_copy_status {
	JIT_COPY_READY,
	/* The code has not been read from the target yet. */
	JIT_COPY_PENDING,
	/* The code cannot be read, for example because the target has exited. */
	JIT_COPY_UNREADABLE,
};

/* A copy of the JIT code around an address. */
struct jit_copy {
	enum jit_copy_status status;
	/* Positioned at the address. It stays valid until unwinder_run() returns. */
	struct code code;
	/* A number, never 0, under which rules for this code may be cached. A copy with other bytes has another one. */
	uint32_t serial;
};

/* `context` is that of the code_finder. The function must not block. */
typedef struct jit_copy (*jit_copier)(void *context, const struct code_region *region, uint64_t address);

/* A range of executable memory in the target. */
struct code_region {
	uint64_t start;
	uint64_t end;
	/* Subtract this from an address in the region to get the address in the ELF file. */
	uint64_t bias;
	/* NULL if no readable ELF file is behind the region, as for JIT code. */
	struct unwind_table *table;
	/* For a region without a table. If it is NULL too, the unwinder can only follow the frame pointer there. */
	jit_copier copy_jit_code;
	/* The code may copy its caller's frame record, as .NET does for on-stack replacement. */
	bool may_copy_frame_records;
};

/*
 * Returns the region that holds `address`, or NULL. The region must stay valid for as long as the unwound frames are
 * used.
 */
typedef const struct code_region *(*code_finder)(void *context, uint64_t address);
