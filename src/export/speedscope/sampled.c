/* Profiles of the type "sampled": a list of stacks, and a list of their weights. */
#include "base/array.h"
#include "export/speedscope/writer.h"
#include "export/stacks.h"

static void begin_profile(struct sheet *sheet, const char *name)
{
	static const char *const units[] = {
		[MEASURE_NANOSECONDS] = "nanoseconds",
		[MEASURE_BYTES] = "bytes",
		[MEASURE_EVENTS] = "none",
	};
	json_begin_object(sheet->json, NULL);
	json_string(sheet->json, "type", "sampled");
	json_string(sheet->json, "name", name);
	json_string(sheet->json, "unit", units[query_profile(sheet->tracks->query)->measure]);
	json_begin_array(sheet->json, "samples");
}

/* `leaf` may be NULL. */
static void write_stack(struct sheet *sheet, uint32_t node, const char *leaf)
{
	path_below(sheet->tracks->tree, CALL_TREE_ROOT, sheet_shallow_node(sheet, node), &sheet->path);
	json_begin_array(sheet->json, NULL);
	FOR_EACH(step, sheet->path)
		json_unsigned(sheet->json, NULL, sheet_node_frame(sheet, *step));
	if (leaf)
		json_unsigned(sheet->json, NULL, sheet_named_frame(sheet, leaf));
	json_end_array(sheet->json);
}

/* Without a frame, its weight would pass for a gap. */
static void write_sample(struct sheet *sheet, uint32_t node)
{
	write_stack(sheet, node, node == CALL_TREE_ROOT ? "[no stack]" : NULL);
}

static void end_profile(struct sheet *sheet, ARRAY(const uint64_t) weights)
{
	uint64_t total = 0;
	json_end_array(sheet->json);
	json_begin_array(sheet->json, "weights");
	FOR_EACH(weight, weights) {
		json_unsigned(sheet->json, NULL, *weight);
		total += *weight;
	}
	json_end_array(sheet->json);
	json_unsigned(sheet->json, "startValue", 0);
	json_unsigned(sheet->json, "endValue", total);
	json_end_object(sheet->json);
}

void write_merged_profile(struct sheet *sheet, const char *name, uint64_t least_total)
{
	const struct call_tree *tree = sheet->tracks->tree;
	AUTO_ARRAY(uint64_t) weights = NULL;
	begin_profile(sheet, name);
	uint32_t id = CALL_TREE_ROOT;
	do {
		const struct call_node *node = call_tree_node(tree, id);
		if (node->total >= least_total && node->self) {
			write_sample(sheet, id);
			arrput(weights, node->self);
		}
		if (node->total && node->total < least_total) {
			/* Siblings come heaviest first, so all that follow are as light. */
			uint64_t weight = node->total;
			for (; node->next_sibling; weight += node->total) {
				id = node->next_sibling;
				node = call_tree_node(tree, id);
			}
			write_stack(sheet, node->parent, NAME_SMALL_CALLS);
			arrput(weights, weight);
		}
		id = call_tree_next(tree, id, node->total >= least_total);
	} while (id);
	end_profile(sheet, weights);
}

/*
 * speedscope puts each sample right after the one before, so an empty stack must fill the time between. Weights stay
 * exact: a gap of less than half a sample is the timer's jitter, and is carried along until it has grown.
 */
void write_sampled_profile(struct sheet *sheet, const char *name, const struct strip *strip)
{
	bool on_time_axis = query_profile(sheet->tracks->query)->measure == MEASURE_NANOSECONDS;
	AUTO_ARRAY(uint64_t) weights = NULL;
	uint64_t reached_ns = 0;
	begin_profile(sheet, name);
	FOR_EACH(patch, strip->patches) {
		uint64_t start_ns = sheet_time(sheet, patch->start_ns);
		if (on_time_axis && start_ns > reached_ns + (reached_ns && !patch->waits ? patch->weight / 2 : 0)) {
			write_stack(sheet, CALL_TREE_ROOT, NULL);
			arrput(weights, start_ns - reached_ns);
			reached_ns = start_ns;
		}
		write_sample(sheet, patch->node);
		arrput(weights, patch->weight);
		reached_ns += patch->weight;
	}
	uint64_t end_ns = sheet_time(sheet, sheet->window.end_ns);
	if (on_time_axis && end_ns > reached_ns) {
		write_stack(sheet, CALL_TREE_ROOT, NULL);
		arrput(weights, end_ns - reached_ns);
	}
	end_profile(sheet, weights);
}
