/* What the user sees on the terminal besides results: notices, the status line, progress and colour. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/*
 * The next three functions print one line on stderr, in place of any status line. They escape unprintable characters,
 * and any thread may call them.
 */

/* The text alone. */
PRINTF_LIKE(1) void print_line(const char *format, ...);
/* "spperf: TEXT" */
PRINTF_LIKE(1) void print_notice(const char *format, ...);
/* "spperf: warning: TEXT" */
PRINTF_LIKE(1) void print_warning(const char *format, ...);

/*
 * Replaces the status line, truncated to the width of the terminal. Does nothing unless stderr is a terminal that
 * understands escape sequences.
 */
PRINTF_LIKE(1) void print_status(const char *format, ...);
void clear_status(void);

bool is_terminal(FILE *stream);

/*
 * The width of a terminal in columns, which $COLUMNS overrides. Returns 0 if the stream is not a terminal, which means
 * that lines need not be truncated.
 */
unsigned terminal_width(FILE *stream);

/* True only for a terminal, and never with NO_COLOR or TERM=dumb. */
bool terminal_has_colour(FILE *stream);

/* The progress of a long operation. It appears in the status line only once the operation has taken a second. */
struct progress {
	const char *label;
	uint64_t next_draw_ns;
	bool drawn;
};

/* `label` names the operation, such as "Reading". */
struct progress progress_begin(const char *label);

/*
 * `progress` points to a struct progress; it is untyped so that this can be a callback. `share` runs from 0 to 1, and 1
 * clears the line.
 */
void progress_update(void *progress, double share);
void progress_end(struct progress *progress);
