/*
 * The result of `spperf explain`: why the slow instances of a span took longer than the typical ones.
 *
 * An instance is one run of a span, from its begin to its end. An excess is how much more of something a slow instance
 * has than a typical one, on average over all slow instances. Names are borrowed from the recording's catalog.
 */
#pragma once

#include "analysis/explain/coincidences.h"
#include "analysis/span_instance.h"
#include "analysis/stack_set.h"
#include "base/array.h"
#include "base/notices.h"
#include "query/critical_path/path.h"

/* An excess that is estimated from fewer samples than this is marked as rough. */
#define FEW_SAMPLES 10

/* One thread on the way from a wait to its root. */
struct cause_hop {
	/* From the longest such wait in a slow instance. It owns its texts. */
	struct path_hop hop;
	/* Where the thread was. For a root, it is where the slow instances' paths differ from those of typical ones. */
	struct call_path path;
	/* As in struct cause. */
	bool is_remainder;
	/* The hop's request or call is only the commonest of several, whose tags differ in more than ids. */
	bool has_other_tags;
	/* The root has too few samples to stand out, and is only the likeliest. */
	bool is_rough;
	/*
	 * For a root on the CPU: the part of the cause's excess in which it had lost the CPU during that work.
	 * `hop.cpu_holder` or `hop.throttled_cgroup` may say why.
	 */
	uint64_t cpu_wait_ns;
	/* The call paths of `hop.last_stack` and `hop.cpu_holder_stack`. */
	struct call_path last_path;
	struct call_path cpu_holder_path;
};

/* The state of a language's runtime in which the hop's thread waited, or collected garbage, or NULL. */
const struct runtime_state *cause_hop_runtime_state(const struct catalog *catalog, const struct cause_hop *hop);

/* One activity in one call path, with one root, of which slow instances have more than typical ones. */
struct cause {
	/* What the instance's own thread was doing, and where. */
	enum activity kind;
	struct call_path path;
	/* The main other call paths that led to the same wait and the same root (see related_causes.h). */
	ARRAY(struct call_path) other_paths;
	/* The contrast's item at and below which the cause lies (see contrast.h). */
	uint32_t item;
	/* From the instance's own thread to the root, which may be that thread itself. */
	ARRAY(struct cause_hop) hops;
	/*
	 * If a process outside the targets ended the root's wait or served its call: the command that records it too.
	 * Otherwise NULL.
	 */
	char *record_command;
	/* The wait had many different roots, of which none stands out. */
	bool has_scattered_roots;
	/* In the explanation's measure. */
	uint64_t excess;
	/* In how many of the slow instances this cause is a notable part of the slowdown (see hits.h). */
	uint64_t hits;
	/* How many samples the excess is estimated from, or 0 if most of it was measured exactly. */
	uint64_t samples;
	/* The cause hit an instance whose length is a lower bound, so the real excess may be larger. */
	bool is_lower_bound;
	/* The excess is the part in this function that none of the causes among its callees accounts for. */
	bool is_remainder;
	/*
	 * If the cause is time in which no thread worked for an async span: the name of the innermost async span that
	 * was open then. Otherwise NULL.
	 */
	const char *idle_span;
	/* For a lock wait: what the lock's holders were doing meanwhile, with the most blame first. */
	ARRAY(struct stack_group) holders;
};

void cause_deinit(struct cause *cause);

/* The excess in the spans of one name that ran inside the instances. */
struct span_excess {
	const char *name;
	string_id name_id;
	/* The excess of their self time. */
	uint64_t excess_ns;
	/* As in struct cause. */
	uint64_t hits;
	bool is_lower_bound;
	/* How often the span ran in a typical instance and in a slow one, on average. */
	double typical_calls;
	double slow_calls;
};

enum explain_verdict {
	/* At least one cause was found, or the excess in bytes or events was found on other threads. */
	VERDICT_EXPLAINED,
	VERDICT_TOO_FEW_INSTANCES,
	/* No instance is much slower than the others. */
	VERDICT_NOTHING_STANDS_OUT,
	/* Some instances are slow, but the recording does not show why. */
	VERDICT_UNEXPLAINED,
	EXPLAIN_VERDICT_END
};

struct explanation {
	const char *span;
	enum explain_verdict verdict;
	/* The unit of each cause's excess: nanoseconds, unless the selection names a profile of bytes or events. */
	enum measure measure;
	/* How many instances have a length (see span_has_length()), and how many of them are slow. */
	uint64_t count;
	uint64_t slow_count;
	/* --tag chose the slow instances, so they need not be the slowest. */
	bool is_chosen_by_tag;
	/* How many of the slow instances have only a lower bound for a length. If any has, so does `slow_ns`. */
	uint64_t slow_lower_bound_count;
	/* Whether any instance both began and ended in the selection, and the median length of those that did. */
	bool has_typical;
	uint64_t typical_ns;
	/* The mean length of the slow instances, and the length of the shortest. Both are 0 if none is slow. */
	uint64_t slow_ns;
	uint64_t threshold_ns;
	/* The length of the longest instance. */
	uint64_t max_ns;
	bool is_max_lower_bound;
	/* The part of the slow instances' excess time that no cause accounts for. */
	uint64_t unexplained_ns;
	/*
	 * `causes` divides the excess by call path, and `children` divides the same time by the spans inside the
	 * instances. In both, the largest excess comes first.
	 */
	ARRAY(struct cause) causes;
	ARRAY(struct span_excess) children;
	struct coincidences coincidences;
	/* The few longest instances, longest first. If --pick chose one instance, only that one. */
	ARRAY(struct span_instance) slowest;
	/* Sentences that tell the user what is missing or uncertain. */
	struct notices notices;
	/*
	 * If none of the slow instances is complete, they may be idle or have skipped their ends, and not hang. This is
	 * then the explanation of the complete instances alone, which may be of another span. NULL if that finds no
	 * cause.
	 */
	struct explanation *complete;
};

void explanation_free(struct explanation *explanation);
DEFINE_CLEANUP(struct explanation *, explanation_free)
