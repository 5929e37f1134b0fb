/*
 * The state on which unwind rules operate: the registers of one frame, and the stack memory that was copied from the
 * thread.
 */
#pragma once

#include <string.h>

#include "unwind/machine.h"

struct registers {
	uint64_t values[REGISTER_COUNT];
	/* A REGISTER_BIT() for each register whose value is known in this frame. */
	uint32_t known;
};

/* Reads the stack pieces of a snapshot. Set `snapshot`, and leave the other members zero. */
struct stack_memory {
	const struct snapshot *snapshot;
	/*
	 * The piece that the last read used, and its index. The next read nearly always needs that piece or the one
	 * after it.
	 */
	struct stack_piece recent;
	size_t recent_index;
	/* The address of the last read, whether or not it succeeded. */
	uint64_t last_address;
};

/* Returns false if there is no such register, or its value is not known. */
static inline bool register_read(const struct registers *registers, uint64_t number, uint64_t *value)
{
	if (number >= REGISTER_COUNT || !(registers->known & REGISTER_BIT(number)))
		return false;
	*value = registers->values[number];
	return true;
}

static inline void register_write(struct registers *registers, unsigned number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= REGISTER_BIT(number);
}

static inline bool piece_holds_word(const struct stack_piece *piece, uint64_t address)
{
	uint64_t offset = address - piece->address;
	return offset < piece->size_bytes && piece->size_bytes - offset >= WORD_BYTES;
}

/* Reads the word at an address of the target process. Returns false unless one piece holds all of it. */
static inline bool stack_read(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
	memory->last_address = address;
	for (size_t tried = 0; !piece_holds_word(&memory->recent, address); tried++) {
		if (tried == memory->snapshot->piece_count)
			return false;
		if (++memory->recent_index >= memory->snapshot->piece_count)
			memory->recent_index = 0;
		memory->recent = memory->snapshot->pieces[memory->recent_index];
	}
	memcpy(word, memory->recent.bytes + (address - memory->recent.address), WORD_BYTES);
	return true;
}
