#include "analysis/tables/neighbours.h"

#include <string.h>

#include "base/array.h"
#include "base/suggest.h"
#include "base/templates.h"
#include "model/name_match.h"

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

static string_id short_name_of(const struct catalog *catalog, const struct call_node *call)
{
	return catalog_function(catalog, call->function)->details.short_name;
}

struct error *neighbours_find_function(const struct call_tree *tree, const struct catalog *catalog, const char *name,
                                       string_id *out)
{
	AUTO_FREE bool *seen = NEW_ARRAY(bool, catalog_count(catalog, TABLE_STRINGS));
	struct suggestions suggestions = { .typed = name };
	size_t match_count = 0;
	/* The short name that all the matches have, or 0 if they differ in it or if `name` says more than it does. */
	string_id shared = 0;
	for (uint32_t node = 1; node < call_tree_count(tree); node++) {
		const struct call_node *call = call_tree_node(tree, node);
		if (seen[call->name])
			continue;
		seen[call->name] = true;
		const char *candidate = catalog_string(catalog, call->name);
		if (is_short_for(candidate, name) || function_matches(catalog, call->function, name)) {
			string_id short_name = short_name_of(catalog, call);
			bool is_meant = name_abbreviates(name, catalog_string(catalog, short_name));
			shared = is_meant && (!match_count || shared == short_name) ? short_name : 0;
			match_count++;
			*out = call->name;
		}
		if (!strcmp(candidate, name))
			return NULL;
		suggestions_offer(&suggestions, candidate);
	}
	if (match_count > 1 && shared)
		*out = shared;
	if (match_count == 1 || shared)
		return NULL;
	return error_suggest(error_new("%s '%s' in the selected stacks",
	                               match_count ? "several functions are named" : "no function is named", name),
	                     &suggestions, "spperf report lists the functions");
}

bool neighbours_are_of_several(const struct call_tree *tree, string_id function)
{
	for (uint32_t node = 1; node < call_tree_count(tree); node++)
		if (call_tree_node(tree, node)->name == function)
			return false;
	return true;
}

static bool is_call_of(const struct catalog *catalog, const struct call_node *call, string_id function, bool is_shared)
{
	return (is_shared ? short_name_of(catalog, call) : call->name) == function;
}

struct call_tree *neighbours_callers(const struct call_tree *tree, const struct catalog *catalog, string_id function)
{
	struct call_tree *callers = call_tree_create(catalog);
	bool is_shared = neighbours_are_of_several(tree, function), descend = true;
	for (uint32_t node = CALL_TREE_ROOT; (node = call_tree_next(tree, node, descend));) {
		descend = !is_call_of(catalog, call_tree_node(tree, node), function, is_shared);
		if (descend)
			continue;
		uint32_t copy = call_tree_child(callers, CALL_TREE_ROOT, function);
		for (uint32_t caller = call_tree_node(tree, node)->parent; caller;
		     caller = call_tree_node(tree, caller)->parent)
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
	bool is_shared = neighbours_are_of_several(tree, function);
	for (uint32_t node = 1; node < call_tree_count(tree); node++) {
		const struct call_node *call = call_tree_node(tree, node);
		if (is_call_of(catalog, call, function, is_shared))
			copies[node] = call_tree_child(callees, CALL_TREE_ROOT, function);
		else if (copies[call->parent])
			copies[node] = call_tree_child(callees, copies[call->parent], call->name);
		else
			continue;
		call_tree_add(callees, copies[node], call->self);
	}
	call_tree_finish(callees);
	return callees;
}
