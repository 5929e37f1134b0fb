/*
 * The frames that have been named in one function, by their position in it. Most functions have one or two, and a map
 * for each would take more memory than everything else that is kept about the function.
 */
#pragma once

#include "base/array.h"
#include "runtime/frame_names.h"

/* This bounds the search. Further positions are named anew each time. */
#define FRAME_CACHE_LIMIT 256

struct cached_frame {
	int32_t position;
	named_frame frame;
};

/* Returns 0 if the position is not cached. */
static inline named_frame frame_cache_find(ARRAY(struct cached_frame) cache, int32_t position)
{
	FOR_EACH(entry, cache)
		if (entry->position == position)
			return entry->frame;
	return 0;
}

static inline size_t frame_cache_memory_bytes(ARRAY(struct cached_frame) cache)
{
	return cache ? sizeof(stbds_array_header) + arrcap(cache) * sizeof(*cache) : 0;
}

/* Returns the number of bytes by which the cache has grown. */
static inline size_t frame_cache_add(ARRAY(struct cached_frame) *cache, int32_t position, named_frame frame)
{
	size_t old_bytes = frame_cache_memory_bytes(*cache);
	if (arrlen(*cache) < FRAME_CACHE_LIMIT)
		arrput(*cache, ((struct cached_frame){ position, frame }));
	return frame_cache_memory_bytes(*cache) - old_bytes;
}
