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

/* The catalog of one segment. At this size the next segment begins. */
static inline uint64_t memory_for_segment(const struct memory_plan *plan)
{
	return memory_limit(plan) / (plan->output_holds_segments ? 64 : 8);
}

/* The catalogs and events of all segments that the output has not taken yet. */
static inline uint64_t memory_for_unwritten(const struct memory_plan *plan)
{
	return memory_limit(plan) / (plan->output_holds_segments ? 4 : 2);
}

/* The symbols and debug information of all files but the largest. */
static inline uint64_t memory_for_symbols(const struct memory_plan *plan)
{
	return memory_limit(plan) / 8;
}

/* The perf maps of all processes. */
static inline uint64_t memory_for_jit_maps(const struct memory_plan *plan)
{
	return memory_limit(plan) / 4;
}

/* Processes, their mappings, and the mapped files. */
static inline uint64_t memory_for_processes(const struct memory_plan *plan)
{
	return memory_limit(plan) / 8;
}

/* Copies of the stacks that wait for a file to be read. */
static inline uint64_t memory_for_deferred_stacks(const struct memory_plan *plan)
{
	return memory_limit(plan) / 16;
}

/* The merged catalog of the segments that `top` or --push analyses at once. */
static inline uint64_t memory_for_analysis(const struct memory_plan *plan)
{
	return memory_limit(plan) / 32;
}
