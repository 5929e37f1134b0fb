/*
 * Moves the reading of a binary's unwind data, which may be slow, off the threads that unwind. In this mode, a look-up
 * that needs data which is not in memory returns RULE_NOT_LOADED at once, and the table notes what is missing. Another
 * thread then calls unwind_table_load(). That changes the table's serial, so no unwinder keeps using a cached
 * RULE_NOT_LOADED.
 */
#pragma once

#include "unwind/table.h"

/*
 * Switches the table to this mode. Call it before the first look-up. A table that was created without a binary always
 * returns RULE_NOT_LOADED.
 */
void unwind_table_load_on_request(struct unwind_table *table);

/* Whether a look-up has needed data that is still not loaded. Never blocks. */
bool unwind_table_lacks_data(const struct unwind_table *table);

/* Loads the missing data, without blocking look-ups while it reads. Only one thread at a time may call it on a table.
 */
void unwind_table_load(struct unwind_table *table);
