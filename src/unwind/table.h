/*
 * Finds the unwind rule for an address in one binary. It tries Go's table, .eh_frame, .debug_frame and inference from
 * the instructions, in that order, and falls back to the frame pointer. Any thread may call these functions.
 */
#pragma once

#include "unwind/inference.h"

struct binary;

/* The unwind data of one binary, which is read on demand. Any number of unwinders may share a table. */
struct unwind_table;

/*
 * `binary` must outlive the table. It is NULL for a file that has not been read, and every look-up then gives
 * RULE_NOT_LOADED.
 */
struct unwind_table *unwind_table_create(struct binary *binary);
void unwind_table_free(struct unwind_table *table);

/* The binary that the table was created for. */
const struct binary *unwind_table_binary(const struct unwind_table *table);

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

/* Like unwind_table_find_rule(), but gives RULE_DEAD_END if the rule has to be inferred and the session's budget runs
 * out. */
struct rule unwind_table_find_rule_within(struct unwind_table *table, uint64_t address, bool is_return_address,
                                          struct inference_session *session);

/* Like unwind_table_find_rule_within(), but ignores the unwind data. Gives RULE_DEAD_END if nothing can be inferred. */
struct rule unwind_table_infer_rule(struct unwind_table *table, uint64_t address, bool is_return_address,
                                    struct inference_session *session);

/*
 * Moves the reading of unwind data, which may be slow, off the threads that unwind. From now on, a look-up that needs
 * data which is not in memory returns RULE_NOT_LOADED at once, and the table notes what is missing, for another thread
 * to load. Call this before the first look-up.
 */
void unwind_table_load_on_request(struct unwind_table *table);

/* Whether a look-up has needed data that is still not loaded. Never blocks. */
bool unwind_table_lacks_data(const struct unwind_table *table);

/*
 * Loads the missing data, without blocking look-ups while it reads. This changes the table's serial, so no unwinder
 * keeps using a cached RULE_NOT_LOADED. Only one thread at a time may call it on a table.
 */
void unwind_table_load(struct unwind_table *table);
