#include "analysis/explain/cause_path.h"

#include "query/function_language.h"
#include "query/language_origin.h"

/* The outermost function on the path to `node` that typical instances hardly enter, or 0 if they enter all. */
static uint32_t distinctive_node(const struct call_tree *tree, const struct subtree_weights *weights, uint32_t node)
{
	uint32_t distinctive = 0;
	for (; node && !subtree_is_common(weights, node); node = call_tree_node(tree, node)->parent)
		distinctive = node;
	return distinctive;
}

/*
 * Whether a function of Python, Java or JavaScript uses the library on the way to `node` for work of its own. It does
 * not if it only starts the program, or hands control to a framework that calls the application back.
 */
static bool uses_library(const struct contrast *contrast, uint32_t application, uint32_t node)
{
	const struct call_tree *tree = contrast->tree;
	function_id function = call_tree_node(tree, application)->function;
	if (node == application || !function_language(contrast->catalog, function) ||
	    language_origin_of(contrast->catalog, function) == LANGUAGE_CODE_LAUNCHER)
		return false;
	while (call_tree_node(tree, node)->parent != application)
		node = call_tree_node(tree, node)->parent;
	uint32_t end = call_tree_next(tree, node, false);
	for (; node != end; node = call_tree_next(tree, node, true)) {
		if (function_language(contrast->catalog, call_tree_node(tree, node)->function) &&
		    call_tree_origin(tree, node) == ORIGIN_APPLICATION)
			return false;
	}
	return true;
}

/*
 * The last function of the call path to `node`. A third-party library is left off like a system function, if the
 * application's call of it already tells this cause from typical work and from other causes. Otherwise the cause lies
 * inside the library, as it does when a program is only a launcher for one.
 */
static uint32_t last_node_to_show(const struct contrast *contrast, uint32_t top, uint32_t distinctive, uint32_t node)
{
	const struct call_tree *tree = contrast->tree;
	uint32_t application = node;
	while (application && call_tree_origin(tree, application) != ORIGIN_APPLICATION)
		application = call_tree_node(tree, application)->parent;
	uint32_t call_depth = call_tree_node(tree, application)->depth + 1;
	bool is_call_distinctive = distinctive && call_tree_node(tree, distinctive)->depth <= call_depth;
	if (application && call_tree_node(tree, top)->depth <= call_depth &&
	    (is_call_distinctive || uses_library(contrast, application, node)))
		return application;
	return call_path_last_node(tree, contrast->catalog, node);
}

struct call_path cause_path_of(const struct contrast *contrast, const struct subtree_weights *weights, uint32_t top,
                               uint32_t node)
{
	const struct call_tree *tree = contrast->tree;
	uint32_t distinctive = distinctive_node(tree, weights, node);
	struct call_path path =
		call_path_ending_at(tree, contrast->catalog, node, last_node_to_show(contrast, top, distinctive, node));
	if (!path.names || weights->typical[CALL_TREE_ROOT] <= 0)
		return path;
	if (distinctive) {
		path.distinctive = MIN(call_tree_node(tree, distinctive)->depth, arrlenu(path.names)) - 1;
		node = call_tree_node(tree, distinctive)->parent;
	}

	/*
	 * The functions that all instances share only say where the span is. They are left off up to the innermost one
	 * that is not a system function. If the path has a function of the user's in a language, that stays instead.
	 */
	while (node && !subtree_encloses_span(weights, node))
		node = call_tree_node(tree, node)->parent;
	while (path.own.file && node && call_tree_origin(tree, node) == ORIGIN_SYSTEM &&
	       !function_language(contrast->catalog, call_tree_node(tree, node)->function))
		node = call_tree_node(tree, node)->parent;
	size_t shared = MIN(call_tree_node(tree, node)->depth, arrlenu(path.names) - 1);
	if (path.own.file)
		shared = MIN(shared, path.own.index + 1);
	while (!path.own.file && shared > 1 && path.is_system[shared - 1])
		shared--;
	if (shared)
		path.first_shown = MAX(path.first_shown, shared - 1);
	return path;
}
