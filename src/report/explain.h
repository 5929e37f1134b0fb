/* Why the slow instances of a span were slow. */
#pragma once

#include "analysis/explain/explain.h"
#include "base/json.h"
#include "report/page.h"

/* `view_command` opens the worst instance, and may be NULL. */
void explain_print_text(const struct page *printer, const struct catalog *catalog,
                        const struct explanation *explanation, const char *view_command);
void explain_write_json(struct json *json, const char *key, const struct catalog *catalog,
                        const struct explanation *explanation, const char *view_command);
