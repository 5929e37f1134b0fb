/* Shows where threads waited, and who held the locks that they waited for. */
#pragma once

#include "analysis/tables/lock_table.h"
#include "base/json.h"
#include "report/printer.h"

/* `groups` are those of a wait table, and their shares are given out of `whole_ns`. */
void waits_print_text(const struct printer *printer, ARRAY(const struct stack_group) groups, double whole_ns);

void locks_print_text(const struct printer *printer, const struct lock_table *table);

/* Adds members to the open JSON object. */
void locks_write_json(struct json *json, const struct lock_table *table);
