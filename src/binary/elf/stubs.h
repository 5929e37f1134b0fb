/*
 * Decodes stubs, which are code that only jumps elsewhere, on x86-64 and arm64. Most stubs are PLT entries. Linkers
 * order those in different ways, so an entry's position does not tell its function. We decode the entry instead: it
 * jumps through a GOT slot, and that slot's relocation names the function.
 */
#pragma once

#include "binary/binary.h"
#include "binary/functions.h"

/* All PLT sections of one binary. Not thread-safe. */
struct plt;

/* `binary` must outlive the result. */
struct plt *plt_create(const struct binary *binary);
void plt_free(struct plt *plt);

struct plt_entry {
	/* The ELF address at which the entry starts. */
	uint64_t address;
	/*
	 * The mangled name of the function that the entry calls. NULL for the entry that calls the dynamic linker, for
	 * an entry that has a `resolver`, and for one that cannot be decoded.
	 */
	const char *name;
	/*
	 * If the entry calls one of the binary's own indirect functions (IFUNC), the address of that function's
	 * resolver, which is where its symbol points. Otherwise 0.
	 */
	uint64_t resolver;
};

/* Describes the PLT entry that contains an ELF address. False if the address is in no PLT section. */
bool plt_find(struct plt *plt, uint64_t address, struct plt_entry *entry);

/* Sets the `name` or the `resolver` of `entry` from the relocation of a GOT slot. False if the slot has none. */
bool plt_name_by_slot(struct plt *plt, uint64_t slot, struct plt_entry *entry);

/* If the function is a single direct jump, perhaps after a landing pad, returns its destination. Otherwise 0. */
uint64_t jump_destination(const struct binary *binary, const struct function_symbol *function);
