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

/* What the DWARF says about the symbol of the function at an address. */
struct debug_info_function {
	/* The function's linkage name, or else its name. NULL if the DWARF names no function there. */
	const char *symbol;
	/* The frame's names are better than what demangling the function's symbol gives. */
	bool replaces_symbol;
};

/*
 * Appends the frames at an ELF address to `*frames`, outermost first. Appends nothing if no unit covers the address.
 * The outermost frame's function is NULL if the DWARF does not name it. The strings live as long as `info`.
 */
struct debug_info_function debug_info_resolve(struct debug_info *info, uint64_t address,
                                              ARRAY(struct source_frame) *frames);

/* False if the source code is known to define no C function of that name. The first call can take a while. */
bool debug_info_may_define(struct debug_info *info, const char *name);
