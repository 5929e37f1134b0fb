/*
 * Derives a function's names from DWARF. Most come from its linkage name. gcc writes none for a function with internal
 * linkage, so those names are built from the function's scopes and parameters, in the demangler's spelling.
 */
#pragma once

#include "binary/dwarf/die.h"

/* Free it with dwarf_names_deinit(). */
struct dwarf_names {
	/* These two are as in struct source_frame. Either may be NULL. */
	char *name;
	char *long_name;
	/* The function's name as a symbol table would have it, or NULL, as for assembly. It points into the DWARF. */
	const char *symbol;
	bool is_static;
	/*
	 * The name is to be preferred to the demangled symbol, which names the same function differently: it is a
	 * lambda's or a closure's, or it is in Ada.
	 */
	bool replaces_symbol;
};

/*
 * `die` is a function or an inlined call. `*definition` is set to the DIE that has the function's DW_AT_decl_file,
 * which for a lambda is its type.
 */
struct dwarf_names dwarf_names_of(struct die_index *index, Dwarf_Die *die, Dwarf_Die *definition);
void dwarf_names_deinit(struct dwarf_names *names);
