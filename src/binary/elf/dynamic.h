/* Reads a binary's dynamic segment as the dynamic linker does, so it works for a file that has no section headers. */
#pragma once

#include "binary/elf/elf.h"

/* The value of an entry in the PT_DYNAMIC segment, or 0 if there is none. */
uint64_t dynamic_value(const struct binary *binary, Elf *elf, uint64_t tag);

/* A word that the dynamic linker fills in with an address in the same file. Both members are ELF addresses. */
struct relocated_pointer {
	uint64_t address;
	uint64_t target;
};

/* A position in a binary's dynamic relocations. Copy it to go through them again. */
struct relocation_reader {
	struct cursor entries;
	struct cursor symbols;
};

struct relocation_reader relocation_reader_start(const struct binary *binary, Elf *elf);

/* Finds the next relocation that fills in such a pointer. Returns false at the end. */
bool relocation_reader_next(struct relocation_reader *reader, struct relocated_pointer *pointer);
