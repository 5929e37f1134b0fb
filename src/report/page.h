/* Text for people, which fits the width that it is given. What is passed in must be printable already. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct page {
	FILE *out;
	/* In columns. With 0, nothing is cut or wrapped. */
	unsigned width;
	bool colour;
};

enum text_style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_BAD,
	STYLE_GOOD,
	STYLE_WARNING,
};

size_t text_columns(const char *text);

/* A new string: the text, or if that is wider than `columns`, the text with "<…>" for its template arguments. */
char *shorten_if_wider(const char *text, size_t columns);

/* Prints the text, or its start and "…" if it is wider than `columns`. Returns how many it took. */
size_t printer_put(const struct page *printer, enum text_style style, const char *text, size_t columns);

/* A paragraph whose lines all start at `indent`, broken between words. */
PRINTF_LIKE(4)
void printer_paragraph(const struct page *printer, enum text_style style, size_t indent, const char *format, ...);

/* The rest of a line that is `column` long so far. Further lines start at that column. */
PRINTF_LIKE(4)
void printer_continue(const struct page *printer, enum text_style style, size_t column, const char *format, ...);

void printer_blank_line(const struct page *printer);

/* A blank line, and a heading. */
PRINTF_LIKE(2) void printer_heading(const struct page *printer, const char *format, ...);
