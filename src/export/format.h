/* The formats that a query can be written in. A new one is a function below, and a row in format.c. */
#pragma once

#include <stdio.h>

#include "base/array.h"
#include "query/query.h"

struct export_request {
	/* What a format merges or leaves out, it says in the query's notices. */
	struct query *query;
	FILE *out;
	/* Keep everything, even past the size that a viewer handles well. */
	bool full;
	/* An array of lines on what the recording lost, for formats that have a place for them. */
	ARRAY(char *const) warnings;
};

struct export_format {
	const char *name;
	/* Where it goes without -o, unless it goes to stdout. */
	const char *file_name;
	enum {
		STDOUT_NEVER,
		STDOUT_UNLESS_TERMINAL,
		STDOUT_ALWAYS,
	} uses_stdout;
	/* Endings of file names that mean this format. */
	const char *endings[3];
	/* Completes "Wrote FILE: ". */
	const char *advice;
	struct error *(*write)(const struct export_request *request);
};

/* The first is the default. NULL past the last. */
const struct export_format *export_format_at(size_t index);

/* In any case. */
bool path_has_ending(const char *path, const char *ending);

/* The format that a file's name suggests, or else the default. */
const struct export_format *export_format_of_path(const char *path);

struct error *speedscope_write(const struct export_request *request);
struct error *folded_write(const struct export_request *request);
struct error *chrome_write(const struct export_request *request);
struct error *pprof_write(const struct export_request *request);
struct error *svg_write(const struct export_request *request);
struct error *html_write(const struct export_request *request);
