/* How the recorder divides --memory-limit among the things that a target can multiply. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_MEMORY_LIMIT_BYTES (UINT64_C(256) << 20)

/* In a capture's options. All zeros stand for the default limit and a plain file. */
struct memory_plan {
	uint64_t limit_bytes;
	/* The output holds segments in memory or reads them back, so it gets a share, and segments are smaller. */
	bool output_holds_segments;
	/* Any segment may become the last of a file, so each must say that it ended cleanly. */
	bool segments_end_files;
};

static inline uint64_t memory_limit(const struct memory_plan *plan)
{
	return plan->limit_bytes ?: DEFAULT_MEMORY_LIMIT_BYTES;
}

/* The shares below are in 32nds of the limit. Without the first, they add up to 30, and the markers' tables have the
 * rest. */
static inline uint64_t memory_share(const struct memory_plan *plan, unsigned share)
{
	return memory_limit(plan) / 32 * share;
}

/* The catalog of one segment, which is a part of the next share. At this size the next segment begins. */
static inline uint64_t memory_for_segment(const struct memory_plan *plan)
{
	return plan->output_holds_segments ? memory_share(plan, 1) / 2 : memory_share(plan, 4);
}

/* The catalogs and events of all segments that the output has not taken yet. */
static inline uint64_t memory_for_unwritten(const struct memory_plan *plan)
{
	return memory_share(plan, plan->output_holds_segments ? 4 : 12);
}

/* What an output that holds segments gets instead: the flight window, or what `top` or --push queues and analyses. */
static inline uint64_t memory_for_output(const struct memory_plan *plan)
{
	return memory_share(plan, plan->output_holds_segments ? 8 : 0);
}

/* The symbols and debug information of all files but the one that has most. */
static inline uint64_t memory_for_symbols(const struct memory_plan *plan)
{
	return memory_share(plan, 6);
}

/* The perf maps of all processes. */
static inline uint64_t memory_for_jit_maps(const struct memory_plan *plan)
{
	return memory_share(plan, 6);
}

/* The address spaces of all processes. */
static inline uint64_t memory_for_mappings(const struct memory_plan *plan)
{
	return memory_share(plan, 2);
}

/* The mapped files that are open. Those that wait to be opened have as much again. */
static inline uint64_t memory_for_files(const struct memory_plan *plan)
{
	return memory_share(plan, 1);
}

/* Copies of the stacks that wait for a file to be read. */
static inline uint64_t memory_for_deferred_stacks(const struct memory_plan *plan)
{
	return memory_share(plan, 2);
}
