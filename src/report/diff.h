/* Prints the result of `spperf diff`, as text or as JSON. */
#pragma once

#include "analysis/diff/comparison.h"
#include "base/array.h"
#include "base/json.h"
#include "report/printer.h"

/* `query` is that of the new recording. `limit` is the most functions, and the most spans, that are listed. */
void diff_print_text(const struct printer *printer, const struct query *query, const struct comparison *comparison,
                     size_t limit);

/* Writes one JSON object. `regressions` may be empty. */
void diff_write_json(struct json *json, const struct query *query, const struct comparison *comparison,
                     ARRAY(const struct regression) regressions, size_t limit);

/* Returns a new string such as "span request: p50 grew by 31% (1.10 ms to 1.44 ms)". */
char *describe_regression(const struct profile *profile, const struct regression *regression);
