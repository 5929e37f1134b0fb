/*
 * Prints the summary and the function table of `spperf report`. The JSON functions add keys to an object that the
 * caller has begun.
 */
#pragma once

#include "analysis/tables/function_table.h"
#include "base/json.h"
#include "report/printer.h"

/* The summary gives the profile's total weight, split into user and kernel mode or into activities. */
void summary_print_text(const struct printer *printer, const struct query *query, const struct function_table *table);
void summary_write_json(struct json *json, const struct query *query, const struct function_table *table);

/* Each lists at most `limit` rows. */
void functions_print_text(const struct printer *printer, const struct query *query,
                          const struct function_table *functions, enum grouping grouping, size_t limit);
void functions_write_json(struct json *json, const struct query *query, const struct function_table *table,
                          size_t limit);
