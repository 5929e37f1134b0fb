#include "analysis/tables/neighbours.h"
#include "analysis/tables/process_list.h"
#include "analysis/tables/wait_table.h"
#include "base/memory.h"
#include "cli/reading.h"
#include "cli/result.h"
#include "report/functions.h"
#include "report/tree.h"
#include "report/waits.h"
#include "report/wording.h"

/* The most call paths that the table of waits lists. */
#define WAIT_CALL_PATH_LIMIT 10

struct report_settings {
	bool tree;
	const char *callers;
	const char *callees;
	enum grouping by;
	uint64_t limit;
	double min_percent;
	struct result_settings result;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "tree", OPTION_FLAG(struct report_settings, tree), .help = "Show the call tree" },
	{ "callers", OPTION_STRING(struct report_settings, callers), .value_name = "FUNC",
	  .completion = COMPLETE_FUNCTION, .help = "Show who calls this function" },
	{ "callees", OPTION_STRING(struct report_settings, callees), .value_name = "FUNC",
	  .completion = COMPLETE_FUNCTION, .help = "Show what this function calls" },
	{ "by", OPTION_CHOICE(struct report_settings, by), .choices = grouping_names, .value_name = "WHAT",
	  .default_text = "function", .help = "What to group the rows by" },
	{ "limit", 'n', OPTION_INTEGER(struct report_settings, limit, 0, 0), .value_name = "N", .default_text = "30",
	  .help = "List at most this many functions or locks; 0 lists all; it does not apply to a tree" },
	{ "min", OPTION_PERCENT(struct report_settings, min_percent), .default_text = "0.5",
	  .help = "In a tree, hide the calls whose share of the tree's total is below this" },
	{ 0 },
};

/* The tables that a report shows. All but `functions` are NULL unless the options call for them. */
struct report_tables {
	struct function_table *functions;
	struct wait_table *waits;
	struct lock_table *locks;
	struct call_tree *tree;
	size_t limit;
};

static void report_tables_deinit(struct report_tables *tables)
{
	function_table_free(tables->functions);
	wait_table_free(tables->waits);
	lock_table_free(tables->locks);
	call_tree_free(tables->tree);
}

static struct error *check_settings(const struct report_settings *settings)
{
	if (settings->callers && settings->callees)
		return error_usage("--callers and --callees cannot be combined (run one after the other)");
	bool shows_neighbours = settings->callers || settings->callees;
	bool has_tree = settings->by == BY_THREAD || settings->by == BY_PROCESS;
	if (settings->by != BY_FUNCTION && (shows_neighbours || (settings->tree && !has_tree)))
		return error_usage("--by %s cannot be combined with %s, which shows functions",
		                   grouping_names[settings->by],
		                   shows_neighbours ? "--callers or --callees" : "--tree");
	return NULL;
}

static struct error *gather_tree(struct query *query, const struct report_settings *settings,
                                 struct report_tables *tables)
{
	const struct catalog *catalog = query_catalog(query);
	tables->tree = call_tree_create(catalog);
	TRY(function_table_with_tree(query, tables->tree, &tables->functions));
	const char *name = settings->callers ? settings->callers : settings->callees;
	if (!name)
		return NULL;

	AUTO(call_tree_free) struct call_tree *whole = TAKE(tables->tree);
	string_id function;
	TRY(neighbours_find_function(whole, catalog, name, &function));
	if (neighbours_are_of_several(whole, function))
		query_notice(query,
		             "several functions are named '%s', and they are added up here (spperf report lists "
		             "their full names, each of which selects only one)",
		             catalog_string(catalog, function));
	tables->tree = (settings->callers ? neighbours_callers : neighbours_callees)(whole, catalog, function);
	return NULL;
}

static struct error *gather(struct query *query, const struct report_settings *settings, struct report_tables *tables)
{
	if (settings->by == BY_FUNCTION && (settings->tree || settings->callers || settings->callees))
		return gather_tree(query, settings, tables);
	TRY(function_table_of_query(query, settings->by, &tables->functions));
	if (settings->tree && settings->by == BY_PROCESS)
		return process_tree_of_query(query, &tables->tree);
	if (settings->tree)
		return call_tree_of_query(query, true, &tables->tree);

