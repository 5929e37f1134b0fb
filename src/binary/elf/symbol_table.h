/* Function symbols by address, with one name chosen among aliases. */
#pragma once

#include "base/array.h"
#include "binary/binary.h"
#include "binary/functions.h"
#include "binary/range_index.h"

/* Starts as zeros. The binaries that it was filled from must outlive it. */
struct symbol_table {
	ARRAY(const char *) names;
	ARRAY(struct range) sized;
	/* Assembly often gives no size. These reach to the next symbol, which may be too far. */
	ARRAY(struct range) unsized;
};

/* `functions` is an array, which it reorders. */
void symbol_table_init(struct symbol_table *table, ARRAY(struct function_symbol) functions);
void symbol_table_deinit(struct symbol_table *table);

/* The symbols that Fedora and its kin keep in a stripped binary's .gnu_debugdata, as a binary. NULL without them. */
struct binary *embedded_symbols_open(const struct binary *binary);
