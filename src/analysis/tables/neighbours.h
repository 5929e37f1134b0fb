/* Extracts the callers or the callees of one function from a call tree. */
#pragma once

#include "analysis/call_tree.h"

/*
 * Finds the function in the tree that a user means by `name`. The user may leave out outer scopes, template arguments,
 * and a suffix such as a parameter list or `_[k]`, if only one function then matches. An exact match always wins. If
 * the matches are functions whose names were lengthened because they collide, such as `f(int)` and `f(char)`, the
 * result is their shared short name, which stands for all of them.
 */
struct error *neighbours_find_function(const struct call_tree *tree, const struct catalog *catalog, const char *name,
                                       string_id *out);

/* Whether a result of neighbours_find_function() stands for several functions. */
bool neighbours_are_of_several(const struct call_tree *tree, string_id function);

/*
 * Each returns a new, finished tree whose root has `function` as its only child. `tree` must be finished too.
 *
 * In the tree of callers, the children of a node are its callers, and each stack counts once, at its outermost call of
 * `function`. In the tree of callees, recursive calls of `function` are merged into its one node.
 */
struct call_tree *neighbours_callers(const struct call_tree *tree, const struct catalog *catalog, string_id function);
struct call_tree *neighbours_callees(const struct call_tree *tree, const struct catalog *catalog, string_id function);
