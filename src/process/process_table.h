/*
 * The inside of struct processes, which its parts share: processes.c follows fork, exec and exit, process_mappings.c
 * puts mappings into the address spaces and has their files opened, and process_eviction.c bounds their memory.
 */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "base/work_queue.h"
#include "process/processes.h"

struct process {
	uint32_t key;
	struct address_space space;
	struct target_root *root;
	/* All its anonymous code; NULL until it has some. */
	struct code_file *jit;
	/* When it began to run its program, or 0 if that was before we looked. */
	uint64_t started_ns;
	/* One of its threads has ended, so it may have as well. */
	bool may_be_gone;
	/* When it was found to have; or 0. */
	uint64_t gone_ns;
	/* Some of its mappings were dropped for lack of room. They are read from /proc when a stack needs them. */
	bool is_incomplete;
	uint64_t rescanned_ns;
	/* Its part of the table's `size_bytes`. */
	size_t size_bytes;
};

/* A mapping whose file is being opened. Meanwhile a placeholder stands for the file in the address spaces. */
struct file_request {
	TAILQ_ENTRY(file_request) link;
	struct processes *processes;
	/* It holds references to the cache, the origin's root and its files, and owns the origin's path. */
	struct file_cache *cache;
	struct mapping_origin origin;
	struct code_file *placeholder;
	/* An array of the processes that have inherited the placeholder. */
	struct heir {
		uint32_t pid;
		uint64_t forked_ns;
	} * heirs;
	/* What covered the same addresses before, if anything did. The same file is not announced again. */
	struct code_file *previous;
	uint64_t previous_bias;
	/* As file_cache_find() gives it. */
	struct code_file *file;
	/* The file could not be opened, although the process had it mapped. */
	bool is_still_mapped;
};

struct processes {
	const struct capture_parts *parts;
	struct process_listener listener;
	struct file_cache *files;
	/* Opens files, and loads their unwind data. */
	struct work_queue *readers;
	struct deferred_stacks *deferred;
	/* An eventfd, for when there is something to announce. */
	int wakeup_fd;
	/* The main thread's. */
	bool has_announced;
	uint64_t swept_ns;
	/* Guards `changes`, and is held while they are applied, to keep their order. */
	pthread_mutex_t changes_lock;
	struct changes *changes;
	/* Guards all below. Nothing that a file system can block is done under it. */
	pthread_rwlock_t lock;
	MAP(struct process) by_pid;
	size_t size_bytes;
	/* Oldest first. */
	TAILQ_HEAD(file_requests, file_request) requests;
	size_t request_count;
	/* Each holds a reference to its file and its root. */
	ARRAY(struct file_mapping) unannounced;
};

DEFINE_CLEANUP(pthread_rwlock_t *, pthread_rwlock_unlock)

static inline pthread_rwlock_t *take_table_lock(struct processes *processes, int (*take)(pthread_rwlock_t *lock))
{
	take(&processes->lock);
	return &processes->lock;
}

#define TABLE_SCOPE(processes, take)                                                                                   \
	AUTO(pthread_rwlock_unlock)                                                                                    \
	__attribute__((unused)) pthread_rwlock_t *table_lock = take_table_lock(processes, take)
#define READ_SCOPE(processes) TABLE_SCOPE(processes, pthread_rwlock_rdlock)
#define WRITE_SCOPE(processes) TABLE_SCOPE(processes, pthread_rwlock_wrlock)

/* Without the lock. None waits long for a slow file. */

/* Waits until the files that were requested so far are open. */
void table_await_files(struct processes *processes);

/* Waits until there is room for the requests of another process. */
void table_await_room(struct processes *processes);

/* At the end of the recording: reports the files that are still not open. */
void table_give_up_on_files(struct processes *processes);

/* With the lock held for reading: whether the process has a file that was requested a moment ago and is not open. */
bool table_expects_file(const struct processes *processes, uint32_t pid);

/* With the lock held for writing. */

/* A process can change its root and its user at any time, with no notice. */
void process_refresh_root(struct processes *processes, struct process *process, uint32_t tid);

void process_add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                         uint64_t since_ns);

/* Adds the mappings that /proc lists. False if they cannot be read. */
bool process_scan_mappings(struct processes *processes, struct process *process, uint64_t since_ns);

void process_inherit_mappings(struct processes *processes, struct process *child, const struct process *parent,
                              uint64_t time_ns);

/* After any change to its address space. */
void process_count_memory(struct processes *processes, struct process *process);

/* Drops the mappings of some processes if the table has outgrown its share of memory. */
void table_limit_memory(struct processes *processes);

/* With or without the lock: says that something needed mappings for which there was no room. */
void table_notice_limit(struct processes *processes);
