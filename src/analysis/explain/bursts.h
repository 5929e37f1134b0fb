/*
 * Matches what threads did outside the slow instances with the slow periods (see slow_periods.h).
 *
 * A burst is a stretch of time for which one thread stays in one function, with its callees. The samples of a burst are
 * not independent of each other, so the burst is the unit of evidence. A burst that begins and ends with a slow period
 * is unlikely to do so by chance. One that is much longer or much shorter than the period shows little.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/explain/slow_periods.h"
#include "base/map.h"

/* A burst of time matches a slow period only if it has a weight of at least this share of the period in it. */
#define MATCHED_PERIOD_SHARE 0.1

/* The weights of a node of the call tree, with its callees. */
struct node_weights {
	/*
	 * The active weight in slow periods, by activity. Time is active unless the thread was waiting for a CPU, or
	 * for another recorded thread. Bytes and events are always active.
	 */
	double slow[ACTIVITY_END];
	/* The active weight in all of the selected time. */
	double total;
	/* The weight outside slow periods, and the part of that in typical instances. Both include all blocked time. */
	double elsewhere;
	double typical;
	/* How many bursts were heavy enough to match a slow period, wherever they fell but in nearly slow instances. */
	uint64_t heavy_bursts;
	/* The number and the weight of the bursts that touched no slow period. */
	uint64_t usual_bursts;
	double usual_weight;
};

struct match_key {
	uint32_t node;
	uint32_t period;
};

/* The bursts of one function that fell in one slow period. */
struct burst_match {
	struct match_key key;
	/* Their weight inside the period, their whole weight, and the time from the first to the last. */
	double weight;
	double whole_weight;
	struct window time;
	/* The other members describe the burst with the most weight in the period. */
	double heaviest_weight;
	/* The probability that it would fit a slow period as well at a random time. */
	double chance;
	thread_id thread;
	/* The span that it mostly ran in, or 0, and an allocated copy of that span's tag, or NULL. */
	string_id span;
	char *tag;
	/* That span began during the period. */
	bool is_span_new;
};

struct bursts {
	const struct slow_periods *periods;
	const struct query *query;
	enum measure measure;
	struct call_tree *tree;
	/* Indexed by node. The root has the weights of all threads. */
	ARRAY(struct node_weights) nodes;
	MAP(struct burst_match) matches;
	/* Matches were dropped, because they would have taken too much memory. */
	bool is_truncated;
	/* Indexed by thread id: the bursts that are going on, outermost first. */
	ARRAY(ARRAY(struct burst)) open;
	/* Working space for the call path of a slice. */
	ARRAY(uint32_t) path;
};

/* `query` is the one whose slices will be added. It and `periods`, which must not be empty, must outlive the result. */
struct bursts *bursts_create(const struct query *query, const struct slow_periods *periods, enum measure measure);
void bursts_free(struct bursts *bursts);
DEFINE_CLEANUP(struct bursts *, bursts_free)

void bursts_add(struct bursts *bursts, const struct profile_slice *slice);

/* Call it after the last slice. */
void bursts_finish(struct bursts *bursts);
