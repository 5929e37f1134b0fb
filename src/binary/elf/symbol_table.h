/* Indexes function symbols by address, and chooses one name for a function that has aliases. */
#pragma once

#include "base/array.h"
#include "binary/binary.h"
#include "binary/functions.h"
#include "binary/range_index.h"

struct table_symbol {
	const char *name;
	/* The source file of a static function, if the symbol table gives it. Otherwise NULL. */
	const char *file;
	/* How many of the elements after this one are other symbols with a size at the same address. */
	uint32_t alias_count;
	/* The symbol is weak or an indirect function, as aliases in C often are. */
	bool is_alias;
	/* As in struct function_symbol. */
	bool is_label;
};

/* All zeros is an empty table. The names point into binaries, which must outlive the table. */
struct symbol_table {
	ARRAY(struct table_symbol) symbols;
	/* The symbols that state their size. In both arrays of ranges, each value is the index in `symbols` of the best
	 * name at that address. */
	ARRAY(struct range) sized;
	/* Symbols without a size, as is common in assembly. Each extends to the next symbol, which may be too far. */
	ARRAY(struct range) unsized;
};

/* Reorders and changes `functions`, which the caller still owns. */
void symbol_table_init(struct symbol_table *table, ARRAY(struct function_symbol) functions);
void symbol_table_deinit(struct symbol_table *table);

/*
 * Opens a binary's MiniDebugInfo: an xz-compressed ELF file with function symbols, which Fedora and related
 * distributions keep in the .gnu_debugdata section of stripped binaries. NULL if there is none, or if it is damaged or
 * too large. The caller frees the result.
 */
struct binary *mini_debug_info_open(const struct binary *binary);
