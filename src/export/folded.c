/* Exports folded stacks: one line `thread;root;…;leaf WEIGHT` for each distinct stack. */
#include <inttypes.h>

#include "analysis/call_tree.h"
#include "base/array.h"
#include "export/request.h"

/* The format has no escapes, so a semicolon in a name, as in Rust's `[u8; 4]`, becomes a colon. */
static void append_name(ARRAY(char) *line, const char *name)
{
	if (arrlen(*line))
		arrput(*line, ';');
	for (; *name; name++)
		arrput(*line, *name == ';' ? ':' : *name);
}

struct error *folded_write(const struct export_request *request)
{
	const struct catalog *catalog = query_catalog(request->query);
	AUTO(call_tree_free) struct call_tree *tree = NULL;
	TRY(call_tree_of_query(request->query, true, &tree));
	if (!call_tree_node(tree, CALL_TREE_ROOT)->total)
		query_notice_empty_profile(request->query);

	AUTO_ARRAY(char) line = NULL;
	AUTO_FREE size_t *line_lengths = NEW_ARRAY(size_t, call_tree_count(tree));
	for (uint32_t id = CALL_TREE_ROOT; (id = call_tree_next(tree, id, true));) {
		const struct call_node *node = call_tree_node(tree, id);
		arrsetlen(line, line_lengths[node->parent]);
		append_name(&line, catalog_string(catalog, node->name));
		line_lengths[id] = arrlenu(line);
		if (!node->self)
			continue;
		fwrite(line, 1, arrlenu(line), request->out);
		fprintf(request->out, " %" PRIu64 "\n", profile_units(query_profile(request->query), node->self));
	}
	return NULL;
}
