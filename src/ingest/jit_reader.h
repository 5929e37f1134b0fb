/*
 * Keeps copies of the targets' JIT code, in blocks, for the unwinder. Reading another process's memory can block for as
 * long as that process likes, so only background threads do it. Thread-safe.
 */
#pragma once

#include "ingest/file_state.h"

/* The most bytes in a block. */
#define JIT_BLOCK_LIMIT_BYTES (8192 + 64)

/* A block never changes. When the target's code has changed, a new block replaces it. */
struct jit_block {
	atomic_uint references;
	/* No block with other bytes has had this number. */
	uint32_t serial;
	/* Less than was asked for if the rest could not be read. */
	size_t size_bytes;
	uint8_t bytes[];
};

void jit_block_release(struct jit_block *block);

struct jit_block_key {
	uint64_t address;
	uint32_t size_bytes;
	uint32_t pid;
};

struct jit_request {
	struct jit_block_key key;
	/* The file that stands for the process's JIT code. It is not ready (see file_state.h) during a read. */
	struct code_file *file;
	/* A thread of the process that was alive lately. */
	uint32_t tid;
	/* The copy must have been made at this time or later. */
	uint64_t since_ns;
	/* A copy that was made before this time is renewed, even if it can still be used. */
	uint64_t renew_before_ns;
};

struct jit_reader;

/* `ready` is called on a background thread each time that a file has become ready. */
struct jit_reader *jit_reader_create(const struct system_access *system, size_t limit_bytes,
                                     void (*ready)(void *context), void *context);

/* Nothing is read before this. */
struct error *jit_reader_start(struct jit_reader *reader);

/* Returns a new reference to the block, or else NULL after asking for the block to be read. Never blocks. */
struct jit_block *jit_reader_get(struct jit_reader *reader, const struct jit_request *request);

/* Accepts NULL. Does not wait for a read that a target blocks. `ready` is not called after this. */
void jit_reader_free(struct jit_reader *reader);
