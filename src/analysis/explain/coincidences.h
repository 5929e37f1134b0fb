/*
 * What else went on during the slow instances of a span and not during the typical ones: the work of other threads, the
 * values of counters, and marks. These are coincidences in time, which are unlikely to be chance but prove no cause.
 * They are the only lead where no wake-up connects an instance with the thread that held it up, as when it spins.
 *
 * Names are borrowed from the recording's catalog.
 */
#pragma once

#include "analysis/call_path.h"
#include "base/array.h"

/* One function in which threads were busy, or were blocked without waiting for another thread. */
struct other_thread {
	/* The thread with the most weight in the function, and how many others had some. */
	thread_id thread;
	size_t more_threads;
	enum activity kind;
	struct call_path path;
	/* The span that it mostly ran in, or NULL, and an allocated copy of the tag of its heaviest run, or NULL. */
	const char *span;
	char *tag;
	/* How many slow instances it coincided with. */
	uint64_t hits;
	/*
	 * Its mean weight during one of those, or during several that overlap, and the weight that it usually has in as
	 * much time. Both are in the explanation's measure.
	 */
	uint64_t amount;
	uint64_t usual_amount;
	/* Its weight during all of them together, beyond the usual. */
	uint64_t total_excess;
	/* An upper bound on the probability of such a coincidence, if the function is unrelated to the instances. */
	double chance;
	/* There are too few slow instances to rule out chance. */
	bool is_tentative;
};

/* A counter that had an unusually high value, or an unusually low one, at the end of some slow instances. */
struct counter_difference {
	const char *name;
	uint32_t pid;
	uint64_t hits;
	/* The medians of those instances, and of the typical ones. */
	double slow_value;
	double typical_value;
};

/* A mark that some slow instances had more often than their length explains. */
struct mark_difference {
	const char *name;
	/* The thread that last made the mark during a slow period. */
	thread_id thread;
	uint64_t hits;
	/* How often it fell in one of those instances, and in a typical one, on average. */
	double slow_count;
	double typical_count;
};

/* Starts as all zeros. In each array, the strongest comes first. */
struct coincidences {
	ARRAY(struct other_thread) other_threads;
	ARRAY(struct counter_difference) counters;
	ARRAY(struct mark_difference) marks;
};

void other_thread_deinit(struct other_thread *other);
void coincidences_deinit(struct coincidences *coincidences);
