/*
 * Finds the unwind rule for an address in one binary. It tries Go's table, .eh_frame, .debug_frame and inference from
 * the instructions, in that order, and falls back to the frame pointer. Any thread may call these functions.
 */
#pragma once

#include "unwind/rule.h"

struct binary;

/* The unwind data of one binary, which is read on demand. Any number of unwinders may share a table. */
struct unwind_table;

/* `binary` must outlive the table. */
struct unwind_table *unwind_table_create(struct binary *binary);
void unwind_table_free(struct unwind_table *table);

/*
 * A number, never 0, under which the table's rules may be cached. No other table has had it, not even a freed one at
 * the same address. It changes when unwind_table_load() has loaded more data.
 */
uint32_t unwind_table_serial(const struct unwind_table *table);

/*
 * `address` is an ELF address: a return address if `is_return_address`, and otherwise that of the instruction at which
 * a thread was interrupted. The result needs rule_release().
 */
struct rule unwind_table_find_rule(struct unwind_table *table, uint64_t address, bool is_return_address);
