/* Prints the call trees of `spperf report`. The JSON functions add keys to an object that the caller has begun. */
#pragma once

#include "analysis/call_tree.h"
#include "base/json.h"
#include "report/printer.h"

struct tree_report {
	const struct call_tree *tree;
	/* The weight that is shown as 100%. */
	double whole;
	/* Nodes with a smaller total weight are left out. */
	double least;
	/* The children of each node are its callers, so self weights are not shown. */
	bool is_inverted;
};

void tree_print_text(const struct printer *printer, const struct query *query, const struct tree_report *report);
void tree_write_json(struct json *json, const struct query *query, const struct tree_report *report);

/* For a tree from analysis/tables/neighbours.h: writes only the function's direct callers or callees. */
void neighbours_write_json(struct json *json, const char *key, const struct query *query,
                           const struct tree_report *report);
