/*
 * Code that only jumps elsewhere, on x86-64 and arm64. Linkers order their PLT entries in different ways, so an
 * entry is named by decoding it: it jumps through a slot, and the slot's relocation names the function.
 */
#pragma once

#include "binary/binary.h"
#include "binary/functions.h"

struct plt;

/* `binary` must outlive the result. */
struct plt *plt_create(const struct binary *binary);
void plt_free(struct plt *plt);

struct plt_entry {
	uint64_t address;
	/* Mangled. NULL for the entry that calls the dynamic linker, and for one that has a resolver. */
	const char *name;
	/* For one of the binary's own indirect functions, the address of its symbol; otherwise 0. */
	uint64_t resolver;
};

/* False if the address lies in no PLT. */
bool plt_find(struct plt *plt, uint64_t address, struct plt_entry *entry);

/* Where a function goes that consists of one jump, or 0 if it is anything else. */
uint64_t jump_destination(const struct binary *binary, const struct function_symbol *function);
