/* A command line is a process's arguments as one printable text, with spaces between them, as `ps` shows it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/command_line_limits.h"

/* The lowest limit that command_line_shorten() accepts. */
#define COMMAND_LINE_LEAST_BYTES 8

/*
 * Returns a new command line that fits in a catalog, or NULL if there are no arguments. Each argument ends in NUL.
 * `has_gap` says that bytes are missing after the first ARGUMENTS_HEAD_BYTES.
 */
char *command_line_from_arguments(const char *arguments, size_t size_bytes, bool has_gap);

/*
 * Returns a copy of at most `limit_bytes`, with "…" wherever something is left out. It keeps
 * the words that tell one run of a program from another: the program, then source files and scripts, then other
 * operands, and options last.
 */
char *command_line_shorten(const char *command_line, size_t limit_bytes);
