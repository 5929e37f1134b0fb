/*
 * Finds the code of the markers in a binary. Each marker of spperf.h loads the address of its own "FILE:LINE" string,
 * so the instructions that refer to such a string show which function contains the marker.
 */
#pragma once

#include "binary/binary.h"

/* Both are ELF addresses. */
struct place_reference {
	uint64_t string;
	/* An address inside the instruction that computes the string's address. */
	uint64_t instruction;
};

/*
 * Scans all of the binary's code, without decoding it, for references to strings that end in a colon and a number. The
 * result is in the order of the instructions, and the caller frees it.
 */
ARRAY(struct place_reference) list_place_references(const struct binary *binary);

/* The number at the end of the "FILE:LINE" string at an ELF address, or 0 if no such string is there. */
uint32_t place_line(const struct binary *binary, uint64_t address);