	enum profile_kind kind = query_profile(query)->kind;
	if (settings->by == BY_FUNCTION && kind == PROFILE_LOCK)
		return lock_table_of_query(query, tables->limit, &tables->locks);
	if (settings->by == BY_FUNCTION && (profile_is_wall_time(query_profile(query)) || kind == PROFILE_OFF_CPU))
		return wait_table_of_query(query, MIN(tables->limit, WAIT_CALL_PATH_LIMIT), &tables->waits);
	return NULL;
}

static struct tree_report tree_report_of(const struct report_tables *tables, const struct report_settings *settings,
                                         double min_percent)
{
	return (struct tree_report){ .tree = tables->tree,
		                     .whole = tables->functions->total[FIGURE_WEIGHT],
		                     .least = (double)call_tree_node(tables->tree, CALL_TREE_ROOT)->total *
		                              min_percent / 100,
		                     .is_inverted = settings->callers };
}

static void print_text(const struct printer *printer, const struct query *query, const struct report_settings *settings,
                       const struct report_tables *tables)
{
	summary_print_text(printer, query, tables->functions);
	if (tables->tree) {
		struct tree_report report = tree_report_of(tables, settings, settings->min_percent);
		tree_print_text(printer, query, &report);
		return;
	}
	if (tables->waits)
		waits_print_text(printer, tables->waits->groups, tables->functions->total[FIGURE_WEIGHT]);
	/*
	 * The function table is left out for lock waits, where it always shows the same few functions of the C library
	 * and the kernel.
	 */
	if (tables->locks)
		locks_print_text(printer, tables->locks);
	else
		functions_print_text(printer, query, tables->functions, settings->by, tables->limit);
}

static void write_json(struct json *json, const struct query *query, const struct invocation *invocation,
                       const struct report_tables *tables)
{
	const struct report_settings *settings = invocation->settings;
	json_begin_object(json, NULL);
	summary_write_json(json, query, tables->functions);
	functions_write_json(json, query, tables->functions, tables->limit);
	if (tables->waits)
		write_groups_json(json, "waits", tables->waits->groups);
	if (tables->locks)
		locks_write_json(json, tables->locks);
	if (tables->tree) {
		struct tree_report report =
			tree_report_of(tables, settings, invocation_has(invocation, "min") ? settings->min_percent : 0);
		if (settings->callers || settings->callees)
			neighbours_write_json(json, settings->callers ? "callers" : "callees", query, &report);
		tree_write_json(json, query, &report);
	}
	json_end_object(json);
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct report_settings *settings = invocation->settings;
	TRY(check_settings(settings));
	AUTO_READING struct reading reading = { 0 };
	TRY(reading_open(&reading, &settings->reading, invocation->operands, invocation->operand_count));
	__attribute__((cleanup(report_tables_deinit))) struct report_tables tables = {
		.limit = result_row_limit(invocation, &settings->result, settings->limit)
	};
	TRY(gather(reading.query, settings, &tables));

	AUTO_RESULT struct result result = { 0 };
	TRY(result_open(&result, &settings->result));
	if (result.json)
		write_json(result.json, reading.query, invocation, &tables);
	else
		print_text(&result.printer, reading.query, settings, &tables);
	return result_commit(&result);
}

const struct command report_command = {
	.name = "report",
	.summary = "Functions by self and total weight, call trees, and locks",
	.usage = "[OPTIONS] [FILE...]",
	.description =
		"Self is what a function used itself, and total includes what it called; Kernel is the part of "
		"the total that ran in the kernel. Recursion is counted once. Every recorded event has a column.\n"
		"With --profile wall, off-cpu or critical-path it also lists where threads waited. With --profile lock "
		"it lists "
		"each call site that waited for a lock, with the thread that held it, and leaves out idle workers.",
	.examples = { { "spperf report", "The hottest functions" },
	              { "spperf report --callers malloc", "Who calls malloc" },
	              { "spperf report --by process", "Which program of a build was slow, with its command line" },
	              { "spperf report --span request --profile wall --tree", "Where requests spend their time" },
	              { "spperf report --profile lock", "Contended locks" } },
	.operands = OPERANDS_RECORDINGS,
	.groups = { { "Options", options, 0 },
	            RESULT_GROUP(struct report_settings, result),
	            READING_GROUP(struct report_settings, reading) },
	.settings_bytes = sizeof(struct report_settings),
	.run = run,
};
