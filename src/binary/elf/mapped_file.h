/*
 * A read-only mapping that survives its file's truncation: what is gone reads as zeros, where it would raise SIGBUS.
 * A page of zeros follows it, so a string that starts inside it always ends.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MAPPED_FILE_LIMIT_BYTES (UINT64_C(64) << 30)

struct mapped_file {
	const uint8_t *_Atomic bytes;
	atomic_size_t size_bytes;
	/* A read went past the file's new end. */
	atomic_bool truncated;
	/* Private. */
	struct mapped_file *next, *next_unused;
};

struct error *mapped_file_open(int fd, struct mapped_file **out);
void mapped_file_close(struct mapped_file *file);

/* Whether the page cache has all of these mapped bytes, as far as the kernel tells. It never waits for the file. */
bool mapped_bytes_are_cached(const uint8_t *bytes, size_t size_bytes);

/* Reads them into the page cache, which may take long. */
void mapped_bytes_read(const uint8_t *bytes, size_t size_bytes);
