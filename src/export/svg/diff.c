#include "export/svg/diff.h"

#include <math.h>

#include "export/names.h"
#include "export/svg/flame.h"

static struct change change_of_box(const struct flame *flame, const struct flame_box *box)
{
	struct sum_pair sums = flame->diff->nodes[box->node].total;
	for (uint32_t id = box->node; box->has_siblings && (id = call_tree_node(flame->tree, id)->next_sibling);)
		sum_pair_add(&sums, &flame->diff->nodes[id].total);
	return diff_tree_change(flame->diff, &sums);
}

static struct flame_colour colour_box(const struct flame *flame, const struct flame_box *box)
{
	struct change change = change_of_box(flame, box);
	double strength = change.is_significant ? fabs(change.new - change.old) / MAX(change.old, change.new) : 0;
	uint8_t weak = (uint8_t)(230 - 130 * strength);
	uint8_t middle = (uint8_t)(230 - 75 * strength);
	uint8_t strong = (uint8_t)(230 + 20 * strength);
	return change.new > change.old ? (struct flame_colour){ .red = strong, .green = weak, .blue = weak }
	                               : (struct flame_colour){ .red = weak, .green = middle, .blue = strong };
}

static char *describe_box(const struct flame *flame, const struct flame_box *box)
{
	struct change change = change_of_box(flame, box);
	const char *noise = change.is_significant ? "" : " (within sampling noise)";
	if (change.old <= 0)
		return format_string("new: %s%s", format_amount(flame->measure, change.new).text, noise);
	if (change.new <= 0)
		return format_string("gone: %s%s", format_amount(flame->measure, change.old).text, noise);
	return format_string("%s → %s, %+.1f%%%s", format_amount(flame->measure, change.old).text,
	                     format_amount(flame->measure, change.new).text, change_percent(&change), noise);
}

void svg_write_diff(FILE *out, const struct diff_tree *diff, struct query *new)
{
	AUTO_FREE char *title = export_title(new);
	AUTO_FREE char *caption = format_string("Change in the %s profile: red grew, blue shrank, grey is within "
	                                        "noise. Width is old and new together, the old "
	                                        "multiplied by %.3g.",
	                                        query_profile(new)->name, diff->scale);
	struct flame flame = {
		.catalog = diff->catalog,
		.tree = diff->tree,
		.diff = diff,
		.title = title,
		.caption = caption,
		.measure = query_profile(new)->measure,
		.colour = colour_box,
		.describe = describe_box,
	};
	flame_draw(&flame, new, out);
}
