/*
 * Gives each location in the sink its frames, one segment after another. It chooses the symbolizer for each file, and
 * keeps the locations that have no final answer yet. It holds the sink's lock only to fetch work and to store a result.
 */
#pragma once

#include "symbolize/symbolizer.h"

struct segment;
struct sink;

/* The symbolizers for all code that no runtime names. */
struct native_symbolizers {
	struct symbolizer *elf;
	struct symbolizer *kernel;
};

/* Runs until the last segment is closed and symbolized. `first` is the sink's oldest segment. */
void symbolization_run(struct sink *sink, struct segment *first, struct native_symbolizers symbolizers);
