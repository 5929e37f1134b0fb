/*
 * Profiles of the type "evented": frames that open and close. Spans are drawn exactly. Each stack is drawn in the
 * stretch between two edges of spans in which it was seen, and never reaches out of it.
 */
#include "base/array.h"
#include "export/speedscope/writer.h"
#include "export/stacks.h"

struct pen {
	struct sheet *sheet;
	/* The time of the last event, which the next may not precede. */
	uint64_t time_ns;
	/* The stack that is open on top of the spans, and until when it is known to last. */
	uint32_t node;
	uint64_t node_end_ns;
};

static void write_event(struct pen *pen, bool opens, uint32_t frame, uint64_t time_ns)
{
	struct json *json = pen->sheet->json;
	pen->time_ns = MAX(pen->time_ns, time_ns);
	json_begin_object(json, NULL);
	json_string(json, "type", opens ? "O" : "C");
	json_unsigned(json, "frame", frame);
	json_unsigned(json, "at", sheet_time(pen->sheet, pen->time_ns));
	json_end_object(json);
}

static void change_stack(struct pen *pen, uint32_t node, uint64_t time_ns)
{
	struct sheet *sheet = pen->sheet;
	const struct call_tree *tree = sheet->tracks->tree;
	uint32_t shared = common_ancestor(tree, pen->node, node);
	for (; pen->node != shared; pen->node = call_tree_node(tree, pen->node)->parent)
		write_event(pen, false, sheet_node_frame(sheet, pen->node), time_ns);
	path_below(tree, shared, node, &sheet->path);
	FOR_EACH(step, sheet->path)
		write_event(pen, true, sheet_node_frame(sheet, *step), time_ns);
	pen->node = node;
}

/* Whether what parts a sample from the time before it is no more than the timer's jitter. */
static bool follows_closely(const struct patch *patch, uint64_t time_ns)
{
	return !patch->waits && patch->start_ns <= time_ns + patch->weight / 2;
}

static void draw_patch(struct pen *pen, const struct patch *patch, uint64_t limit_ns)
{
	/* A merged patch is as wide as the time in it, and lies around the slice that stands for it. */
	uint64_t width_ns = MIN(patch->weight, patch->end_ns - patch->start_ns);
	uint64_t end_ns = MAX(patch->time_ns, patch->start_ns + width_ns);
	uint64_t start_ns = MAX(end_ns - width_ns, pen->node_end_ns);
	if (pen->node && follows_closely(patch, pen->node_end_ns))
		start_ns = pen->node_end_ns;
	end_ns = MIN(end_ns, limit_ns);
	if (start_ns >= end_ns)
		return;

	if (start_ns > pen->node_end_ns)
		change_stack(pen, CALL_TREE_ROOT, pen->node_end_ns);
	change_stack(pen, sheet_shallow_node(pen->sheet, patch->node), start_ns);
	pen->node_end_ns = end_ns;
}

/* Draws the patches that were seen up to `limit_ns`, from the one at `next` on, and returns the first after them. */
static size_t draw_stretch(struct pen *pen, ARRAY(const struct patch) patches, size_t next, uint64_t limit_ns)
{
	for (; next < arrlenu(patches) && patches[next].time_ns <= limit_ns; next++)
		draw_patch(pen, &patches[next], limit_ns);

	/* If the thread ran on through the edge, the last sample before it is the best that is known of that time. */
	if (pen->node && next < arrlenu(patches) && !patches[next - 1].waits &&
	    follows_closely(&patches[next], pen->node_end_ns))
		pen->node_end_ns = limit_ns;
	change_stack(pen, CALL_TREE_ROOT, pen->node_end_ns);
	pen->node_end_ns = limit_ns;
	return next;
}

void write_evented_profile(struct sheet *sheet, const char *name, const struct edges *edges,
                           const struct strip *timeline)
{
	struct json *json = sheet->json;
	ARRAY(const struct patch) patches = timeline ? timeline->patches : NULL;
	struct pen pen = { .sheet = sheet, .node_end_ns = sheet->window.start_ns };
	json_begin_object(json, NULL);
	json_string(json, "type", "evented");
	json_string(json, "name", name);
	json_string(json, "unit", "nanoseconds");
	json_begin_array(json, "events");
	size_t next = 0;
	FOR_EACH(edge, edges->all) {
		next = draw_stretch(&pen, patches, next, edge->time_ns);
		write_event(&pen, edge->opens, sheet_edge_frame(sheet, edge), edge->time_ns);
	}
	draw_stretch(&pen, patches, next, sheet->window.end_ns);
	json_end_array(json);
	json_unsigned(json, "startValue", 0);
	json_unsigned(json, "endValue", sheet_time(sheet, MAX(pen.time_ns, sheet->window.end_ns)));
	json_end_object(json);
}
