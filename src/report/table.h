/* Aligned columns. On a narrow page, text is cut and the columns that matter least are left out. */
#pragma once

#include "base/cleanup.h"
#include "report/page.h"

enum column_kind {
	/* Aligned to the left, and cut where it must be. */
	COLUMN_TEXT,
	/* Aligned to the right. */
	COLUMN_NUMBER,
	/* A number that is left out before the others, from the last to the first. */
	COLUMN_DETAIL,
};

struct table;

struct table *table_create(const struct page *printer, size_t indent);
void table_free(struct table *table);
DEFINE_CLEANUP(struct table *, table_free)

/* All columns come before the first cell. If no column has a title, there is no line of titles. */
PRINTF_LIKE(3) void table_column(struct table *table, enum column_kind kind, const char *format, ...);

/* Cells fill the rows from left to right. A column whose cells are all empty is left out. */
PRINTF_LIKE(3) void table_cell(struct table *table, enum text_style style, const char *format, ...);
void table_text(struct table *table, const char *text);

/* A name, indented for its depth in a tree. */
void table_tree_cell(struct table *table, size_t depth, const char *name, const char *suffix);

void table_print(struct table *table);
