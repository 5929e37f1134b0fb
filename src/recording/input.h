/*
 * One input of the reader, which is a file or a buffer in memory. This module checks that the input is a recording,
 * finds its intact chunks, and decompresses them.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "recording/layout.h"

/* A callback that is told what fraction of some work is done. `report` may be NULL. */
struct progress_hook {
	void (*report)(void *context, double share);
	void *context;
};

static inline void report_progress(struct progress_hook hook, uint64_t done, uint64_t total)
{
	if (hook.report)
		hook.report(hook.context, (double)done / (double)total);
}

struct input {
	/* The name for messages. It is the file's path, except for bytes in memory and for standard input. */
	char *name;
	const uint8_t *bytes;
	/* -1 if the bytes are in memory, or if the file is reopened for each read. */
	int fd;
	/* The input came through a pipe or standard input, and `fd` is a temporary copy of it. */
	bool is_copy;
	uint64_t size_bytes;

	/* input_scan() sets the members from here on. */
	uint32_t version;
	uint64_t damaged_bytes;
	/* The input ends in the middle of a chunk. */
	bool is_truncated;
};

struct chunk {
	struct chunk_header header;
	const struct input *input;
	/* The offset of the chunk's header in the input. */
	uint64_t offset;
};

/* Orders chunks by input, and then by offset. */
int compare_chunk_positions(const struct chunk *left, const struct chunk *right);

/* The path "-" means standard input. Call input_deinit() even after an error. */
struct error *input_open(struct input *input, const char *path);
void input_init_bytes(struct input *input, const char *name, const void *bytes, size_t size_bytes);
void input_deinit(struct input *input);

/*
 * Appends the input's intact chunks to `*chunks`. Fails if the input is not a recording, or has a newer format version.
 */
struct error *input_scan(struct input *input, struct progress_hook progress, ARRAY(struct chunk) *chunks);

/*
 * Closes the descriptor if the file can be reopened by name, so that more files can be read than can be open at once.
 */
void input_release_fd(struct input *input);

/* The reusable state for reading and decompressing chunks. Starts as all zeros. */
struct unpacker {
	struct ZSTD_DCtx_s *zstd;
	ARRAY(uint8_t) stored;
};

void unpacker_deinit(struct unpacker *unpacker);

/*
 * Returns the chunk's `plain_bytes` of content, which the caller frees, or NULL if the chunk is malformed or the file
 * has changed since it was scanned.
 */
uint8_t *unpack_chunk(struct unpacker *unpacker, const struct chunk *chunk);
