/* Sums slices by stack and labels, and encodes the sums in the pprof format. */
#pragma once

#include "base/map.h"
#include "query/query.h"

struct pprof_key {
	stack_id stack;
	string_id thread_name;
	/* 0 where threads of one name are summed. */
	thread_id thread;
	string_id span;
	string_id async_span;
	uint32_t activity;
};

/* A map of these (see hmlen) is also an array of them. */
struct pprof_sum {
	struct pprof_key key;
	uint64_t value;
};

void pprof_add(MAP(struct pprof_sum) *sums, const struct catalog *catalog, const struct slice *slice, bool by_tid);

struct pprof_header {
	uint64_t start_unix_ns;
	uint64_t duration_ns;
	/* Deeper stacks keep their outermost locations. */
	uint32_t depth_limit;
	/* An array of lines. */
	ARRAY(char *const) comments;
};

/* A whole profile with only the tables that these sums need, not compressed, as a new array. */
ARRAY(uint8_t) pprof_encode(const struct query *query, const struct pprof_header *header, const struct pprof_sum *sums,
                            size_t count);

/* An array of bytes as a new one, in a single gzip member. */
ARRAY(uint8_t) gzip_bytes(ARRAY(const uint8_t) bytes);
