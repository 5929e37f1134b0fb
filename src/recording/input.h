/* One file of a recording, or its bytes in memory: what it is, and where its intact chunks lie. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "recording/layout.h"

/* `report` may be NULL. */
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
	/* A path, unless the bytes are in memory or came through a pipe. */
	char *name;
	const uint8_t *bytes;
	/* -1 if the bytes are in memory, or the file is opened anew for each read. */
	int fd;
	bool is_copy;
	uint64_t size_bytes;

	/* What input_scan() found. */
	uint32_t version;
	uint64_t damaged_bytes;
	/* It ends inside a chunk. */
	bool is_truncated;
};

struct chunk {
	struct chunk_header header;
	const struct input *input;
	/* Of the header. */
	uint64_t offset;
};

/* By input, and then by offset. */
int compare_chunk_positions(const struct chunk *left, const struct chunk *right);

/* Call input_deinit() even after an error. */
struct error *input_open(struct input *input, const char *path);
void input_init_bytes(struct input *input, const char *name, const void *bytes, size_t size_bytes);
void input_deinit(struct input *input);

/* Appends the intact chunks to the array `*chunks`. Fails if the input is no recording, or one that is too new. */
struct error *input_scan(struct input *input, struct progress_hook progress, ARRAY(struct chunk) *chunks);

/* Gives up the descriptor where it can, so that any number of files can be read together. */
void input_release_fd(struct input *input);

/* Reads and decompresses chunks. Starts zeroed. */
struct unpacker {
	struct ZSTD_DCtx_s *zstd;
	ARRAY(uint8_t) stored;
};

void unpacker_deinit(struct unpacker *unpacker);

/* A new buffer of `plain_bytes`, or NULL if the chunk is malformed or the file has changed. */
uint8_t *unpack_chunk(struct unpacker *unpacker, const struct chunk *chunk);
