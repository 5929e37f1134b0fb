/* Writes a call path on one line, and chooses which of its names to keep if the line would be too long. */
#pragma once

#include "analysis/call_path.h"

/*
 * Returns a new string such as "handle > cache_lookup". With `with_call`, the path's `call` follows in parentheses. The
 * path's own function is followed by its source, as in "handle at app.py:12". To fit `columns`, template arguments are
 * left out first. Then names go in the order of their rank (see name_rank.h), the outer ones first, and "…" takes their
 * place. The distinctive name, the innermost name of the application's own and the innermost that is not generic always
 * stay, so the result may still be too wide.
 */
char *describe_call_path(const struct call_path *path, bool with_call, size_t columns);
