/* The table of export formats. To add a format, declare its function in request.h and add a row in format.c. */
#pragma once

#include "export/request.h"

struct export_format {
	const char *name;
	/* The name of the output file if there is no -o and the output does not go to stdout. */
	const char *file_name;
	/* When the output goes to stdout if there is no -o. */
	enum {
		STDOUT_NEVER,
		STDOUT_UNLESS_TERMINAL,
		STDOUT_ALWAYS,
	} uses_stdout;
	/* The file name suffixes that select this format. The list ends in NULL. */
	const char *endings[3];
	/* How to open the file. The user sees this text after "Wrote FILE: ". */
	const char *advice;
	struct error *(*write)(const struct export_request *request);
};

/* The format at `index` in the table, or NULL past the last one. Index 0 is the default format. */
const struct export_format *export_format_at(size_t index);

/* Whether `path` ends in `ending`, ignoring case. */
bool path_has_suffix(const char *path, const char *ending);

/* The format that a file name's suffix selects, or the default format if no suffix matches. */
const struct export_format *export_format_of_path(const char *path);
