#include "report/table.h"

#include "base/array.h"

#define GUTTER 2

/* Detail columns are left out before text is truncated to fewer columns than this. */
#define COMFORTABLE_TEXT_COLUMNS 24
/* Number columns are left out before text is truncated to fewer columns than this. */
#define LEAST_TEXT_COLUMNS 6

/*
 * Without a terminal, text is padded to at most this width. A longer name then shifts the rest of its own row, and not
 * the columns of every row.
 */
#define INNER_TEXT_COLUMNS 60

struct table_cell {
	char *text;
	enum text_style style;
};

struct table_column {
	enum column_kind kind;
	struct table_cell title;
	/* 0 if the column is left out. */
	size_t width;
	char *(*shorten)(const char *text, size_t columns);
};

struct table {
	const struct printer *printer;
	size_t indent;
	ARRAY(struct table_column) columns;
	ARRAY(struct table_cell) cells;
};

struct table *table_create(const struct printer *printer, size_t indent)
{
	struct table *table = NEW(struct table);
	table->printer = printer;
	table->indent = indent;
	return table;
}

void table_free(struct table *table)
{
	if (!table)
		return;
	FOR_EACH(column, table->columns)
		free(column->title.text);
	FOR_EACH(cell, table->cells)
		free(cell->text);
	arrfree(table->columns);
	arrfree(table->cells);
	free(table);
}

void table_column(struct table *table, enum column_kind kind, const char *format, ...)
{
	struct table_column column = { .kind = kind,
		                       .title = { FORMAT_ARGUMENTS(format), STYLE_BOLD },
		                       .shorten = shorten_if_wider };
	arrput(table->columns, column);
}

void table_shorten_column(struct table *table, char *(*shorten)(const char *text, size_t columns))
{
	arrlast(table->columns).shorten = shorten;
}

void table_cell(struct table *table, enum text_style style, const char *format, ...)
{
	struct table_cell cell = { FORMAT_ARGUMENTS(format), style };
	struct table_column *column = &table->columns[arrlen(table->cells) % arrlen(table->columns)];
	if (*cell.text)
		column->width = MAX(column->width, MAX(text_columns(cell.text), text_columns(column->title.text)));
	arrput(table->cells, cell);
}

void table_text(struct table *table, const char *text)
{
	table_cell(table, STYLE_PLAIN, "%s", text);
}

void table_tree_cell(struct table *table, size_t depth, const char *name, const char *suffix)
{
	size_t deepest = table->printer->width ? table->printer->width / 5 : 64;
	if (depth <= deepest)
		table_cell(table, STYLE_PLAIN, "%*s%s%s", (int)(2 * depth), "", name, suffix);
	else
		table_cell(table, STYLE_PLAIN, "%*s[%zu] %s%s", (int)(2 * deepest), "", depth, name, suffix);
}

/* The width of a line if no text column is wider than `text_limit`. */
static size_t line_width(const struct table *table, size_t text_limit)
{
	size_t width = table->indent;
	FOR_EACH(column, table->columns) {
		if (column->width)
			width +=
				GUTTER + (column->kind == COLUMN_TEXT ? MIN(column->width, text_limit) : column->width);
	}
	return width - MIN(width, GUTTER);
}

static void leave_out(struct table *table, enum column_kind kind, size_t text_limit, size_t width)
{
	for (ptrdiff_t i = arrlen(table->columns) - 1; i >= 0 && line_width(table, text_limit) > width; i--) {
		if (table->columns[i].kind == kind)
			table->columns[i].width = 0;
	}
}

/* Leaves out number columns, and narrows text columns, until the table fits in `width`. */
static void fit_columns(struct table *table, size_t width)
{
	leave_out(table, COLUMN_DETAIL, COMFORTABLE_TEXT_COLUMNS, width);
	leave_out(table, COLUMN_NUMBER, LEAST_TEXT_COLUMNS, width);
	size_t text_limit = width;
	while (text_limit > LEAST_TEXT_COLUMNS && line_width(table, text_limit) > width)
		text_limit--;
	FOR_EACH(column, table->columns) {
		if (column->kind == COLUMN_TEXT)
			column->width = MIN(column->width, text_limit);
	}
}

/* Prints one row, or the titles if `cells` is NULL. */
static void print_row(const struct table *table, const struct table_cell *cells)
{
	const struct printer *printer = table->printer;
	size_t line_columns = printer->width ? printer->width : SIZE_MAX;
	size_t printed = 0, start = table->indent;
	for (size_t i = 0; i < arrlenu(table->columns); i++) {
		const struct table_column *column = &table->columns[i];
		const struct table_cell *cell = cells ? &cells[i] : &column->title;
		if (!column->width)
			continue;
		bool is_text = column->kind == COLUMN_TEXT;
		size_t width = is_text && !printer->width ? MIN(column->width, INNER_TEXT_COLUMNS) : column->width;
		size_t at =
			MAX(is_text ? start : start + width - text_columns(cell->text), printed ? printed + GUTTER : 0);
		start += width + GUTTER;
		if (!*cell->text || at >= line_columns)
			continue;
		fprintf(printer->out, "%*s", (int)(at - printed), "");
		size_t room = MIN(column->width, line_columns - at);
		AUTO_FREE char *text = column->shorten(cell->text, room);
		printed = at + printer_put(printer, cell->style, text, room);
	}
	fputc('\n', printer->out);
}

void table_print(struct table *table)
{
	if (table->printer->width)
		fit_columns(table, table->printer->width);
	bool has_titles = false;
	FOR_EACH(column, table->columns)
		has_titles |= column->width && *column->title.text;
	if (has_titles)
		print_row(table, NULL);
	for (size_t i = 0; i < arrlenu(table->cells); i += arrlenu(table->columns))
		print_row(table, &table->cells[i]);
}
