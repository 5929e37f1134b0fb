/* A span, once its begin and end have been paired. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/catalog.h"

/* The most spans open inside each other, on one thread or for one async id. */
#define SPAN_DEPTH_LIMIT 2048

/* The most async ids that have a span open at once. */
#define SPAN_ASYNC_LIMIT 262144

/* The name of every span that SPPERF_FRAME() begins. */
#define FRAME_SPAN_NAME "frame"

enum span_flag {
	/* Begun by SPPERF_FRAME(). */
	SPAN_FRAME = 1 << 0,
	SPAN_ASYNC = 1 << 1,
	/* It lies inside a span of the same name, so a total per name must leave it out. */
	SPAN_RECURSIVE = 1 << 2,
	/* Its end was never seen: it was closed at a gap, at its thread's exit, at the end, or jumped over. */
	SPAN_UNFINISHED = 1 << 3,
	/* A part of it lies outside the selection. */
	SPAN_CLIPPED = 1 << 4,
	/* An earlier piece of it was shown. */
	SPAN_CONTINUED = 1 << 5,
	/* This piece ends at the border of a frame, and the span does not. */
	SPAN_CONTINUES = 1 << 6,
};

/*
 * A span is shown in one piece, unless it crosses the border of a frame or leaves the selection and comes back. Each
 * piece has a begin and an end of its own, and the same `serial`. It stays at one address while the piece is open.
 */
struct span {
	string_id name;
	site_id site;
	/* Where it began. */
	thread_id thread;
	/* Among the spans shown: 0 and NULL for an outermost one. */
	uint32_t depth;
	struct span *parent;
	/* Only while its begin is being visited: the async span that its thread works for, or NULL. */
	struct span *async;
	/* Printable text, or NULL. */
	char *tag;
	/* Counts the recording's spans from 1, whatever is selected. */
	uint64_t serial;
	/* The id of an async span. */
	uint64_t id;
	/* When its first piece began, selected or not. */
	uint64_t origin_ns;
	/* This piece, and how much of it the spans inside cover. All but `start_ns` are known at its end. */
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t children_ns;
	uint32_t flags;
	/* For the visitor to use. 0 before the first piece, and kept from one to the next. */
	uint32_t note;
};

/* At the end of a piece: whether that ends the span and its true length is known, so that it counts in percentiles. */
static inline bool span_is_measured(const struct span *span)
{
	return !(span->flags & (SPAN_UNFINISHED | SPAN_CLIPPED | SPAN_CONTINUES));
}

static inline uint64_t span_length_ns(const struct span *span)
{
	return span->end_ns - span->origin_ns;
}
