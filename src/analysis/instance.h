/* The slowest instances of a span, kept while a recording streams past. */
#pragma once

#include "base/array.h"
#include "query/span.h"

struct instance {
	thread_id thread;
	uint64_t start_ns;
	uint64_t length_ns;
	uint64_t serial;
	/* May be NULL. */
	char *tag;
};

/* Keeps the array `*slowest` in order and at most `limit` long. */
void instances_offer(ARRAY(struct instance) *slowest, size_t limit, const struct span *span);
void instances_free(ARRAY(struct instance) slowest);
