/*
 * Finds source lines and inlined calls in DWARF. Not thread-safe.
 *
 * libdw's own look-ups need .debug_aranges, which clang does not write, and they scan a whole compilation unit for
 * every address. So this module builds three levels of index: the units when the file is opened, a unit's functions and
 * lines when an address first falls in that unit, and likewise a function's inlined calls.
 */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "binary/source_frame.h"

struct debug_info;

/* NULL if the file has no DWARF that can be read. Both arguments must outlive the result. */
struct debug_info *debug_info_open(struct debug_search *search, const struct located_binary *file);
void debug_info_free(struct debug_info *info);

/* An estimate of the heap memory in use, libdw's included. The pages of mapped files are not counted. */
size_t debug_info_memory_bytes(const struct debug_info *info);

/*
 * Appends the frames at an ELF address to `*frames`, outermost first. Appends nothing if no unit covers the address.
 * The outermost frame's function is NULL, unless `needs_name` is set and the DWARF names it: the caller usually has
 * that name from a symbol table, at less cost. The strings live as long as `info`.
 */
void debug_info_resolve(struct debug_info *info, uint64_t address, bool needs_name, ARRAY(struct source_frame) *frames);
