/*
 * Prints a table with aligned columns. If the terminal is too narrow, text is truncated and the least important columns
 * are left out.
 */
#pragma once

#include "base/cleanup.h"
#include "report/printer.h"

enum column_kind {
	/* Left-aligned, and truncated if necessary. */
	COLUMN_TEXT,
	/* Right-aligned. A number is never truncated, but its whole column may be left out. */
	COLUMN_NUMBER,
	/* Like COLUMN_NUMBER, but left out sooner. Within each kind, the rightmost column goes first. */
	COLUMN_DETAIL,
};

struct table;

struct table *table_create(const struct printer *printer, size_t indent);
void table_free(struct table *table);
DEFINE_CLEANUP(struct table *, table_free)

/*
 * Adds a column with this title. Add all columns before the first cell. If all titles are empty, the table has no
 * header line.
 */
PRINTF_LIKE(3) void table_column(struct table *table, enum column_kind kind, const char *format, ...);

/*
 * Sets how a cell of the column that was added last is shortened, before it is truncated. `shorten` returns a new
 * string.
 */
void table_shorten_column(struct table *table, char *(*shorten)(const char *text, size_t columns));

/* Adds the next cell. Cells fill each row from left to right. A column whose cells are all empty is left out. */
PRINTF_LIKE(3) void table_cell(struct table *table, enum text_style style, const char *format, ...);

/* Adds a cell in the plain style. */
void table_text(struct table *table, const char *text);

/* Adds a cell with a name that is indented by its depth in a tree. Very deep names show the depth as a number. */
void table_tree_cell(struct table *table, size_t depth, const char *name, const char *suffix);

void table_print(struct table *table);
