/* Counts, times and percentiles of spans: for each name, or for each path of nested names. */
#pragma once

#include "analysis/span_instance.h"
#include "analysis/tables/tag_totals.h"
#include "base/array.h"
#include "query/distribution.h"
#include "query/query.h"

struct span_row {
	const char *name;
	/* In a tree: 0 for an outermost span. A row's children follow it. */
	uint32_t depth;
	/* Of its first instance. */
	site_id site;
	bool is_async;
	uint64_t count;
	/* Time inside a span of the same name is counted once. */
	uint64_t total_ns;
	uint64_t self_ns;
	/* Of the instances that began and ended in the selection. */
	struct distribution lengths;
	uint64_t p50_ns;
	uint64_t p95_ns;
	uint64_t p99_ns;
	uint64_t max_ns;
	/* Estimates from the samples inside it: CPU time, the kernel's part of that, the profile, and each source. */
	uint64_t cpu_ns;
	uint64_t kernel_ns;
	uint64_t weight;
	double events[SESSION_SOURCE_LIMIT];
	/* Arrays: the slowest first, and the tag with the largest total first. */
	ARRAY(struct span_instance) slowest;
	ARRAY(struct tag_total) tags;
};

struct span_table {
	/* An array, with the largest total first. */
	ARRAY(struct span_row) rows;
	bool is_tree;
	/* Of the selected time, which is what a share is of. */
	uint64_t duration_ns;
	bool percentiles_are_exact;
	bool tags_are_exact;
};

struct span_table_options {
	bool as_tree;
	/* How many of each row's slowest instances to keep. */
	size_t slowest;
	bool with_tags;
};

struct error *span_table_of_query(struct query *query, struct span_table_options options, struct span_table **out);
void span_table_free(struct span_table *table);
DEFINE_CLEANUP(struct span_table *, span_table_free)
