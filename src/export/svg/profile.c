/* Exports one profile as an SVG flame graph. */
#include <string.h>

#include "base/array.h"
#include "export/names.h"
#include "export/request.h"
#include "export/stacks.h"
#include "export/svg/flame.h"

/* Application code gets warm colours, the kernel green, waits blue, and frames that are not functions grey. */
static struct flame_colour colour_box(__attribute__((unused)) const struct flame *flame, const struct flame_box *box)
{
	size_t hash = stbds_hash_string((char *)box->name, 0);
	uint8_t first = hash % 32;
	uint8_t second = hash / 32 % 32;
	if (strstr(box->name, "_[k]"))
		return (struct flame_colour){ 140 + first, 205 + first / 2, 165 + second };
	if (strncmp(box->name, "[waiting", strlen("[waiting")) == 0)
		return (struct flame_colour){ 140 + first, 185 + first, 245 };
	if (box->name[0] == '[' || strcmp(box->name, "all") == 0)
		return (struct flame_colour){ 215, 218, 224 };
	return (struct flame_colour){ 240 + second / 2, 150 + 2 * first, 95 + second };
}

static char *describe_box(const struct flame *flame, const struct flame_box *box)
{
	double total = (double)call_tree_node(flame->tree, CALL_TREE_ROOT)->total;
	return format_string("%s, %.2f%%", format_amount(flame->measure, (double)box->total).text,
	                     100 * (double)box->total / total);
}

struct error *svg_write(const struct export_request *request)
{
	AUTO(call_tree_free) struct call_tree *tree = NULL;
	TRY(tree_with_waits(request->query, &tree));
	const struct profile *profile = query_profile(request->query);
	uint64_t total = call_tree_node(tree, CALL_TREE_ROOT)->total;
	AUTO_FREE char *title = export_title(request->query);
	AUTO_FREE char *caption = format_string("%s profile: %s in %s", profile->name,
	                                        format_amount(profile->measure, (double)total).text,
	                                        format_duration(query_duration_ns(request->query)).text);
	struct flame flame = {
		.catalog = query_catalog(request->query),
		.tree = tree,
		.title = title,
		.caption = caption,
		.warnings = request->warnings,
		.full = request->full,
		.measure = profile->measure,
		.colour = colour_box,
		.describe = describe_box,
	};
	flame_draw(&flame, request->query, request->out);
	return NULL;
}
