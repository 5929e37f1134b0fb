/*
 * Writes recordings of any size, of an imaginary server. Each request is a tagged span with three child spans. One
 * request in a hundred is slow, for one of three reasons: it computes in rehash_table, sleeps in fetch_backend, or
 * waits for a lock in cache_lookup.
 */
#pragma once

#include <stdint.h>

/* The recording has these numbers of samples and spans to within a few percent. */
struct synthetic_size {
	uint64_t samples;
	uint64_t spans;
	uint32_t threads;
	/* The number of different stacks, each about 25 frames deep. */
	uint32_t stacks;
};

/* Writes the file incrementally, so memory use does not grow with the number of events. */
void synthetic_write(const char *path, struct synthetic_size size);
