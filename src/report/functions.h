/* The summary and the rows of `spperf report`. JSON goes into an object that the caller has begun. */
#pragma once

#include "analysis/tables/function_table.h"
#include "base/json.h"
#include "report/page.h"

/* How much the profile holds, and of what. */
void summary_print_text(const struct page *printer, const struct query *query, const struct function_table *table);
void summary_write_json(struct json *json, const struct query *query, const struct function_table *table);

void functions_print_text(const struct page *printer, const struct query *query, const struct function_table *functions,
                          enum grouping grouping, size_t limit);
void functions_write_json(struct json *json, const struct query *query, const struct function_table *table,
                          size_t limit);
