/*
 * Shell completion. The scripts in completions/ know no commands or options, and run `spperf __complete LINE` to get
 * them.
 */
#pragma once

#include <stdio.h>

/*
 * `line` is the command line up to the cursor, as typed. The answer starts with three lines: its kind ("words",
 * "files", "folders" or "programs"), the last word without its quoting, and the quote character that is still open, if
 * any. For "words", each further line is a complete word that starts with the last word, a tab, and a description.
 */
void print_completions(FILE *out, const char *line);
