/* The targets' address spaces, followed through mmap, fork, exec and exit. Files are opened and read on threads of
 * their own, so a slow one holds up nothing else. Thread-safe. */
#pragma once

#include "capture/source.h"
#include "process/address_space.h"
#include "process/file_cache.h"

/* An ELF file that a target has mapped as code. */
struct file_mapping {
	struct mapping_origin origin;
	/* It has a binary. The same file is the same pointer, for as long as anybody holds a reference. */
	struct code_file *file;
	/* An address in the process, less this, is the ELF address. */
	uint64_t bias;
	/* The process got it from its parent, by fork. */
	bool is_inherited;
};

/* What the main thread is told of. */
struct process_listener {
	void *context;
	void (*file_mapped)(void *context, const struct file_mapping *mapped);
	void (*process_gone)(void *context, uint32_t pid);
};

struct processes *processes_create(const struct capture_parts *parts, struct process_listener listener);
void processes_free(struct processes *processes);

/* Starts to hear of changes. With a collector, call it again now and then, for CPUs that have come back. */
struct error *processes_listen(struct processes *processes);

/* Without a collector, only the threads given here are heard, with all that they start. */
struct error *processes_listen_to_thread(struct processes *processes, uint32_t tid, bool from_exec);

/* Readable when the main thread should call processes_announce(). */
int processes_fd(const struct processes *processes);

/* Follows a process from now on, unless it is followed already. A launched child's mappings are ours, and not read. */
void processes_add(struct processes *processes, uint32_t pid, bool is_launch);

/* Applies every change from before the call. */
void processes_catch_up(struct processes *processes);

/* Catches up, and tells the listener of the files that have been opened. The first call waits for those that are not.
 */
void processes_announce(struct processes *processes);

/* The same at the end. It waits briefly for files that are being opened, so that sources can say what they missed. */
void processes_announce_last(struct processes *processes);

/* Drops what no record from `time_ns` on can need, and tells the listener of the processes that are gone. */
void processes_forget(struct processes *processes, uint64_t time_ns);

/*
 * Keeps every space as it is until processes_unlock(). It may be taken before the sink's lock, and never after. It
 * first waits a moment for any file that the process has only just mapped.
 */
const struct address_space *processes_lock(struct processes *processes, uint32_t pid);
void processes_unlock(struct processes *processes);

/* For the stack decoder. */

/* Like processes_lock(), but it waits for no file, so a mapping's may not be ready. */
const struct address_space *processes_lock_at_once(struct processes *processes, uint32_t pid);

/* Has a reader thread load what the file's unwind table lacks, if anything. */
void processes_load_table(struct processes *processes, struct code_file *file);

struct deferred_stacks *processes_deferred_stacks(const struct processes *processes);
