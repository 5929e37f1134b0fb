/*
 * The process table: the address space of each target, kept up to date through mmap, fork, exec and exit. It remembers
 * the recent past too, so that an address can be resolved as of the moment of its sample.
 *
 * Mapped files are opened on background threads, so that a slow file system delays nothing else. Until a file is open,
 * a placeholder stands for it in the address spaces. The table is thread-safe, except where a function says otherwise.
 */
#pragma once

#include "process/address_space.h"
#include "process/process_settings.h"

struct processes;

struct processes *processes_create(const struct process_settings *settings);
void processes_free(struct processes *processes);

/*
 * Starts the thread that opens mapped files. If `reports_unreadable_files` is set, each file that cannot be opened is
 * reported as a loss. A recorder without BPF leaves it unset: it usually lacks privileges, so such files are common,
 * and it has already told the user what it lacks.
 */
struct error *processes_start(struct processes *processes, bool reports_unreadable_files);

/*
 * Adds a process to the table, unless it is there already, and reads its mappings from /proc. `is_launch` means that
 * the process is our own child and has not called exec yet, so its mappings are not read.
 */
void processes_add(struct processes *processes, uint32_t pid, bool is_launch);

/* Applies every change that happened before the call. */
void processes_catch_up(struct processes *processes);

/*
 * Locks the table for reading, and returns the process's address space, which stays unchanged until processes_unlock().
 * If the process has only just mapped a file, this first waits up to 0.1 s for the file to open. A thread that also
 * needs the sink's lock must lock the table first.
 */
const struct address_space *processes_lock(struct processes *processes, uint32_t pid);

/* Like processes_lock(), but never waits for a file, so a mapping may have a placeholder. */
const struct address_space *processes_lock_at_once(struct processes *processes, uint32_t pid);

void processes_unlock(struct processes *processes);

/* The functions below are for the main thread only. */

/* A descriptor that becomes readable when processes_announce() has something to announce. */
int processes_fd(const struct processes *processes);

/*
 * Catches up, and calls the listener's file_mapped() for each file that has been opened since the last call. The first
 * call waits up to 2 s for the files that were mapped at attach time.
 */
void processes_announce(struct processes *processes);

/* Like processes_announce(), for the end of a recording: it waits up to 2 s for files that are still being opened. */
void processes_announce_last(struct processes *processes);

/* Drops the history from before `time_ns`, and calls the listener's process_gone() for processes that ended by then. */
void processes_forget(struct processes *processes, uint64_t time_ns);

/* Reports each lack of descriptors or memory that kept a file from being opened since the last call. */
void processes_report_shortages(struct processes *processes);

/* At the end of a recording: waits up to 1 s for the files that are being opened, and reports those that still are. */
void processes_report_unopened_files(struct processes *processes);
