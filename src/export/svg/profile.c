/* Exports one profile as an SVG flame graph. */
#include <string.h>

#include "base/array.h"
#include "export/names.h"
#include "export/request.h"
#include "export/stacks.h"
#include "export/svg/flame.h"
#include "query/function_language.h"

static enum language language_of_box(const struct flame *flame, const struct flame_box *box)
{
	return box->has_siblings ? LANGUAGE_NONE : node_language(flame->tree, flame->catalog, box->node);
}

/* Frames that are neither functions nor waits are grey. */
static struct flame_colour colour_box(const struct flame *flame, const struct flame_box *box)
{
	size_t hash = stbds_hash_string((char *)box->name, 0);
	if (language_of_box(flame, box))
		return (struct flame_colour){ .language = language_of_box(flame, box) };
	if (strstr(box->name, "_[k]"))
		return flame_kernel_colour(hash);
	if (strncmp(box->name, "[waiting", strlen("[waiting")) == 0 ||
	    strncmp(box->name, "[paused", strlen("[paused")) == 0)
		return flame_wait_colour(hash);
	if (box->name[0] == '[' || strcmp(box->name, "all") == 0)
		return (struct flame_colour){ .red = 215, .green = 218, .blue = 224 };
	return flame_native_colour(hash);
}

static unsigned languages_of_tree(const struct call_tree *tree, const struct catalog *catalog)
{
	unsigned languages = 0;
	for (uint32_t node = 1; node < call_tree_count(tree); node++)
		languages |= LANGUAGE_BIT(node_language(tree, catalog, node));
	return languages & ~LANGUAGE_BIT(LANGUAGE_NONE);
}

static char *describe_box(const struct flame *flame, const struct flame_box *box)
{
	double total = (double)call_tree_node(flame->tree, CALL_TREE_ROOT)->total;
	enum language language = language_of_box(flame, box);
	return format_string("%s, %.2f%%%s%s", format_amount(flame->measure, (double)box->total).text,
	                     100 * (double)box->total / total, language ? ", " : "",
	                     language ? language_name(language) : "");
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
		.languages = languages_of_tree(tree, query_catalog(request->query)),
		.measure = profile->measure,
		.colour = colour_box,
		.describe = describe_box,
	};
	flame_draw(&flame, request->query, request->out);
	return NULL;
}
