#include "export/svg/diff.h"

#include <math.h>

#include "base/array.h"
#include "export/names.h"
#include "export/stacks.h"
#include "export/svg/flame.h"

/* The old and the new call tree merged into one tree. Each weight is the sum of the old and the new weight. */
struct diff_overlay {
	struct catalog *catalog;
	struct call_tree *tree;
	/* Indexed by node: the part of its total that comes from the old profile. */
	ARRAY(uint64_t) old_totals;
};

static struct error *overlay_add(struct diff_overlay *overlay, struct query *query, double scale, bool is_old)
{
	AUTO(call_tree_free) struct call_tree *tree = NULL;
	TRY(tree_with_waits(query, &tree));
	AUTO_FREE uint32_t *merged_nodes = NEW_ARRAY(uint32_t, call_tree_count(tree));
	for (uint32_t id = 0; id < call_tree_count(tree); id++) {
		const struct call_node *node = call_tree_node(tree, id);
		string_id name = catalog_add_string(overlay->catalog, catalog_string(query_catalog(query), node->name));
		merged_nodes[id] =
			id ? call_tree_child(overlay->tree, merged_nodes[node->parent], name) : CALL_TREE_ROOT;
		uint64_t weight = (uint64_t)llround((double)node->self * scale);
		call_tree_add(overlay->tree, merged_nodes[id], weight);
		if (merged_nodes[id] == arrlenu(overlay->old_totals))
			arrput(overlay->old_totals, 0);
		overlay->old_totals[merged_nodes[id]] += is_old ? weight : 0;
	}
	return NULL;
}

static void overlay_finish(struct diff_overlay *overlay)
{
	call_tree_finish(overlay->tree);
	for (uint32_t id = call_tree_count(overlay->tree) - 1; id > 0; id--)
		overlay->old_totals[call_tree_node(overlay->tree, id)->parent] += overlay->old_totals[id];
}

static void overlay_deinit(struct diff_overlay *overlay)
{
	call_tree_free(overlay->tree);
	catalog_free(overlay->catalog);
	arrfree(overlay->old_totals);
}

static struct flame_colour colour_box(__attribute__((unused)) const struct flame *flame, const struct flame_box *box)
{
	double old = (double)box->extra;
	double new = (double)(box->total - box->extra);
	double strength = fabs(new - old) / MAX(old, new);
	uint8_t weak = (uint8_t)(230 - 130 * strength);
	uint8_t middle = (uint8_t)(230 - 75 * strength);
	uint8_t strong = (uint8_t)(230 + 20 * strength);
	return new > old ? (struct flame_colour){ strong, weak, weak } : (struct flame_colour){ weak, middle, strong };
}

static char *describe_box(const struct flame *flame, const struct flame_box *box)
{
	double old = (double)box->extra;
	double new = (double)(box->total - box->extra);
	if (old <= 0)
		return format_string("new: %s", format_amount(flame->measure, new).text);
	if (new <= 0)
		return format_string("gone: %s", format_amount(flame->measure, old).text);
	return format_string("%s → %s, %+.1f%%", format_amount(flame->measure, old).text,
	                     format_amount(flame->measure, new).text, 100 * (new / old - 1));
}

struct error *svg_write_diff(FILE *out, struct query *old, struct query *new, double old_scale)
{
	__attribute__((cleanup(overlay_deinit))) struct diff_overlay overlay = { .catalog = catalog_create() };
	overlay.tree = call_tree_create(overlay.catalog);
	TRY(overlay_add(&overlay, old, old_scale, true));
	TRY(overlay_add(&overlay, new, 1, false));
	overlay_finish(&overlay);

	AUTO_FREE char *title = export_title(new);
	AUTO_FREE char *caption =
		format_string("Change in the %s profile: red grew, blue shrank. Width is old and new together, the old "
	                      "multiplied by %.3g.",
	                      query_profile(new)->name, old_scale);
	struct flame flame = {
		.catalog = overlay.catalog,
		.tree = overlay.tree,
		.extras = overlay.old_totals,
		.title = title,
		.caption = caption,
		.measure = query_profile(new)->measure,
		.colour = colour_box,
		.describe = describe_box,
	};
	flame_draw(&flame, new, out);
	return NULL;
}
