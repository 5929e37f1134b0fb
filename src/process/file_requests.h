/*
 * Finds the files of mappings on background threads. A mapping has a placeholder meanwhile. When the file is known, it
 * replaces the placeholder in the process and in the children that were forked since, and is queued for the listener.
 */
#pragma once

#include "process/process_table.h"

struct file_request;

/* For the next five functions, the caller holds the table's lock for writing. */

bool table_has_room_for_request(const struct processes *processes);

/*
 * Starts opening the file, and returns a placeholder that belongs to the request. `previous` is the mapping that was
 * there before, or NULL. With `may_be_copy`, the memory is first compared with a file's text (text_copy.h).
 */
struct code_file *table_request_file(struct processes *processes, struct mapping_origin origin,
                                     const struct mapping *previous, bool may_be_copy);

/* Notes that a child has inherited the request's placeholder. */
void file_request_add_child(struct file_request *request, uint32_t pid, uint64_t forked_ns);

/* Accepts NULL. */
bool file_request_may_be_copy(const struct file_request *request);

/* Queues a mapping that a child has inherited for the listener, if the listener is told of such a file. */
void table_announce_inherited(struct processes *processes, const struct process *child, uint64_t forked_ns,
                              struct mapped_range range, struct code_file *file);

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
