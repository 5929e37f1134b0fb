/* Prints the result of `spperf explain`, as text or as JSON. */
#pragma once

#include "analysis/explain/explain.h"
#include "base/json.h"
#include "report/printer.h"

/* `view_command` is a shell command that opens the slowest instance in a viewer, or NULL to suggest none. */
void explain_print_text(const struct printer *printer, const struct catalog *catalog,
                        const struct explanation *explanation, const char *view_command);
void explain_write_json(struct json *json, const char *key, const struct catalog *catalog,
                        const struct explanation *explanation, const char *view_command);
