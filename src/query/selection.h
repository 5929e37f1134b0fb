/* SELECTION */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum pick {
	PICK_ALL,
	PICK_SLOWEST,
	PICK_FASTEST,
	PICK_MEDIAN,
	PICK_LATEST,
	PICK_P95,
	PICK_P99,
	PICK_END
};

/* As --pick takes them. */
extern const char *const pick_names[PICK_END];

/* Whether a pick means one instance. */
bool pick_is_single(enum pick pick);

/* All zeros selects everything. */
struct selection {
	/* NULL is "cpu", or the first event of a recording that measured no CPU time. */
	const char *profile;
	const char *span;
	enum pick pick;
	/* A name, a shell pattern or a tid. */
	const char *thread;
	uint32_t pid;
	uint64_t from_ns;
	/* 0 is the end. */
	uint64_t to_ns;
};

struct window {
	uint64_t start_ns;
	uint64_t end_ns;
};
