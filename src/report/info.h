/* Prints the result of `spperf info`: what a recording holds, what it lost, and which modules lack symbols. */
#pragma once

#include "analysis/statistics.h"
#include "base/json.h"
#include "report/printer.h"

void info_print_text(const struct printer *printer, const struct query *query, const struct statistics *statistics);
void info_write_json(struct json *json, const struct query *query, const struct statistics *statistics);
