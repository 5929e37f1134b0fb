/*
 * What the process table knows about the JIT code of one process, for the runtime that names that code. The table
 * writes it under its lock, and any thread may read it.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

struct code_file;
struct file_extension;

/* A mapping of code from a file that is not ELF. Only the process itself can name such code, so it counts as JIT code.
 */
struct foreign_code {
	uint64_t start;
	uint64_t end;
	char *path;
};

/* A JIT announces its jitdump file by mapping it as executable. */
struct mapped_dump {
	char *path;
	/* The mapping was made by an ancestor, before the fork. */
	bool is_inherited;
};

/* Further jitdump files of one process are left out. */
#define JIT_DUMP_LIMIT 8

struct jit_code {
	/* The process's id in our pid namespace. */
	uint32_t pid;
	/*
	 * The code belongs to the process from its fork, or from an exec that ended other JIT code, until its exit or
	 * its next exec. Outside that time, whatever is published under its pid is about other code. 0 if not known.
	 */
	uint64_t since_ns;
	_Atomic uint64_t until_ns;

	/* The JIT code of the process that this one was forked from, or NULL. Holds a reference. */
	struct code_file *parent;
	/* How many ancestors `parent` leads through. */
	unsigned depth;
	/* Some of the code is in shared memory, where a child sees what its parent compiles after the fork. */
	atomic_bool is_shared;
	/* The process runs .NET, so the code in its .dll files is precompiled (ReadyToRun). */
	atomic_bool is_dotnet;

	/* Where a runtime keeps the names that the process publishes, which its children need too. */
	struct file_extension *_Atomic published_names;

	/* An element does not change once it is counted. */
	struct mapped_dump dumps[JIT_DUMP_LIMIT];
	atomic_size_t dump_count;

	/* Guards `foreign`. */
	pthread_mutex_t lock;
	ARRAY(struct foreign_code) foreign;
};

/* JIT code has at most this many ancestors. */
#define JIT_DEPTH_LIMIT 8

struct jit_code *jit_code_create(void);

/* Frees all but `parent` and `published_names`. Accepts NULL. */
void jit_code_free(struct jit_code *jit);

/* The pid in the name of a jitdump file, which is jit-PID.dump. Returns 0 for any other path. */
uint32_t jitdump_pid_in_path(const char *path);

/* Copies the path, unless it is listed already. Only one thread at a time may call this. */
void jit_code_add_dump(struct jit_code *jit, const char *path, bool is_inherited);

/* Copies the path. After 1,024 mappings, further ones are left out. */
void jit_code_add_foreign(struct jit_code *jit, struct foreign_code code);

/* The latest such mapping at the address, or all zeros. Its path lives as long as `jit`. */
struct foreign_code jit_code_find_foreign(struct jit_code *jit, uint64_t address);
