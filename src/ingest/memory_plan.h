/* How the recorder divides --memory-limit among the data whose size a target can drive up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_MEMORY_LIMIT_BYTES (UINT64_C(256) << 20)

/* All zeros means the default limit, and an output that writes straight to one file. */
struct memory_plan {
	uint64_t limit_bytes;
	/* The output keeps segments in memory or reads them back. It then gets a share, and segments are smaller. */
	bool output_holds_segments;
	/* Any segment may become the last of a file, so each is marked as having ended cleanly. */
	bool segments_end_files;
};

static inline uint64_t memory_limit(const struct memory_plan *plan)
{
	return plan->limit_bytes ?: DEFAULT_MEMORY_LIMIT_BYTES;
}

/*
 * `share` is in 32nds of the limit. The shares below add up to 31, if memory_for_files() counts twice and
 * the parts of other shares are left out. The last 32nd is left for the tables that are kept about
 * the targets' span markers.
 */
static inline uint64_t memory_share(const struct memory_plan *plan, unsigned share)
{
	return memory_limit(plan) / 32 * share;
}

/* A new segment starts when the current catalog reaches this size. It is part of memory_for_unwritten(). */
static inline uint64_t memory_for_segment(const struct memory_plan *plan)
{
	return plan->output_holds_segments ? memory_share(plan, 1) / 2 : memory_share(plan, 4);
}

/* The command lines of the running targets. It is part of memory_for_unwritten(). */
static inline uint64_t memory_for_command_lines(const struct memory_plan *plan)
{
	return memory_share(plan, 1);
}

/* The catalogs and events of all segments that the output has not taken yet. */
static inline uint64_t memory_for_unwritten(const struct memory_plan *plan)
{
	return memory_share(plan, plan->output_holds_segments ? 4 : 12);
}

/* For an output that holds segments: the flight recorder's window, or what `top` or --push queues and analyses. */
static inline uint64_t memory_for_output(const struct memory_plan *plan)
{
	return memory_share(plan, plan->output_holds_segments ? 8 : 0);
}

/* The symbols and debug information of files. The file with the largest symbols does not count. */
static inline uint64_t memory_for_symbols(const struct memory_plan *plan)
{
	return memory_share(plan, 6);
}

/* What names the frames of interpreters and JIT compilers: the perf maps of all processes, or the next three. */
static inline uint64_t memory_for_runtimes(const struct memory_plan *plan)
{
	return memory_share(plan, 5);
}

/* Copies of the stacks that wait for their language runtime. It is part of memory_for_runtimes(). */
static inline uint64_t memory_for_managed_stacks(const struct memory_plan *plan)
{
	return memory_share(plan, 2);
}

/* What runtimes remember of the memory of all processes. It is part of memory_for_runtimes(). */
static inline uint64_t memory_for_runtime_caches(const struct memory_plan *plan)
{
	return memory_share(plan, 2);
}

/* The names of one language's frames. It is part of memory_for_runtimes(). */
static inline uint64_t memory_for_frame_names(const struct memory_plan *plan)
{
	return memory_share(plan, 1);
}

/* Copies of the JIT code that is unwound by its instructions. */
static inline uint64_t memory_for_jit_code(const struct memory_plan *plan)
{
	return memory_share(plan, 1);
}

/* The symbols for the spans of -finstrument-functions. The file with the largest symbols does not count. */
static inline uint64_t memory_for_function_names(const struct memory_plan *plan)
{
	return memory_share(plan, 1);
}

/* The address spaces of all processes. */
static inline uint64_t memory_for_mappings(const struct memory_plan *plan)
{
	return memory_share(plan, 2);
}

/* The mapped files that are open. The files that wait to be opened may take as much again. */
static inline uint64_t memory_for_files(const struct memory_plan *plan)
{
	return memory_share(plan, 1);
}

/* Copies of the stacks that wait for a file to be read. */
static inline uint64_t memory_for_deferred_stacks(const struct memory_plan *plan)
{
	return memory_share(plan, 2);
}
