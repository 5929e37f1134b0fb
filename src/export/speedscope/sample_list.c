#include "export/speedscope/sample_list.h"

#include "base/map.h"
#include "export/stacks.h"

/*
 * A model of speedscope 1.25's import time, in units of one event of a shallow evented profile. A sample costs
 * SAMPLE_COST, plus 1 for every SAMPLED_FRAMES_PER_COST frames. An event costs 1, plus 1 for every
 * EVENTED_DEPTH_PER_COST open frames.
 */
#define SAMPLE_COST 12
#define SAMPLED_FRAMES_PER_COST 4
#define EVENTED_DEPTH_PER_COST 24

static uint64_t last_sample_cost(const struct sample_list *list, const struct call_tree *tree)
{
	size_t count = arrlenu(list->samples);
	uint32_t node = list->samples[count - 1].node;
	uint64_t depth = call_tree_node(tree, node)->depth;
	if (!list->evented)
		return SAMPLE_COST + depth / SAMPLED_FRAMES_PER_COST;

	/*
	 * The frames that the sample shares with an adjacent previous sample usually stay open, and need no events. The
	 * estimate ignores that a span's edge between the two samples would close those frames.
	 */
	bool is_adjacent = count > 1 && list->samples[count - 1].start_ns <=
	                                        list->samples[count - 2].end_ns + list->samples[count - 1].weight / 2;
	uint32_t shared = is_adjacent ? common_ancestor(tree, list->samples[count - 2].node, node) : CALL_TREE_ROOT;
	uint64_t opened = depth - call_tree_node(tree, shared)->depth;
	return 2 + 2 * opened + 2 * opened * depth / EVENTED_DEPTH_PER_COST;
}

/* A uniformly distributed number that depends only on the sample, so that a recording always gives the same export. */
static uint64_t pseudo_random(const struct merged_sample *sample)
{
	uint64_t seed[] = { sample->start_ns, sample->end_ns };
	return hash_bytes(seed, sizeof(seed), sample->node);
}

void sample_list_add(struct sample_list *list, const struct call_tree *tree, struct merged_sample sample,
                     uint64_t resolution_ns)
{
	struct merged_sample *last = arrlen(list->samples) ? &arrlast(list->samples) : NULL;
	if (!last || MAX(sample.end_ns, last->end_ns) - MIN(sample.start_ns, last->start_ns) >= resolution_ns) {
		arrput(list->samples, sample);
		list->cost += list->last_sample_cost = last_sample_cost(list, tree);
		return;
	}

	/*
	 * Each slice becomes the representative with a probability that is proportional to its weight. On average,
	 * every stack therefore keeps its true share of the weight.
	 */
	last->end_ns = MAX(last->end_ns, sample.end_ns);
	last->weight += sample.weight;
	if (last->weight && pseudo_random(&sample) % last->weight < sample.weight) {
		last->time_ns = sample.time_ns;
		last->node = sample.node;
		last->is_wait = sample.is_wait;
		list->cost -= list->last_sample_cost;
		list->cost += list->last_sample_cost = last_sample_cost(list, tree);
	}
}

void sample_list_coarsen(struct sample_list *list, const struct call_tree *tree, uint64_t resolution_ns)
{
	struct sample_list coarse = { .evented = list->evented };
	FOR_EACH(sample, list->samples)
		sample_list_add(&coarse, tree, *sample, resolution_ns);
	arrfree(list->samples);
	*list = coarse;
}
