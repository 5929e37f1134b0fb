/* Call trees in `spperf report`. JSON goes into an object that the caller has begun. */
#pragma once

#include "analysis/call_tree.h"
#include "base/json.h"
#include "report/page.h"

struct tree_report {
	const struct call_tree *tree;
	/* What percentages are of, and the least that is shown. */
	double whole;
	double least;
	/* Its children are callers, so it has no self weights. */
	bool is_inverted;
};

void tree_print_text(const struct page *printer, const struct query *query, const struct tree_report *report);
void tree_write_json(struct json *json, const struct query *query, const struct tree_report *report);

/* The direct neighbours in a tree of callers or callees. */
void neighbours_write_json(struct json *json, const char *key, const struct query *query,
                           const struct tree_report *report);
