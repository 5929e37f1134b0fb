#include "tui/panes.h"

#include <string.h>

#include "analysis/tables/neighbours.h"
#include "base/array.h"
#include "base/text.h"
#include "query/function_language.h"
#include "recording/reader.h"
#include "report/wording.h"

/* The most callers to name in one row, which is more than fit on any screen. */
#define CALL_PATH_LIMIT 32

static const struct pane_column function_columns[] = { { "Self", 7, 0 }, { "Total", 7, 36 } };
static const struct pane_column caller_columns[] = { { "Share", 7, 0 }, { "Amount", 9, 56 } };
static const struct pane_column span_columns[] = {
	{ "Total", 9, 0 }, { "Count", 9, 56 }, { "p50", 9, 46 }, { "p95", 9, 74 }, { "p99", 9, 36 }, { "Max", 9, 65 },
};

static void clear_rows(struct pane *pane)
{
	FOR_EACH(row, pane->rows)
		free(row->detail);
	ARRAY_CLEAR(pane->rows);
}

void pane_deinit(struct pane *pane)
{
	clear_rows(pane);
	arrfree(pane->rows);
	free(pane->selected_name);
	free(pane->selected_route);
}

static void begin_rows(struct pane *pane, const struct pane_column *columns, size_t column_count)
{
	clear_rows(pane);
	pane->columns = columns;
	pane->column_count = column_count;
	pane->cursor = 0;
}

/* Tells apart the rows that have the same name. */
static const char *route_detail(const struct pane_row *row)
{
	return row->route ? row->detail : "";
}

static int compare_rows(const void *left_pointer, const void *right_pointer, void *context)
{
	const struct pane_row *left = left_pointer, *right = right_pointer;
	const struct pane *pane = context;
	for (size_t column = pane->sort_column; column < pane->column_count; column++)
		if (left->values[column] != right->values[column])
			return COMPARE(right->values[column], left->values[column]);
	return strcasecmp(left->name, right->name) ?: strcmp(left->name, right->name) ?: strcmp(route_detail(left), route_detail(right));
}

static void end_rows(struct pane *pane)
{
	if (pane->rows)
		qsort_r(pane->rows, arrlenu(pane->rows), sizeof(*pane->rows), compare_rows, pane);
	FOR_EACH(row, pane->rows)
		if (pane->selected_name && strcmp(row->name, pane->selected_name) == 0 &&
		    strcmp(route_detail(row), pane->selected_route ?: "") == 0)
			pane->cursor = (size_t)(row - pane->rows);
}

static const char *module_name(const struct catalog *catalog, frame_id frame)
{
	module_id module = catalog_function(catalog, catalog_frame(catalog, frame)->function)->module;
	return path_basename(catalog_string(catalog, catalog_module(catalog, module)->path));
}

void pane_list_functions(struct pane *pane, const struct top_window *window, const char *name_filter)
{
	begin_rows(pane, function_columns, COUNT_OF(function_columns));
	if (!window || window->error)
		return;
	const struct catalog *catalog = query_catalog(window->query);
	double whole = window->functions->total[FIGURE_WEIGHT];
	FOR_EACH(function, window->functions->rows) {
		double self = function->self[FIGURE_WEIGHT], total = function->total[FIGURE_WEIGHT];
		if (total <= 0 || !strcasestr(function->name, name_filter))
			continue;
		struct pane_row row = {
			.name = function->name,
			.detail = copy_string(module_name(catalog, function->frame)),
			.language = function_language(catalog, catalog_frame(catalog, function->frame)->function),
			.share = (pane->sort_column == 1 ? total : self) / whole,
			.values = { self, total },
			.cells = { format_share(self, whole), format_share(total, whole) },
		};
		arrput(pane->rows, row);
	}
	end_rows(pane);
}

/*
 * Returns text such as " < handle < main". It follows the heaviest caller outwards for as long as that accounts for
 * more than half of the weight of `node`.
 */
static char *describe_usual_callers(const struct call_tree *callers, const struct catalog *catalog,
                                    const struct call_node *node)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	uint64_t whole = node->total;
	for (int depth = 0; node->first_child && depth < CALL_PATH_LIMIT; depth++) {
		node = call_tree_node(callers, node->first_child);
		if (node->total <= whole / 2) {
			fputs(" < (several)", out);
			break;
		}
		fprintf(out, " < %s", catalog_string(catalog, node->name));
	}
	fclose(out);
	return text;
}

