/* Runs a command on a pseudo-terminal, so that a test can type into it and read what it prints. */
#pragma once

#include "tests/support/process.h"

struct terminal {
	pid_t pid;
	int fd;
	/* Everything that the command has printed, and the offset just after the last text that was awaited. */
	const char *screen;
	size_t seen;
};

/* Like start(), on a terminal with this many columns. */
PRINTF_LIKE(2) struct terminal terminal_start(unsigned short columns, const char *format, ...);

void terminal_type(const struct terminal *terminal, const char *keys);

/*
 * Waits until `text` is printed after the previously awaited text, and returns what came between the two. Fails after a
 * minute of silence.
 */
const char *terminal_await(struct terminal *terminal, const char *text);

/* Waits for the command's end, and returns all that it printed. */
const char *terminal_finish(struct terminal *terminal);
