/* Generates the manual pages and the command reference from the tables of commands and options. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Writes spperf.1, and spperf-COMMAND.1 for each command, into the directory. */
struct error *write_manual_pages(const char *directory);

/* Prints the last part of docs/reference.md, which describes each command, as Markdown. */
void print_reference(FILE *out);
