/*
 * Maps a whole file read-only, in a way that survives the file's truncation by another process. Reading a page that
 * the file has lost normally raises SIGBUS; with this module's handler installed, the page reads as zeros instead. A
 * page of zeros also follows each mapping, so a string that starts inside the file always ends. Thread-safe.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MAPPED_FILE_LIMIT_BYTES (UINT64_C(64) << 30)

struct mapped_file {
	const uint8_t *_Atomic bytes;
	/* The size that the file had when it was mapped. */
	atomic_size_t size_bytes;
	/* Set once a read has touched a page that the file no longer has. */
	atomic_bool truncated;
	/* Private. */
	struct mapped_file *next, *next_unused;
};

/*
 * Installs the process's SIGBUS handler. Call it at start-up, before there are other threads, and again if something
 * else replaces the handler. Without it files can still be mapped, but reading a truncated one raises SIGBUS.
 *
 * A SIGBUS that does not come from one of these mappings is passed on to the previous disposition, which usually ends
 * the process. `before_crash`, which may be NULL, is called first, and must be async-signal-safe.
 */
void mapped_file_install_handler(void (*before_crash)(void));

/* The caller still owns `fd`, and may close it. Fails unless the file is regular, not empty, and within the limit. */
struct error *mapped_file_open(int fd, struct mapped_file **out);
void mapped_file_close(struct mapped_file *file);

/*
 * Whether all of these mapped bytes are in the page cache, so that reading them will not block. Also true if the kernel
 * does not tell. The call itself never waits for the file.
 */
bool mapped_bytes_are_cached(const uint8_t *bytes, size_t size_bytes);

/* Brings mapped bytes into the page cache by touching each page. It may block for long on a slow file system. */
void mapped_bytes_read(const uint8_t *bytes, size_t size_bytes);
