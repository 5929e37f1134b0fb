/* The callers and the callees of one function. */
#pragma once

#include "analysis/call_tree.h"

/*
 * Finds a function that has weight in the tree, by its name. Outer scopes, template arguments and what follows the
 * name proper, such as a parameter list or `_[k]`, may be left out if that leaves one function.
 */
struct error *neighbours_find_function(const struct call_tree *tree, const struct catalog *catalog, const char *name,
                                       string_id *out);

/*
 * Each gives a finished tree whose root has one child, the function. Below it are its callers and then theirs, from
 * its outermost call in each stack; or its callees, with its calls of itself folded into it.
 */
struct call_tree *neighbours_callers(const struct call_tree *tree, const struct catalog *catalog, string_id function);
struct call_tree *neighbours_callees(const struct call_tree *tree, const struct catalog *catalog, string_id function);
