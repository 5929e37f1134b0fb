/* Builds the critical path of a wait, by walking the wake-ups in the history backwards from the end of the wait. */
#pragma once

#include "query/critical_path/handoff.h"

struct path_walker {
	const struct history *history;
	const struct catalog *catalog;
	enum path_extent extent;
	/* The CPU time between two samples, or 0 if CPU time was not sampled. */
	uint64_t sampling_interval_ns;
	/* The result of the last walk. It borrows from the history. */
	struct critical_path path;
	/* Over all walks: the time that could not be followed because the history or a limit ended. */
	uint64_t unfollowed_ns;
	size_t steps_left;
	/* Over all walks: the pieces that were made from samples. */
	uint64_t sample_piece_count;
};

void path_walker_deinit(struct path_walker *walk);

/*
 * Follows the part `time` of a wait, which lies in either its blocked or its runnable part. `weight` is the time that
 * the part stands for, which is more than its length if the wait is a sample of the short waits.
 */
void walk_wait(struct path_walker *walk, const struct thread_interval *interval, struct window time, uint64_t weight);

/* Follows a suspension of an async span. `queue` is the first hop. */
void walk_queue(struct path_walker *walk, struct path_hop queue, const struct suspension *suspension);
