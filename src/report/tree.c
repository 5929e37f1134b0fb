#include "report/tree.h"

#include "base/memory.h"
#include "report/table.h"
#include "report/wording.h"

/* The next node in depth-first order that is heavy enough to show, or 0 at the end. */
static uint32_t next_shown(const struct tree_report *report, uint32_t node)
{
	node = call_tree_next(report->tree, node, true);
	while (node && (double)call_tree_node(report->tree, node)->total < report->least)
		node = call_tree_next(report->tree, node, false);
	return node;
}

void tree_print_text(const struct printer *printer, const struct query *query, const struct tree_report *report)
{
	if (!call_tree_node(report->tree, CALL_TREE_ROOT)->first_child)
		return;
	AUTO(table_free) struct table *table = table_create(printer, 0);
	table_column(table, COLUMN_NUMBER, "Total");
	table_column(table, COLUMN_DETAIL, "%s", "");
	table_column(table, COLUMN_NUMBER, "Self");
	table_column(table, COLUMN_TEXT,
	             report->is_inverted ? "Function, and below it those that call it" : "Function");
	uint32_t shown = 0;
	for (uint32_t node = CALL_TREE_ROOT; (node = next_shown(report, node)); shown++) {
		const struct call_node *call = call_tree_node(report->tree, node);
		table_text(table, format_share((double)call->total, report->whole).text);
		table_cell(table, STYLE_DIM, "%s",
		           format_amount(query_profile(query)->measure, (double)call->total).text);
		table_text(table, call->self && !report->is_inverted
		                          ? format_share((double)call->self, report->whole).text
		                          : "");
		table_tree_cell(table, call->depth - 1, catalog_string(query_catalog(query), call->name), "");
	}
	printer_blank_line(printer);
	table_print(table);
	uint32_t hidden = call_tree_count(report->tree) - 1 - shown;
	if (hidden)
		printer_paragraph(printer, STYLE_DIM, 0, "and %s lighter call%s (--min 0 shows all)",
		                  format_count(hidden).text, plural(hidden));
}

static void write_call(struct json *json, const struct query *query, const struct tree_report *report, uint32_t node,
                       bool with_depth)
{
	const struct call_node *call = call_tree_node(report->tree, node);
	json_begin_object(json, NULL);
	json_string(json, "name", catalog_string(query_catalog(query), call->name));
	if (with_depth)
		json_unsigned(json, "depth", call->depth - 1);
	json_unsigned(json, "self", report->is_inverted ? 0 : profile_units(query_profile(query), call->self));
	json_unsigned(json, "total", profile_units(query_profile(query), call->total));
	json_end_object(json);
}

void tree_write_json(struct json *json, const struct query *query, const struct tree_report *report)
{
	json_begin_array(json, "tree");
	for (uint32_t node = CALL_TREE_ROOT; (node = next_shown(report, node));)
		write_call(json, query, report, node, true);
	json_end_array(json);
}

void neighbours_write_json(struct json *json, const char *key, const struct query *query,
                           const struct tree_report *report)
{
	uint32_t function = call_tree_node(report->tree, CALL_TREE_ROOT)->first_child;
	json_begin_array(json, key);
	for (uint32_t node = call_tree_node(report->tree, function)->first_child; node;
	     node = call_tree_node(report->tree, node)->next_sibling)
		write_call(json, query, report, node, false);
	json_end_array(json);
}
