/*
 * Prints the text form of the reports: styled, and wrapped or truncated to the width of the terminal. Nothing here
 * escapes control characters, so all text must be printable already.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct printer {
	FILE *out;
	/* The width in terminal columns. If it is 0, lines are neither wrapped nor truncated. */
	unsigned width;
	/* Whether styles are shown, with ANSI escape sequences. */
	bool colour;
};

enum text_style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	/* Red, green and yellow. */
	STYLE_BAD,
	STYLE_GOOD,
	STYLE_WARNING,
};

/* How many terminal columns UTF-8 text takes. */
size_t text_columns(const char *text);

/*
 * Returns a copy of the text. If the text is wider than `columns`, its template arguments become "<…>" in the copy,
 * which may still be too wide.
 */
char *shorten_if_wider(const char *text, size_t columns);

/* Prints the text without a newline, truncated with "…" if it is wider than `columns`. Returns the columns used. */
size_t printer_put(const struct printer *printer, enum text_style style, const char *text, size_t columns);

/* Prints a paragraph, wrapped between words, with each line indented by `indent` columns. */
PRINTF_LIKE(4)
void printer_paragraph(const struct printer *printer, enum text_style style, size_t indent, const char *format, ...);

/*
 * Like printer_paragraph(), on a line of which `column` columns are printed already. Further lines are indented to that
 * column.
 */
PRINTF_LIKE(4)
void printer_continue(const struct printer *printer, enum text_style style, size_t column, const char *format, ...);

void printer_blank_line(const struct printer *printer);

/* Prints a blank line and then a heading. */
PRINTF_LIKE(2) void printer_heading(const struct printer *printer, const char *format, ...);
