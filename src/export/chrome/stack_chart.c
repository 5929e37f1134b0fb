#include "export/chrome/stack_chart.h"

#include "export/stacks.h"

static const char *const CATEGORIES[LANGUAGE_END] = {
	[LANGUAGE_NONE] = "stack",
	[LANGUAGE_PYTHON] = "stack,python",
	[LANGUAGE_JAVA] = "stack,java",
	[LANGUAGE_JAVASCRIPT] = "stack,javascript",
};

/* Writes an event for each open frame below `ancestor`, outermost first. */
static void close_frames(struct chrome_trace *trace, struct track_progress *progress, uint32_t ancestor)
{
	if (progress->node == ancestor)
		return;
	AUTO_ARRAY(uint32_t) path = NULL;
	path_below(trace->tree, ancestor, progress->node, &path);
	FOR_EACH(id, path) {
		const struct call_node *node = call_tree_node(trace->tree, *id);
		uint64_t start_ns = progress->starts_ns[node->depth - 1];
		chrome_begin_event(trace, "X", catalog_string(trace->catalog, node->name), progress->thread,
		                   STACK_TRACK_OFFSET);
		chrome_write_time(trace, CATEGORIES[node_language(trace->tree, trace->catalog, *id)], start_ns);
		json_thousandths(trace->json, "dur", progress->end_ns - start_ns);
		json_end_object(trace->json);
	}
	size_t depth = call_tree_node(trace->tree, ancestor)->depth;
	arrsetlen(progress->starts_ns, depth);
	progress->node = ancestor;
}

/* Shortens a stack that is too deep. It keeps its outermost frames, and its leaf, which says what the thread did. */
static uint32_t limit_depth(struct chrome_trace *trace, uint32_t node)
{
	if (call_tree_node(trace->tree, node)->depth <= trace->depth_limit)
		return node;
	trace->truncated_stacks++;
	string_id leaf = call_tree_node(trace->tree, node)->name;
	while (call_tree_node(trace->tree, node)->depth > trace->depth_limit - 2)
		node = call_tree_node(trace->tree, node)->parent;
	node = call_tree_child(trace->tree, node, catalog_add_string(trace->catalog, NAME_DEEPER_CALLS));
	return call_tree_child(trace->tree, node, leaf);
}

void stack_chart_draw(void *context, const struct profile_slice *slice)
{
	struct chrome_trace *trace = context;
	struct track_progress *progress = chrome_progress(trace, slice->thread);
	/* The first sample after an exec reaches back into the time of the previous program, on the same track. */
	uint64_t start_ns = MAX(slice->start_ns, progress->end_ns);
	uint64_t end_ns = slice->start_ns + slice->duration_ns;
	if (start_ns >= end_ns)
		return;
	/* A gap of up to half a sample is timer jitter, so the previous stack is extended to fill it. */
	if (progress->node && slice->activity == ACTIVITY_CPU && start_ns <= progress->end_ns + slice->weight / 2)
		progress->end_ns = start_ns;

	uint32_t node = limit_depth(trace, slice_node(trace->tree, trace->catalog, CALL_TREE_ROOT, slice));
	bool continues = start_ns == progress->end_ns && slice->thread == progress->thread;
	close_frames(trace, progress, continues ? common_ancestor(trace->tree, progress->node, node) : CALL_TREE_ROOT);
	while (arrlenu(progress->starts_ns) < call_tree_node(trace->tree, node)->depth)
		arrput(progress->starts_ns, start_ns);
	progress->node = node;
	progress->thread = slice->thread;
	progress->end_ns = end_ns;
	progress->has_stacks = true;
}

void stack_chart_finish(struct chrome_trace *trace, struct track_progress *progress)
{
	close_frames(trace, progress, CALL_TREE_ROOT);
	arrfree(progress->starts_ns);
}
