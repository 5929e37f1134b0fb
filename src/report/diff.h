/* What got slower or faster. */
#pragma once

#include "analysis/diff/comparison.h"
#include "base/array.h"
#include "base/json.h"
#include "report/page.h"

/* `query` is the new recording's. */
void diff_print_text(const struct page *printer, const struct query *query, const struct comparison *comparison,
                     size_t limit);

/* `regressions` is an array, and may be NULL. */
void diff_write_json(struct json *json, const struct query *query, const struct comparison *comparison,
                     ARRAY(const struct regression) regressions, size_t limit);

/* A new string, such as "span request: p50 grew by 31% (1.10 ms to 1.44 ms)". */
char *describe_regression(const struct profile *profile, const struct regression *regression);
