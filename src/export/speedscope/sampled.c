#include "export/speedscope/sampled.h"

#include "base/array.h"
#include "export/stacks.h"

static void begin_profile(struct speedscope_writer *writer, const char *name)
{
	static const char *const units[] = {
		[MEASURE_NANOSECONDS] = "nanoseconds",
		[MEASURE_BYTES] = "bytes",
		[MEASURE_EVENTS] = "none",
	};
	json_begin_object(writer->json, NULL);
	json_string(writer->json, "type", "sampled");
	json_string(writer->json, "name", name);
	json_string(writer->json, "unit", units[query_profile(writer->tracks->query)->measure]);
	json_begin_array(writer->json, "samples");
}

/* Writes the stack of `node`. If `leaf` is not NULL, an extra innermost frame with that name is added. */
static void write_stack(struct speedscope_writer *writer, uint32_t node, const char *leaf)
{
	path_below(writer->tracks->tree, CALL_TREE_ROOT, speedscope_limit_depth(writer, node), &writer->path);
	json_begin_array(writer->json, NULL);
	FOR_EACH(step, writer->path)
		json_unsigned(writer->json, NULL, speedscope_node_frame(writer, *step));
	if (leaf)
		json_unsigned(writer->json, NULL, speedscope_named_frame(writer, leaf));
	json_end_array(writer->json);
}

/* A sample without a stack gets a placeholder frame, because speedscope would show an empty stack as idle time. */
static void write_sample(struct speedscope_writer *writer, uint32_t node)
{
	write_stack(writer, node, node == CALL_TREE_ROOT ? "[no stack]" : NULL);
}

static void end_profile(struct speedscope_writer *writer, ARRAY(const uint64_t) weights)
{
	uint64_t total = 0;
	json_end_array(writer->json);
	json_begin_array(writer->json, "weights");
	FOR_EACH(weight, weights) {
		json_unsigned(writer->json, NULL, *weight);
		total += *weight;
	}
	json_end_array(writer->json);
	json_unsigned(writer->json, "startValue", 0);
	json_unsigned(writer->json, "endValue", total);
	json_end_object(writer->json);
}

void write_merged_profile(struct speedscope_writer *writer, const char *name, uint64_t least_total)
{
	const struct call_tree *tree = writer->tracks->tree;
	AUTO_ARRAY(uint64_t) weights = NULL;
	begin_profile(writer, name);
	uint32_t id = CALL_TREE_ROOT;
	do {
		const struct call_node *node = call_tree_node(tree, id);
		if (node->total >= least_total && node->self) {
			write_sample(writer, id);
			arrput(weights, node->self);
		}
		if (node->total && node->total < least_total) {
			/* Siblings are sorted heaviest first, so all the remaining ones are below the threshold too. */
			uint64_t weight = node->total;
			for (; node->next_sibling; weight += node->total) {
				id = node->next_sibling;
				node = call_tree_node(tree, id);
			}
			write_stack(writer, node->parent, NAME_SMALL_CALLS);
			arrput(weights, weight);
		}
		id = call_tree_next(tree, id, node->total >= least_total);
	} while (id);
	end_profile(writer, weights);
}

/*
 * speedscope draws each sample directly after the previous one, so idle time must be written as a sample with an empty
 * stack. A gap of up to half a sample is timer jitter. Such gaps are not written until they add up to more than that,
 * and the weights of the real samples are never adjusted.
 */
void write_sampled_profile(struct speedscope_writer *writer, const char *name, const struct sample_list *list)
{
	bool on_time_axis = query_profile(writer->tracks->query)->measure == MEASURE_NANOSECONDS;
	AUTO_ARRAY(uint64_t) weights = NULL;
	uint64_t reached_ns = 0;
	begin_profile(writer, name);
	FOR_EACH(sample, list->samples) {
		uint64_t start_ns = speedscope_time(writer, sample->start_ns);
		if (on_time_axis && start_ns > reached_ns + (reached_ns && !sample->is_wait ? sample->weight / 2 : 0)) {
			write_stack(writer, CALL_TREE_ROOT, NULL);
			arrput(weights, start_ns - reached_ns);
			reached_ns = start_ns;
		}
		write_sample(writer, sample->node);
		arrput(weights, sample->weight);
		reached_ns += sample->weight;
	}
	uint64_t end_ns = speedscope_time(writer, writer->window.end_ns);
	if (on_time_axis && end_ns > reached_ns) {
		write_stack(writer, CALL_TREE_ROOT, NULL);
		arrput(weights, end_ns - reached_ns);
	}
	end_profile(writer, weights);
}
