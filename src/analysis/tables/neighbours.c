#include "analysis/tables/neighbours.h"

#include <string.h>

#include "base/array.h"
#include "base/suggest.h"
#include "base/templates.h"

static bool is_name_with_suffix(const char *full, const char *name)
{
	size_t length = strlen(name);
	return !strncmp(full, name, length) && (strchr("(.@", full[length]) || !strcmp(full + length, "_[k]"));
}

static bool is_short_for(const char *full, const char *name)
{
	AUTO_FREE char *plain = replace_templates(full, "");
	for (const char *scope = plain; (scope = strpbrk(scope, ":(")) && *scope == ':';) {
		if (is_name_with_suffix(++scope, name))
			return true;
	}
	return is_name_with_suffix(plain, name) || is_name_with_suffix(full, name);
}

struct error *neighbours_find_function(const struct call_tree *tree, const struct catalog *catalog, const char *name,
                                       string_id *out)
{
	AUTO_FREE bool *seen = NEW_ARRAY(bool, catalog_count(catalog, TABLE_STRINGS));
	struct suggestions suggestions = { .typed = name };
	size_t partial_matches = 0;
	for (uint32_t node = 1; node < call_tree_count(tree); node++) {
		string_id id = call_tree_node(tree, node)->name;
		if (seen[id])
			continue;
		seen[id] = true;
		const char *candidate = catalog_string(catalog, id);
		if (is_short_for(candidate, name)) {
			*out = id;
			partial_matches++;
		}
		if (!strcmp(candidate, name))
			return NULL;
		suggestions_offer(&suggestions, candidate);
	}
	if (partial_matches == 1)
		return NULL;
	return error_suggest(error_new("%s '%s' in the selected stacks",
	                               partial_matches ? "several functions are named" : "no function is named", name),
	                     &suggestions, "spperf report lists the functions");
}

struct call_tree *neighbours_callers(const struct call_tree *tree, const struct catalog *catalog, string_id function)
{
	struct call_tree *callers = call_tree_create(catalog);
	bool descend = true;
	for (uint32_t node = CALL_TREE_ROOT; (node = call_tree_next(tree, node, descend));) {
		descend = call_tree_node(tree, node)->name != function;
		if (descend)
			continue;
		uint32_t copy = CALL_TREE_ROOT;
		for (uint32_t caller = node; caller; caller = call_tree_node(tree, caller)->parent)
			copy = call_tree_child(callers, copy, call_tree_node(tree, caller)->name);
		call_tree_add(callers, copy, call_tree_node(tree, node)->total);
	}
	call_tree_finish(callers);
	return callers;
}

struct call_tree *neighbours_callees(const struct call_tree *tree, const struct catalog *catalog, string_id function)
{
	struct call_tree *callees = call_tree_create(catalog);
	/* Indexed by node of `tree`: the matching node of `callees`, or 0 if the node is outside the function. */
	AUTO_FREE uint32_t *copies = NEW_ARRAY(uint32_t, call_tree_count(tree));
	for (uint32_t node = 1; node < call_tree_count(tree); node++) {
		const struct call_node *call = call_tree_node(tree, node);
		if (call->name != function && !copies[call->parent])
			continue;
		copies[node] = call_tree_child(callees, call->name == function ? CALL_TREE_ROOT : copies[call->parent],
		                               call->name);
		call_tree_add(callees, copies[node], call->self);
	}
	call_tree_finish(callees);
	return callees;
}
