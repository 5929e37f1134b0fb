/*
 * Gives each process its own code_file for JIT code, and follows that code through fork, exec and exit. The caller of
 * these functions holds the table's lock for writing.
 */
#pragma once

#include "process/process_table.h"

/*
 * Returns the process's JIT code, after noting that `mapping`, which thread `tid` made, is part of it. The reference
 * belongs to the process.
 */
struct code_file *process_add_jit_code(struct processes *processes, struct process *process, uint32_t tid,
                                       const struct kernel_mapping *mapping);

/* Checks whether a new mapping shows which runtime the process has, or announces a jitdump file. */
void process_note_runtime(struct processes *processes, struct process *process, const struct mapping_origin *origin);

/* Makes the JIT code that a child has just inherited the child's own, with a link to the parent's. */
void process_inherit_jit_code(struct processes *processes, struct process *child, const struct process *parent);

/* Notes that the process's JIT code, if it has any, ended at that time, unless it had ended before. */
void process_end_jit_code(struct process *process, uint64_t time_ns);
