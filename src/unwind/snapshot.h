/* A snapshot: a copy of a thread's user registers and stack at one moment. It is all that the unwinder needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/snapshot_section.h"

/* The number of general registers. They are indexed by their DWARF numbers. */
#if defined(__x86_64__)
#define SNAPSHOT_REGISTER_COUNT 16
#elif defined(__aarch64__)
#define SNAPSHOT_REGISTER_COUNT 32
#else
#error "spperf supports x86-64 and arm64"
#endif

/* A copy of the bytes that were at `address` in the target. */
struct stack_piece {
	uint64_t address;
	size_t size_bytes;
	const uint8_t *bytes;
};

/* Extra data that was collected together with the stack. Its bytes are aligned for a 64-bit word. */
struct snapshot_section {
	enum snapshot_section_type type;
	size_t size_bytes;
	const void *bytes;
};

struct snapshot {
	uint64_t pc;
	uint64_t registers[SNAPSHOT_REGISTER_COUNT];
	/* Memory outside these pieces was not copied, or could not be read. */
	const struct stack_piece *pieces;
	size_t piece_count;

	/* The members below may be zero. */

	/* At most one section of each type. */
	const struct snapshot_section *sections;
	size_t section_count;
	/* The pieces hold only the frame-pointer chain, and a little of the stack around its two ends. */
	bool has_only_frame_records;
	/* The address that return probes put on the stack. SECTION_REPLACED_RETURNS lists what it replaced. */
	uint64_t return_trampoline;
};

/* Returns the section of that type, or an empty one if the snapshot has none. */
static inline struct snapshot_section snapshot_find_section(const struct snapshot *snapshot,
                                                            enum snapshot_section_type type)
{
	for (size_t i = 0; i < snapshot->section_count; i++)
		if (snapshot->sections[i].type == type)
			return snapshot->sections[i];
	return (struct snapshot_section){ .type = type };
}
