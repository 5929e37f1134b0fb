/* Finds the compiled code that contains an address, and keeps what it has read. */
#pragma once

#include "runtime/v8/code.h"
#include "runtime/v8/image.h"

/* Set the first three members, and leave the others zero. */
struct v8_code_cache {
	struct v8_checker *checker;
	struct v8_scripts *scripts;
	struct v8_image *image;
	/* Sorted by address, without overlaps. */
	ARRAY(struct v8_code *) codes;
	/* The map of the objects that hold instructions, once it is known. */
	uint64_t instructions_map;
};

void v8_code_cache_deinit(struct v8_code_cache *cache);

/* The cached code that contains the address, or NULL. It may have been freed or moved since it was read. */
struct v8_code *v8_code_find(const struct v8_code_cache *cache, uint64_t address);

/* Reads and caches the code that contains the address now, or returns NULL. This frees any code that it replaces. */
struct v8_code *v8_code_read(struct v8_code_cache *cache, uint64_t address);
