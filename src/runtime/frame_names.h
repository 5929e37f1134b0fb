/*
 * Numbers the named frames of one language, for all processes together. A frame's number serves as its address in the
 * language's module, and this table is the symbolizer that turns the number back into names. Thread-safe.
 */
#pragma once

#include "symbolize/symbolizer.h"

/* A source line in a function, together with the calls that it is inlined into. Never 0. */
typedef uint32_t named_frame;

struct frame_names;

struct frame_names *frame_names_create(void);

/* The table is freed with symbolizer_free(). */
struct symbolizer *frame_names_symbolizer(struct frame_names *names);

/*
 * Returns the number of a frame, which is the same for equal arguments. `inlined_into` is 0 unless the function was
 * inlined. The strings are copied.
 */
named_frame frame_names_add(struct frame_names *names, const struct source_frame *frame, named_frame inlined_into);

/* Replaces the contents of `*chain` with the frames, outermost first. Their strings live as long as the table. */
void frame_names_chain(struct frame_names *names, named_frame frame, ARRAY(struct source_frame) *chain);

size_t frame_names_memory_bytes(const struct frame_names *names);
