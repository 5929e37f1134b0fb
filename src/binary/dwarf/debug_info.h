/*
 * Lines and inlined calls from DWARF. libdw's own look-ups need .debug_aranges, which clang does not write, and scan
 * a unit for every address. So there are three indexes, each made when first needed: the units, a unit's functions
 * and lines, and a function's inlined calls.
 */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "binary/source_frame.h"

struct debug_info;

/* NULL if the file has no DWARF that can be read. Both arguments must outlive the result. */
struct debug_info *debug_info_open(struct debug_search *search, const struct located_binary *file);
void debug_info_free(struct debug_info *info);

/* An estimate, without the pages of mapped files. */
size_t debug_info_memory_bytes(const struct debug_info *info);

/*
 * Appends the frames at an address to the array `*frames`, outermost first: none if no unit covers it. The first has
 * no name, unless `needs_name` is set and the DWARF gives one. The strings live as long as `info`.
 */
void debug_info_resolve(struct debug_info *info, uint64_t address, bool needs_name, ARRAY(struct source_frame) *frames);
