/* Prints the result of `spperf diff`, as text or as JSON. */
#pragma once

#include "analysis/diff/diff_tree.h"
#include "analysis/diff/gate.h"
#include "base/json.h"
#include "report/printer.h"

/* `query` is that of the new recording. `limit` is the most rows that each table lists. */
void diff_print_text(const struct printer *printer, const struct query *query, const struct comparison *comparison,
                     const struct diff_tree *diff, size_t limit);

/* Writes one JSON object. Without --fail-above, `gate` is all zeros. */
void diff_write_json(struct json *json, const struct query *query, const struct comparison *comparison,
                     const struct diff_tree *diff, const struct gate *gate, size_t limit);

/* Returns a new string such as "span request: p50 grew by 31% (1.10 ms to 1.44 ms)". */
char *describe_regression(const struct profile *profile, const struct regression *regression);
