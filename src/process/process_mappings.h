/*
 * Turns the kernel's description of a mapping into an entry of an address space. To keep changes in order, the entry is
 * made at once, with a placeholder for its file. file_requests.h replaces the placeholder later.
 */
#pragma once

#include "process/process_table.h"

/* The caller of these functions holds the table's lock for writing. */

/* Adds a mapping that exists from `since_ns` on, and requests its file if one has to be opened. */
void process_add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                         uint64_t since_ns);

/* Adds the mappings that the process has now, as if made at `since_ns`. Returns false if they cannot be read. */
bool process_scan_mappings(struct processes *processes, struct process *process, uint64_t since_ns);

/* Copies the parent's mappings to a child that was forked at `time_ns`, and queues them for the listener. */
void process_inherit_mappings(struct processes *processes, struct process *child, const struct process *parent,
                              uint64_t time_ns);
