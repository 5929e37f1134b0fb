/*
 * A file in which a process publishes the names of its JIT code: a perf map or a jitdump. This module opens it with the
 * care that a file in a shared directory needs, and counts the memory of all such files together. Not thread-safe.
 */
#pragma once

#include "base/clock.h"
#include "base/target_root.h"
#include "process/jit_code.h"

/* No more than this is read of one file, and no more than a piece at a time. */
#define PUBLISHED_LIMIT_BYTES (UINT64_C(1) << 30)
#define PUBLISHED_PIECE_BYTES (256 << 10)
/* How often a file is opened again, in case it has appeared or has been replaced. */
#define REOPEN_PAUSE_NS (100 * NS_PER_MS)
/* The time of a file, and the start time of a process, lag behind the clock by up to one tick of the kernel. */
#define TICK_SLACK_NS (20 * NS_PER_MS)

struct published_file {
	/* What messages call the file, such as "perf map". */
	const char *kind;
	/* The struct owns `path`, and a reference to `root`. */
	char *path;
	struct target_root *root;
	/* When the process started, or 0 if that is not known. */
	uint64_t started_unix_ns;
	/* Lets the file follow the process to another user or root directory. May be NULL. */
	const struct jit_code *jit;

	/* -1 until the reader has accepted a file. */
	int fd;
	/* Why the file was refused or not read to its end. May be NULL. */
	char *problem;
	uint64_t opened_at_ns, refreshed_at_ns;
};

/* Opens nothing yet. Copies `path`, and adds a reference to `root`. */
struct published_file published_file_at(const char *kind, struct target_root *root, const char *path,
                                        uint64_t started_unix_ns);
void published_file_deinit(struct published_file *file);

/*
 * Returns a new descriptor for the regular file that is at the path now, if it belongs to the process's user or to
 * root. Otherwise returns -1, and sets `problem` unless there is no such file.
 */
int published_file_open(struct published_file *file, struct stat *status);

PRINTF_LIKE(2) void published_file_set_problem(struct published_file *file, const char *format, ...);

/* One reader's part of the memory that all readers use. */
struct name_memory {
	size_t own_bytes;
	/* The limit is for all readers together. */
	size_t limit_bytes;
	bool is_over_limit;
};

/* Notes how much the reader uses now. A reader that is freed must pass 0. */
void name_memory_set(struct name_memory *memory, size_t own_bytes);
