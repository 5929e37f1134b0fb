/*
 * Prints the waits or the locks of `spperf report`. The JSON function adds a key to an object that the caller has
 * begun.
 */
#pragma once

#include "analysis/tables/wait_table.h"
#include "base/json.h"
#include "report/printer.h"

/* `whole_ns` is the time that is shown as 100%. */
void waits_print_text(const struct printer *printer, const struct wait_table *table, double whole_ns);
void waits_write_json(struct json *json, const struct query *query, const struct wait_table *table);
