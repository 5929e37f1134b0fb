/* Waits and locks in `spperf report`. JSON goes into an object that the caller has begun. */
#pragma once

#include "analysis/tables/wait_table.h"
#include "base/json.h"
#include "report/page.h"

void waits_print_text(const struct page *printer, const struct wait_table *table, double whole_ns);
void waits_write_json(struct json *json, const struct query *query, const struct wait_table *table);
