/*
 * The kinds of extra data that a stack snapshot can carry, and the layout of each. BPF programs write them, and the
 * unwinder or a language runtime reads them. Snapshots are never stored, so these numbers are free to change.
 */
#pragma once

#include <stdint.h>

enum snapshot_section_type {
	/* An array of `struct replaced_return`, innermost first. */
	SECTION_REPLACED_RETURNS = 1,
};

/* A return address that a return probe has replaced on the stack with the address of its trampoline. */
struct replaced_return {
	/* The stack pointer once the function has returned. */
	uint64_t sp;
	uint64_t address;
};
