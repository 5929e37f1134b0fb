#include "analysis/call_path.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "query/function_language.h"
#include "query/runtime_code.h"

static enum module_kind module_kind_of(const struct catalog *catalog, function_id function)
{
	return catalog_module(catalog, catalog_function(catalog, function)->module)->kind;
}

static bool is_kernel(const struct catalog *catalog, function_id function)
{
	return module_kind_of(catalog, function) == MODULE_KERNEL;
}

static bool is_other_jit_code(const struct catalog *catalog, function_id function)
{
	return module_kind_of(catalog, function) == MODULE_JIT && !function_language(catalog, function);
}

/*
 * Where a stack has the JIT code of an unknown runtime, that is the application, and the native code around it is its
 * virtual machine.
 */
static ARRAY(bool) find_library_functions(const struct call_tree *tree, const struct catalog *catalog, uint32_t last)
{
	bool has_jit_code = false;
	for (uint32_t node = last; node; node = call_tree_node(tree, node)->parent)
		has_jit_code |= is_other_jit_code(catalog, call_tree_node(tree, node)->function);

	ARRAY(bool) is_library = NULL;
	arrsetlen(is_library, call_tree_node(tree, last)->depth);
	for (uint32_t node = last; node && is_library; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		is_library[call->depth - 1] = call_tree_origin(tree, node) != ORIGIN_APPLICATION ||
		                              (has_jit_code && module_kind_of(catalog, call->function) != MODULE_JIT);
	}
	return is_library;
}

/* The innermost function of a language at or above `node`, or else the innermost in a runtime's file, or else 0. */
static uint32_t last_node_of_runtime(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	uint32_t in_runtime = 0;
	for (; node; node = call_tree_node(tree, node)->parent) {
		const struct function *function = catalog_function(catalog, call_tree_node(tree, node)->function);
		const struct module *module = catalog_module(catalog, function->module);
		if (module_frame_language(module) &&
		    (function->file || *catalog_string(catalog, function->name) != '['))
			return node;
		if (!in_runtime && module->kind == MODULE_FILE && module->language)
			in_runtime = node;
	}
	return in_runtime;
}

uint32_t call_path_last_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	uint32_t last = node;
	while (last && call_tree_origin(tree, last) == ORIGIN_SYSTEM)
		last = call_tree_node(tree, last)->parent;
	last = last ?: last_node_of_runtime(tree, catalog, node);
	if (last)
		return last;
	for (last = node; last && is_kernel(catalog, call_tree_node(tree, last)->function);)
		last = call_tree_node(tree, last)->parent;
	return last ? last : node;
}

/* The names of the kernel's entry points mean little to most users, so only page faults are named. */
static const char *name_of_call(const struct catalog *catalog, const struct call_node *call)
{
	const char *name = catalog_string(catalog, call->name);
	if (!is_kernel(catalog, call->function))
		return name;
	return strstr(name, "page_fault") ? "page fault" : NULL;
}

/* A language reaches a library through its interpreter, stubs and unnamed code, none of which says what was called. */
static bool is_glue(const struct catalog *catalog, const struct call_node *call)
{
	const char *name = catalog_string(catalog, call->name);
	return *name == '[' || strstr(name, "+0x") || strstr(name, "@plt") || strstr(name, "$$Lambda") ||
	       runtime_code_of(catalog, catalog_function(catalog, call->function)).role == RUNTIME_INTERPRETER;
}

/* Sets the members that describe the functions below `last`, down to `node`. */
static void describe_call(struct call_path *path, const struct call_tree *tree, const struct catalog *catalog,
                          uint32_t node, uint32_t last)
{
	bool is_from_language = function_language(catalog, call_tree_node(tree, last)->function) != LANGUAGE_NONE;
	for (; node != last; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		const struct runtime_state *state = runtime_state_of_function(catalog, call->function);
		path->state = path->state ?: state;
		if (state) {
			path->call = path->python_call_file = NULL;
		} else if (!is_from_language || !is_glue(catalog, call) || !path->call) {
			bool is_python = function_language(catalog, call->function) == LANGUAGE_PYTHON;
			path->call = name_of_call(catalog, call);
			path->python_call_file =
				is_python ? catalog_string(catalog, catalog_function(catalog, call->function)->file)
					  : NULL;
		}
	}
}

