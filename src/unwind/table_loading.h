/*
 * Keeps the reading of a binary's unwind data, which may be slow, off the threads that unwind. A table in this mode
 * gives RULE_NOT_LOADED for an address that needs data which is not in memory, and notes what it lacks. Once another
 * thread has loaded that, the table has a new serial, so that no unwinder keeps that rule in its cache.
 */
#pragma once

#include "unwind/table.h"

/* Before the table's first use. A table that was made without a binary only ever gives RULE_NOT_LOADED. */
void unwind_table_load_on_request(struct unwind_table *table);

/* Whether a look-up has lacked something that is not loaded yet. It never blocks. */
bool unwind_table_lacks_data(const struct unwind_table *table);

/* Loads what it lacks, and holds up no look-up meanwhile. For one thread at a time. */
void unwind_table_load(struct unwind_table *table);
