#include "report/table.h"

#include "base/array.h"

#define GUTTER 2

/* Details are left out before text is cut to less than the first, and other numbers before less than the second. */
#define COMFORTABLE_TEXT_COLUMNS 24
#define LEAST_TEXT_COLUMNS 6

/* One long name must not push the other columns of every row out of sight. */
#define INNER_TEXT_COLUMNS 60

struct cell {
	char *text;
	enum text_style style;
};

struct column {
	enum column_kind kind;
	struct cell title;
	/* 0 if it is left out. */
	size_t width;
};

struct table {
	const struct page *printer;
	size_t indent;
	ARRAY(struct column) columns;
	ARRAY(struct cell) cells;
};

struct table *table_create(const struct page *printer, size_t indent)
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
	struct column column = { .kind = kind, .title = { FORMAT_ARGUMENTS(format), STYLE_BOLD } };
	arrput(table->columns, column);
}

void table_cell(struct table *table, enum text_style style, const char *format, ...)
{
	struct cell cell = { FORMAT_ARGUMENTS(format), style };
	struct column *column = &table->columns[arrlen(table->cells) % arrlen(table->columns)];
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

/* With no text wider than `text_limit`. */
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

/* A number is shown whole or not at all. */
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

/* `cells` is NULL for the titles. */
static void print_row(const struct table *table, const struct cell *cells)
{
	const struct page *printer = table->printer;
	size_t line_columns = printer->width ? printer->width : SIZE_MAX;
	size_t printed = 0, start = table->indent;
	for (size_t i = 0; i < arrlenu(table->columns); i++) {
		const struct column *column = &table->columns[i];
		const struct cell *cell = cells ? &cells[i] : &column->title;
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
		AUTO_FREE char *text = shorten_if_wider(cell->text, room);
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
