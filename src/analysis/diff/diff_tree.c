#include "analysis/diff/diff_tree.h"

#include <math.h>

#include "analysis/diff/stable_name.h"
#include "analysis/slice_node.h"
#include "analysis/variance.h"
#include "query/code_origin.h"
#include "recording/reader.h"

/* The call tree of one recording. */
struct summed_tree {
	struct catalog *catalog;
	const struct session *session;
	struct code_origins *origins;
	struct call_tree *tree;
	/* The self weight of each node. Grows on demand, so it may have fewer entries than the tree has nodes. */
	ARRAY(struct noisy_weight) sums;
};

static void summed_tree_deinit(struct summed_tree *summed)
{
	call_tree_free(summed->tree);
	code_origins_free(summed->origins);
	arrfree(summed->sums);
}

static void add_sum(struct noisy_weight *to, struct noisy_weight from)
{
	to->weight += from.weight;
	to->variance += from.variance;
}

void sum_pair_add(struct sum_pair *to, const struct sum_pair *from)
{
	add_sum(&to->old, from->old);
	add_sum(&to->new, from->new);
}

static void add_slice(void *context, const struct profile_slice *slice)
{
	struct summed_tree *summed = context;
	uint32_t node = slice_node(summed->tree, summed->catalog, CALL_TREE_ROOT, slice);
	while (arrlenu(summed->sums) <= node)
		arrput(summed->sums, (struct noisy_weight){ 0 });
	add_sum(&summed->sums[node],
	        (struct noisy_weight){ (double)slice->weight, slice_run_variance(slice, summed->session) });
}

static uint32_t merge_node(struct diff_tree *diff, uint32_t parent, const struct summed_tree *from,
                           const struct call_node *node, const struct catalog *other_catalog)
{
	string_id name = node->function ? stable_name(from->catalog, node->function, other_catalog) : node->name;
	uint32_t merged = call_tree_child(diff->tree, parent,
	                                  catalog_add_string(diff->catalog, catalog_string(from->catalog, name)));
	if (merged == arrlenu(diff->nodes)) {
		bool is_system = !node->function || code_origin_of(from->origins, node->function) == ORIGIN_SYSTEM;
		arrput(diff->nodes, (struct diff_node){ .is_system = is_system });
	}
	return merged;
}

static struct error *merge_recording(struct diff_tree *diff, struct query *query, const struct query *other,
                                     bool is_old)
{
	struct catalog *catalog = recording_catalog(query_recording(query));
	__attribute__((cleanup(summed_tree_deinit))) struct summed_tree summed = {
		.catalog = catalog,
		.session = query_session(query),
		.origins = code_origins_create(catalog),
		.tree = call_tree_create(catalog),
	};
	TRY(query_run(query, &(struct visitor){ .context = &summed, .slice = add_slice }));
	AUTO_FREE uint32_t *merged = NEW_ARRAY(uint32_t, call_tree_count(summed.tree));
	for (uint32_t id = 0; id < arrlenu(summed.sums); id++) {
		const struct call_node *node = call_tree_node(summed.tree, id);
		if (id)
			merged[id] = merge_node(diff, merged[node->parent], &summed, node, query_catalog(other));
		struct sum_pair *self = &diff->nodes[merged[id]].self;
		add_sum(is_old ? &self->old : &self->new, summed.sums[id]);
		call_tree_add(diff->tree, merged[id],
		              round_weight(summed.sums[id].weight * (is_old ? diff->scale : 1)));
	}
	return NULL;
}

struct error *diff_tree_init(struct diff_tree *diff, struct query *old, struct query *new, double scale)
{
	*diff = (struct diff_tree){ .catalog = catalog_create(), .scale = scale };
	diff->tree = call_tree_create(diff->catalog);
	arrput(diff->nodes, (struct diff_node){ 0 });
	TRY(merge_recording(diff, old, new, true));
	TRY(merge_recording(diff, new, old, false));
	call_tree_finish(diff->tree);
	for (uint32_t id = call_tree_count(diff->tree); id-- > 0;) {
		sum_pair_add(&diff->nodes[id].total, &diff->nodes[id].self);
		if (id)
			sum_pair_add(&diff->nodes[call_tree_node(diff->tree, id)->parent].total,
			             &diff->nodes[id].total);
	}
	return NULL;
}

void diff_tree_deinit(struct diff_tree *diff)
{
	call_tree_free(diff->tree);
	catalog_free(diff->catalog);
	arrfree(diff->nodes);
}

struct change diff_tree_change(const struct diff_tree *diff, const struct sum_pair *sums)
{
	return change_of_weights(sums->old, sums->new, diff->scale);
}

/* A change inside a system function belongs to the outermost call of it, and one inside a new subtree to its root. */
static bool may_have_own_change(const struct diff_tree *diff, uint32_t id)
{
	uint32_t parent_id = call_tree_node(diff->tree, id)->parent;
	const struct diff_node *parent = &diff->nodes[parent_id];
	if (!parent_id)
		return true;
	return parent->total.old.weight > 0 && parent->total.new.weight > 0 &&
	       !(parent->is_system && diff->nodes[id].is_system);
}

static int compare_sizes(const void *left_path, const void *right_path)
{
	const struct path_change *left = left_path, *right = right_path;
	return COMPARE(fabs(right->change.new - right->change.old), fabs(left->change.new - left->change.old))
	               ?: COMPARE(left->node, right->node);
}

ARRAY(struct path_change) diff_tree_changed_paths(const struct diff_tree *diff)
{
	struct change whole = diff_tree_change(diff, &diff->nodes[CALL_TREE_ROOT].total);
	double least = MATERIAL_SHARE * fmax(whole.old, whole.new);
	/* Indexed by node: the weights at or below it that no path has taken, and whether a path has taken any. */
	AUTO_FREE struct sum_pair *rests = NEW_ARRAY(struct sum_pair, arrlenu(diff->nodes));
	AUTO_FREE bool *has_paths = NEW_ARRAY(bool, arrlenu(diff->nodes));
	ARRAY(struct path_change) paths = NULL;
	for (uint32_t id = call_tree_count(diff->tree) - 1; id > 0; id--) {
		uint32_t parent = call_tree_node(diff->tree, id)->parent;
		sum_pair_add(&rests[id], &diff->nodes[id].self);
		struct change change = diff_tree_change(diff, &rests[id]);
		bool is_taken = change.is_significant && fabs(change.new - change.old) >= least &&
		                may_have_own_change(diff, id);
		if (is_taken)
			arrput(paths, ((struct path_change){ id, change, has_paths[id] }));
		else
			sum_pair_add(&rests[parent], &rests[id]);
		has_paths[parent] |= is_taken || has_paths[id];
	}
	ARRAY_SORT(paths, compare_sizes);
	return paths;
}

struct call_path diff_tree_path(const struct diff_tree *diff, uint32_t id)
{
	size_t depth = call_tree_node(diff->tree, id)->depth;
	struct call_path path = { .first_shown = depth - 1 };
	arrsetlen(path.names, depth);
	for (; id; id = call_tree_node(diff->tree, id)->parent) {
		const struct call_node *node = call_tree_node(diff->tree, id);
		path.names[node->depth - 1] = catalog_string(diff->catalog, node->name);
		if (!diff->nodes[id].is_system)
			path.first_shown = node->depth - 1;
	}
	return path;
}
