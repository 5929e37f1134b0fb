/*
 * Bounds the memory of the process table, by dropping whole address spaces. A process that is still alive loses nothing
 * by this, because its mappings can be read from /proc again.
 */
#pragma once

#include "process/process_table.h"

/* Updates the table's size after a change to a process's address space. The caller holds the lock for writing. */
void process_count_memory(struct processes *processes, struct process *process);

/* Drops address spaces if the table is over its limit. The caller holds the lock for writing. */
void table_limit_memory(struct processes *processes);

/* Tells the user that a stack or a probe needed mappings that had been dropped. The caller may hold the lock. */
void table_notice_limit(const struct processes *processes);
