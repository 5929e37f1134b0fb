/*
 * Finds the functions and variables that a binary exports, by name. It uses the dynamic linker's hash table, so a
 * look-up is quick however large the file is, and needs no section headers. Thread-safe.
 */
#pragma once

#include "binary/binary.h"

/* The tables point into the binary, which must outlive this struct. */
struct exports {
	struct cursor symbols;
	struct cursor names;
	/* A file has either or both of these hash tables. */
	struct cursor gnu_hash;
	struct cursor system_v_hash;
};

struct exports exports_of(const struct binary *binary);

/* The ELF address of the symbol, or 0 if the file does not define and export it. */
uint64_t exports_find(const struct exports *exports, const char *name);
