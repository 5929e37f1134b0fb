/*
 * The private data of the process table, which five files share: processes.c follows fork, exec and exit,
 * process_mappings.c adds mappings, file_requests.c finds their files, process_jit.c follows JIT code, and
 * process_eviction.c bounds the memory.
 */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "base/work_queue.h"
#include "process/address_space.h"
#include "process/file_cache.h"
#include "process/process_settings.h"

struct process {
	/* The pid. */
	uint32_t key;
	struct address_space space;
	struct target_root *root;
	/* Stands for all of the process's JIT code. NULL until it has some. */
	struct code_file *jit;
	/* For the members `since_ns` and `is_dotnet` of struct jit_code. */
	uint64_t jit_since_ns;
	bool is_dotnet;
	/* Where the process has put anonymous memory in place of a file's text, although the bytes differed. */
	ARRAY(struct mapped_range) replaced_text;
	/* When the process was forked or last called exec, or 0 if that was before the recording. */
	uint64_t started_ns;
	/* One of its threads has exited, so the whole process may have. */
	bool may_be_gone;
	/* When the process was found to be gone, or 0. */
	uint64_t gone_ns;
	/* Some mappings were dropped for lack of memory. They are read from /proc again when a stack needs them. */
	bool is_incomplete;
	uint64_t rescanned_ns;
	/* What this process contributes to the table's `size_bytes`. */
	size_t size_bytes;
};

struct processes {
	struct process_settings settings;
	bool reports_unreadable_files;
	struct file_cache *files;
	/* The threads that open files. */
	struct work_queue *openers;
	/* An eventfd that is signalled when `unannounced` stops being empty. */
	int wakeup_fd;
	/*
	 * Whether processes_announce() has been called, and when the file cache was last swept. Only the main thread
	 * uses these two.
	 */
	bool has_announced;
	uint64_t swept_ns;
	/* Held from taking changes until they are applied, so that they are applied in order. */
	pthread_mutex_t changes_lock;

	/* Guards the members below. No call that can block on a target's file system is made while it is held. */
	pthread_rwlock_t lock;
	MAP(struct process) by_pid;
	size_t size_bytes;
	/* The files that are being opened, oldest first. */
	TAILQ_HEAD(file_requests, file_request) requests;
	size_t request_count;
	/*
	 * The mappings that wait for the listener's file_mapped(). Each holds a reference to its file and to its root.
	 */
	ARRAY(struct file_mapping) unannounced;
};

DEFINE_CLEANUP(pthread_rwlock_t *, pthread_rwlock_unlock)

static inline pthread_rwlock_t *take_table_lock(struct processes *processes, int (*take)(pthread_rwlock_t *lock))
{
	take(&processes->lock);
	return &processes->lock;
}

/* Each holds the table's lock to the end of the block. */
#define TABLE_SCOPE(processes, take)                                                                                   \
	AUTO(pthread_rwlock_unlock)                                                                                    \
	__attribute__((unused)) pthread_rwlock_t *table_lock = take_table_lock(processes, take)
#define READ_SCOPE(processes) TABLE_SCOPE(processes, pthread_rwlock_rdlock)
#define WRITE_SCOPE(processes) TABLE_SCOPE(processes, pthread_rwlock_wrlock)

static inline uint64_t table_now_ns(const struct processes *processes)
{
	return processes->settings.system->now_ns();
}

/*
 * Reads the process's root directory and user again. A process can change both, and the kernel reports neither. The
 * caller holds the lock for writing.
 */
static inline void process_refresh_root(struct processes *processes, struct process *process, uint32_t tid)
{
	struct target_root *root = file_cache_root(processes->files, tid);
	if (!root)
		return;
	target_root_release(process->root);
	process->root = root;
}

/* Passes a message to the reporter. The caller may hold the lock. */
PRINTF_LIKE(3) static inline void table_notice(const struct processes *processes, bool is_loss, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	processes->settings.reporter.notice(processes->settings.reporter.context, text, is_loss);
}
