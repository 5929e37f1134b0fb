/* Why the slow instances of a span took longer than the typical ones. */
#pragma once

#include "analysis/call_path.h"
#include "analysis/instance.h"
#include "base/array.h"

/* A cause with fewer samples than this is only roughly known. */
#define FEW_SAMPLES 10

/* An excess is what a slow instance has more than a typical one, on average, in the profile's measure. */
struct cause {
	enum activity kind;
	struct place place;
	uint64_t excess;
	/* The slow instances in which it is a notable part of what is too much. */
	uint64_t hits;
	/* How many samples its excess is estimated from, or 0 if it was measured. */
	uint64_t samples;
	/* It is what remains of its place beside the causes further in. */
	bool is_remainder;
	/* For time in which no thread worked for an async span: the innermost one. Otherwise NULL. */
	const char *idle_span;
	/* For a lock: an array of those who released it, the most to blame first. */
	ARRAY(struct party) holders;
};

/* The spans of one name inside the instances. */
struct child_excess {
	const char *name;
	/* In their self time. */
	uint64_t excess_ns;
	uint64_t hits;
	double typical_calls;
	double slow_calls;
};

enum verdict {
	VERDICT_EXPLAINED,
	VERDICT_TOO_FEW_INSTANCES,
	/* No instance is much slower than the others. */
	VERDICT_NOTHING_STANDS_OUT,
	/* Some are, but the recording does not show why. */
	VERDICT_UNEXPLAINED,
	VERDICT_END
};

struct explanation {
	const char *span;
	enum verdict verdict;
	/* Nanoseconds, unless a profile of bytes or events was asked for. */
	enum measure measure;
	/* The instances that began and ended in the selection. */
	uint64_t count;
	uint64_t slow_count;
	/* The median of all, the mean of the slow ones, and the least and greatest of those. */
	uint64_t typical_ns;
	uint64_t slow_ns;
	uint64_t threshold_ns;
	uint64_t max_ns;
	/* The part of the slow instances' excess time that no cause accounts for. */
	uint64_t unexplained_ns;
	/* Arrays, with the largest first. */
	ARRAY(struct cause) causes;
	ARRAY(struct child_excess) children;
	ARRAY(struct instance) slowest;
	/* An array of sentences on what is missing or uncertain. */
	ARRAY(char *) notes;
};

/*
 * `span` may be NULL: then it is the selection's, or else the one whose slow instances cost most. The selection's
 * pick, if it has one, says which instances are slow. Without a profile in the selection, all time is compared.
 * The result borrows from the query's recording.
 */
struct error *explain_query(struct query *query, const char *span, struct explanation **out);
void explanation_free(struct explanation *explanation);
DEFINE_CLEANUP(struct explanation *, explanation_free)
