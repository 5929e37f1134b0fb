/*
 * Turns the kernel's description of a mapping into an entry of an address space. To keep changes in order, the entry is
 * made at once, with a placeholder for its file. A background thread opens the file, and then replaces the placeholder.
 */
#pragma once

#include "process/process_table.h"

/* For the next four functions, the caller holds the table's lock for writing. */

/* Reads the process's root directory and user again. A process can change both, and the kernel reports neither. */
void process_refresh_root(struct processes *processes, struct process *process, uint32_t tid);

/* Adds a mapping that exists from `since_ns` on, and requests its file if one has to be opened. */
void process_add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                         uint64_t since_ns);

/* Adds the mappings that the process has now, as if made at `since_ns`. Returns false if they cannot be read. */
bool process_scan_mappings(struct processes *processes, struct process *process, uint64_t since_ns);

/* Copies the parent's mappings to a child that was forked at `time_ns`, and queues them for the listener. */
void process_inherit_mappings(struct processes *processes, struct process *child, const struct process *parent,
                              uint64_t time_ns);

/*
 * Whether one of the process's mappings may still be a placeholder for a file that was requested in the last 0.1 s. The
 * caller holds the lock.
 */
bool table_expects_file(const struct processes *processes, uint32_t pid);

/* For the functions below, the caller holds no lock. None of them waits more than 2 s for a slow file. */

/* Waits until the files that have been requested so far are open. */
void table_await_files(struct processes *processes);

/* Waits until the queue of files to open is at most half full, so that it has room for the files of another process. */
void table_await_room(struct processes *processes);

/* Waits for the files that are being opened, and reports each that is still not open as a loss. */
void table_give_up_on_files(struct processes *processes);
