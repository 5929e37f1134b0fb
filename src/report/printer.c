#include "report/printer.h"

#include <string.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/templates.h"

static size_t columns_of(const char *text, size_t length)
{
	return (size_t)u8_width((const uint8_t *)text, length, "UTF-8");
}

size_t text_columns(const char *text)
{
	return columns_of(text, strlen(text));
}

char *shorten_if_wider(const char *text, size_t columns)
{
	return text_columns(text) > columns ? replace_templates(text, "<…>") : copy_string(text);
}

/* The length in bytes of the longest prefix of the text that fits in `columns`. */
static size_t fitting_length(const char *text, size_t columns)
{
	const uint8_t *at = (const uint8_t *)text;
	ucs4_t character;
	for (const uint8_t *next; (next = u8_next(&character, at)); at = next) {
		size_t width = (size_t)MAX(uc_width(character, "UTF-8"), 0);
		if (width > columns)
			break;
		columns -= width;
	}
	return (size_t)(at - (const uint8_t *)text);
}

static void put_styled(const struct printer *printer, enum text_style style, const char *text, size_t length,
                       const char *suffix)
{
	static const char *const codes[] = {
		[STYLE_BOLD] = "1", [STYLE_DIM] = "2", [STYLE_BAD] = "31", [STYLE_GOOD] = "32", [STYLE_WARNING] = "33",
	};
	if (printer->colour && style != STYLE_PLAIN)
		fprintf(printer->out, "\033[%sm%.*s%s\033[0m", codes[style], (int)length, text, suffix);
	else
		fprintf(printer->out, "%.*s%s", (int)length, text, suffix);
}

size_t printer_put(const struct printer *printer, enum text_style style, const char *text, size_t columns)
{
	if (!columns)
		return 0;
	bool is_truncated = text_columns(text) > columns;
	size_t length = is_truncated ? fitting_length(text, columns - 1) : strlen(text);
	put_styled(printer, style, text, length, is_truncated ? "…" : "");
	return columns_of(text, length) + is_truncated;
}

static void wrap(const struct printer *printer, enum text_style style, size_t column, const char *text)
{
	/* Leave at least two columns, which is enough for any one character. */
	size_t room = printer->width ? MAX(printer->width, column + 2) - column : SIZE_MAX;
	for (;;) {
		size_t length = fitting_length(text, room);
		const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
		if (space && space > text)
			length = (size_t)(space - text);
		put_styled(printer, style, text, length, "");
		fputc('\n', printer->out);
		text += length + strspn(text + length, " ");
		if (!*text || !length)
			return;
		fprintf(printer->out, "%*s", (int)column, "");
	}
}

void printer_paragraph(const struct printer *printer, enum text_style style, size_t indent, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	fprintf(printer->out, "%*s", (int)indent, "");
	wrap(printer, style, indent, text);
}

void printer_continue(const struct printer *printer, enum text_style style, size_t column, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	wrap(printer, style, column, text);
}

void printer_blank_line(const struct printer *printer)
{
	fputc('\n', printer->out);
}

void printer_heading(const struct printer *printer, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	printer_blank_line(printer);
	wrap(printer, STYLE_BOLD, 0, text);
}