static struct own_function find_own_function(const struct call_tree *tree, const struct catalog *catalog, uint32_t last)
{
	for (uint32_t node = last; node; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		const struct function *function = catalog_function(catalog, call->function);
		if (function->file && function_language(catalog, call->function) &&
		    call_tree_origin(tree, node) == ORIGIN_APPLICATION)
			return (struct own_function){ .file = catalog_string(catalog, function->file),
				                      .short_name =
				                              catalog_string(catalog, function->details.short_name),
				                      .index = call->depth - 1 };
	}
	return (struct own_function){ 0 };
}

struct call_path call_path_of_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	return call_path_ending_at(tree, catalog, node, call_path_last_node(tree, catalog, node));
}

struct call_path call_path_ending_at(const struct call_tree *tree, const struct catalog *catalog, uint32_t node,
                                     uint32_t last)
{
	struct call_path path = { .own = find_own_function(tree, catalog, last) };
	describe_call(&path, tree, catalog, node, last);
	node = last;
	/* A path that has only system functions can end in a state. */
	path.state = path.state ?: runtime_state_of_function(catalog, call_tree_node(tree, last)->function);

	size_t depth = call_tree_node(tree, node)->depth;
	if (depth) {
		arrsetlen(path.names, depth);
		arrsetlen(path.is_system, depth);
		path.is_library = find_library_functions(tree, catalog, node);
		path.first_shown = depth - 1;
	}
	for (; node; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		path.names[call->depth - 1] = catalog_string(catalog, call->name);
		enum code_origin origin = call_tree_origin(tree, node);
		path.is_system[call->depth - 1] =
			origin == ORIGIN_SYSTEM || (origin == ORIGIN_DEPENDENCY && call->depth <= path.own.index);
		if (!path.is_system[call->depth - 1])
			path.first_shown = call->depth - 1;
	}
	/* A path that has only system functions, such as that of Go's garbage collector, is told by all of them. */
	if (depth && path.is_system[depth - 1]) {
		memset(path.is_system, 0, depth * sizeof(*path.is_system));
		path.first_shown = 0;
	}
	return path;
}

uint32_t call_path_own_line(const struct call_path *path, const struct catalog *catalog, stack_id stack)
{
	if (!path->own.file)
		return 0;
	/* The tree may have merged unnamed frames, so a recursive function's frame is found by counting its calls. */
	const char *name = path->names[path->own.index];
	size_t outer_calls = 0;
	for (size_t i = 0; i < path->own.index; i++)
		outer_calls += path->names[i] == name;
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(catalog, stack, &frames);
	FOR_EACH(id, frames) {
		const struct frame *frame = catalog_frame(catalog, *id);
		if (catalog_frame_name(catalog, *id) == name && !outer_calls--)
			return catalog_string(catalog, frame->file) == path->own.file ? frame->line : 0;
	}
	return 0;
}

char *own_function_source(const struct own_function *own)
{
	if (!own->file)
		return NULL;
	const char *file = path_basename(own->file);
	return own->line ? format_string("%s:%" PRIu32, file, own->line) : copy_string(file);
}

struct call_path call_path_copy(const struct call_path *path)
{
	struct call_path copy = *path;
	copy.names = NULL;
	copy.is_system = copy.is_library = NULL;
	FOR_EACH(name, path->names)
		arrput(copy.names, *name);
	FOR_EACH(is_system, path->is_system)
		arrput(copy.is_system, *is_system);
	FOR_EACH(is_library, path->is_library)
		arrput(copy.is_library, *is_library);
	return copy;
}

void call_path_deinit(struct call_path *path)
{
	arrfree(path->names);
	arrfree(path->is_system);
	arrfree(path->is_library);
}
