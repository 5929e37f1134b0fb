/*
 * Names the function at an address from its symbol and from its DWARF. Not thread-safe.
 *
 * Several symbols can have one address for two reasons. They may be aliases that the source gives to one function, such
 * as `free` and `__libc_free`. The symbol that callers use is then the best name. Or a compiler or linker has folded
 * different functions whose machine code is identical (identical code folding, ICF). The name must then be that of the
 * function whose inlined calls the DWARF describes, or the stack would show a call that the source does not have.
 */
#pragma once

#include "base/map.h"
#include "binary/dwarf/debug_info.h"
#include "binary/elf/symbol_table.h"

/* All zeros is the initial state. */
struct symbol_names {
	MAP(struct demangled_symbol) demangled;
	/* "A and B" for the first two folded functions that were found, or NULL. */
	char *folded_example;
};

void symbol_names_deinit(struct symbol_names *names);

/* An estimate of the heap memory in use. */
size_t symbol_names_memory_bytes(const struct symbol_names *names);

/*
 * Completes the outermost frame at an address that `symbol` covers. `*frame` and `described` are what
 * debug_info_resolve() gave for the address, or all zeros. The frame's strings live as long as `names` and `info`.
 */
void symbol_names_apply(struct symbol_names *names, const struct table_symbol *symbol, struct debug_info *info,
                        struct debug_info_function described, struct source_frame *frame);
