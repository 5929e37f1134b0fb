#include "export/speedscope/sample_list.h"

#include "base/map.h"
#include "export/stacks.h"

/* How the time that speedscope 1.25 takes to import a profile grows, relative to one event of a shallow one. */
#define SAMPLE_COST 12
#define SAMPLED_FRAMES_PER_COST 4
#define EVENTED_DEPTH_PER_COST 24

static uint64_t last_patch_cost(const struct strip *strip, const struct call_tree *tree)
{
	size_t count = arrlenu(strip->patches);
	uint32_t node = strip->patches[count - 1].node;
	uint64_t depth = call_tree_node(tree, node)->depth;
	if (!strip->evented)
		return SAMPLE_COST + depth / SAMPLED_FRAMES_PER_COST;

	/* A gap or the edge of a span may part it from the one before, but usually their common frames stay open. */
	bool touches = count > 1 && strip->patches[count - 1].start_ns <=
	                                    strip->patches[count - 2].end_ns + strip->patches[count - 1].weight / 2;
	uint32_t shared = touches ? common_ancestor(tree, strip->patches[count - 2].node, node) : CALL_TREE_ROOT;
	uint64_t opened = depth - call_tree_node(tree, shared)->depth;
	return 2 + 2 * opened + 2 * opened * depth / EVENTED_DEPTH_PER_COST;
}

/* Evenly spread and repeatable: the same recording always gives the same export. */
static uint64_t chance(const struct patch *patch)
{
	uint64_t seed[] = { patch->start_ns, patch->end_ns };
	return hash_bytes(seed, sizeof(seed), patch->node);
}

void strip_add(struct strip *strip, const struct call_tree *tree, struct patch patch, uint64_t resolution_ns)
{
	struct patch *last = arrlen(strip->patches) ? &arrlast(strip->patches) : NULL;
	if (!last || MAX(patch.end_ns, last->end_ns) - MIN(patch.start_ns, last->start_ns) >= resolution_ns) {
		arrput(strip->patches, patch);
		strip->cost += strip->last_patch_cost = last_patch_cost(strip, tree);
		return;
	}

	/* Each slice is chosen as often as its share of the weight, so that on average every stack keeps its own. */
	last->end_ns = MAX(last->end_ns, patch.end_ns);
	last->weight += patch.weight;
	if (last->weight && chance(&patch) % last->weight < patch.weight) {
		last->time_ns = patch.time_ns;
		last->node = patch.node;
		last->waits = patch.waits;
		strip->cost -= strip->last_patch_cost;
		strip->cost += strip->last_patch_cost = last_patch_cost(strip, tree);
	}
}

void strip_coarsen(struct strip *strip, const struct call_tree *tree, uint64_t resolution_ns)
{
	struct strip coarse = { .evented = strip->evented };
	FOR_EACH(patch, strip->patches)
		strip_add(&coarse, tree, *patch, resolution_ns);
	arrfree(strip->patches);
	*strip = coarse;
}