void pane_list_callers(struct pane *pane, const struct top_window *window, const char *function)
{
	begin_rows(pane, caller_columns, COUNT_OF(caller_columns));
	if (!function)
		return;
	struct catalog *catalog = recording_catalog(window->recording);
	AUTO(call_tree_free)
	struct call_tree *callers = neighbours_callers(window->tree, catalog, catalog_add_string(catalog, function));
	const struct call_node *root = call_tree_node(callers, CALL_TREE_ROOT);
	uint32_t next = root->first_child ? call_tree_node(callers, root->first_child)->first_child : 0;
	for (const struct call_node *caller; next; next = caller->next_sibling) {
		caller = call_tree_node(callers, next);
		double weight = (double)caller->total;
		struct pane_row row = {
			.name = catalog_string(catalog, caller->name),
			.detail = describe_usual_callers(callers, catalog, caller),
			.values = { weight, weight },
			.cells = { format_share(weight, (double)root->total),
			           format_amount(query_profile(window->query)->measure, weight) },
		};
		arrput(pane->rows, row);
	}
	end_rows(pane);
}

static void set_length(struct pane_row *row, size_t column, bool has_lengths, struct known_length length)
{
	row->values[column] = (double)length.ns;
	row->cells[column] =
		has_lengths ? format_length_briefly(length.ns, length.is_lower_bound) : (struct quantity){ "-" };
}

static struct pane_row start_span_row(const char *name, uint64_t total_ns, uint64_t count)
{
	return (struct pane_row){ .name = name,
		                  .values = { (double)total_ns, (double)count },
		                  .cells = { format_duration(total_ns), format_count(count) } };
}

static void list_routes(struct pane *pane, const struct span_row *span)
{
	FOR_EACH(total, span->routes) {
		if (!*total->route)
			continue;
		struct pane_row row = start_span_row(span->name, total->total_ns, total->count);
		row.route = total->route;
		row.detail = span->processes ? format_string(" in %s: %s", total->process, total->route)
		                             : format_string(": %s", total->route);
		const struct known_length lengths[] = { total->p50, total->p95, total->p99, total->max };
		for (size_t i = 0; i < COUNT_OF(lengths); i++)
			set_length(&row, 2 + i, total->has_lengths, lengths[i]);
		arrput(pane->rows, row);
	}
}

void pane_list_spans(struct pane *pane, const struct top_window *window)
{
	begin_rows(pane, span_columns, COUNT_OF(span_columns));
	if (!window || !window->spans)
		return;
	FOR_EACH(span, window->spans->rows) {
		struct pane_row row = start_span_row(span->name, span->total_ns, span->count);
		const uint64_t lengths_ns[] = { span->p50_ns, span->p95_ns, span->p99_ns, span->max_ns };
		for (size_t i = 0; i < COUNT_OF(lengths_ns); i++)
			set_length(&row, 2 + i, span_row_has_lengths(span),
			           (struct known_length){ lengths_ns[i], span->is_lower_bound[i] });
		arrput(pane->rows, row);
		list_routes(pane, span);
	}
	end_rows(pane);
}

const char *pane_current(const struct pane *pane)
{
	return arrlen(pane->rows) ? pane->rows[pane->cursor].name : NULL;
}

void pane_move(struct pane *pane, ptrdiff_t rows)
{
	pane->cursor = (size_t)MAX(MIN((ptrdiff_t)pane->cursor + rows, arrlen(pane->rows) - 1), 0);
	pane_select(pane, pane_current(pane));
	if (arrlen(pane->rows))
		pane->selected_route = copy_string(route_detail(&pane->rows[pane->cursor]));
}

void pane_select(struct pane *pane, const char *name)
{
	free(pane->selected_name);
	free(TAKE(pane->selected_route));
	pane->selected_name = copy_string(name);
}

void pane_sort_by_next(struct pane *pane)
{
	pane->sort_column = (pane->sort_column + 1) % (pane->column_count + 1);
	pane_select(pane, NULL);
}
