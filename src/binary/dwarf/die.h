/* Walking DWARF's entries, and naming functions from them. */
#pragma once

#include <elfutils/libdw.h>

/* Real code nests a few dozen deep. */
#define DIE_DEPTH_LIMIT 512

/*
 * Called for each entry, parents first. `*value` starts as what the call for its parent left there. Returns whether to
 * visit its children.
 */
typedef bool (*die_visitor)(void *context, Dwarf_Die *die, uint32_t *value);

/* Visits what is below `root`, in time that is linear in its size. */
void die_walk(Dwarf_Die *root, uint32_t value, die_visitor visit, void *context);

/* The name of a function or an inlined call as demangle() would give it: a new string, or NULL. */
char *die_function_name(Dwarf_Die *die);

/* 0 if it has no such attribute. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute);
