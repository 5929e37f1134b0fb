#include "analysis/tables/neighbours.h"
#include "base/memory.h"
#include "cli/reading.h"
#include "cli/result.h"
#include "report/functions.h"
#include "report/tree.h"
#include "report/waits.h"

/* The most places that are listed for waits. */
#define WAIT_PLACE_LIMIT 10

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
	  .preset = "function", .help = "What a row is" },
	{ "limit", 'n', OPTION_INTEGER(struct report_settings, limit, 0, 0), .value_name = "N", .preset = "30",
	  .help = "The most functions or locks in text, but not in a tree; 0 is all" },
	{ "min", OPTION_PERCENT(struct report_settings, min_percent), .preset = "0.5",
	  .help = "Leave out of a tree the calls below this share of it" },
	{ 0 },
};

/* All that a report may show. */
struct parts {
	struct function_table *functions;
	struct wait_table *waits;
	struct call_tree *tree;
	size_t limit;
};

static void parts_deinit(struct parts *parts)
{
	function_table_free(parts->functions);
	wait_table_free(parts->waits);
	call_tree_free(parts->tree);
}

static struct error *check_settings(const struct report_settings *settings)
{
	if (settings->callers && settings->callees)
		return error_usage("--callers and --callees cannot be combined (run one after the other)");
	bool shows_neighbours = settings->callers || settings->callees;
	if (settings->by != BY_FUNCTION && (shows_neighbours || (settings->tree && settings->by != BY_THREAD)))
		return error_usage("--by %s cannot be combined with %s, which shows functions",
		                   grouping_names[settings->by],
		                   shows_neighbours ? "--callers or --callees" : "--tree");
	return NULL;
}

static struct error *gather_tree(struct query *query, const struct report_settings *settings, struct parts *parts)
{
	const struct catalog *catalog = query_catalog(query);
	parts->tree = call_tree_create(catalog);
	TRY(function_table_with_tree(query, parts->tree, &parts->functions));
	const char *name = settings->callers ? settings->callers : settings->callees;
	if (!name)
		return NULL;

	AUTO(call_tree_free) struct call_tree *whole = TAKE(parts->tree);
	string_id function;
	TRY(neighbours_find_function(whole, catalog, name, &function));
	parts->tree = (settings->callers ? neighbours_callers : neighbours_callees)(whole, catalog, function);
	return NULL;
}

static struct error *gather(struct query *query, const struct report_settings *settings, struct parts *parts)
{
	if (settings->by == BY_FUNCTION && (settings->tree || settings->callers || settings->callees))
		return gather_tree(query, settings, parts);
	TRY(function_table_of_query(query, settings->by, &parts->functions));
	if (settings->tree)
		return call_tree_of_query(query, true, &parts->tree);

	enum profile_kind kind = query_profile(query)->kind;
	if (settings->by == BY_FUNCTION && kind == PROFILE_LOCK)
		return wait_table_of_query(query, parts->limit, &parts->waits);
	if (settings->by == BY_FUNCTION && (kind == PROFILE_WALL || kind == PROFILE_OFF_CPU))
		return wait_table_of_query(query, MIN(parts->limit, WAIT_PLACE_LIMIT), &parts->waits);
	return NULL;
}

static struct tree_report tree_report_of(const struct parts *parts, const struct report_settings *settings,
                                         double min_percent)
{
	return (struct tree_report){ .tree = parts->tree,
		                     .whole = parts->functions->total[FIGURE_WEIGHT],
		                     .least = (double)call_tree_node(parts->tree, CALL_TREE_ROOT)->total * min_percent /
		                              100,
		                     .is_inverted = settings->callers };
}

static void print_text(const struct page *page, const struct query *query, const struct report_settings *settings,
                       const struct parts *parts)
{
	summary_print_text(page, query, parts->functions);
	if (parts->tree) {
		struct tree_report report = tree_report_of(parts, settings, settings->min_percent);
		tree_print_text(page, query, &report);
		return;
	}
	if (parts->waits)
		waits_print_text(page, parts->waits, parts->functions->total[FIGURE_WEIGHT]);
	/* The functions of lock waits are the same few in the C library and the kernel. */
	if (!parts->waits || query_profile(query)->kind != PROFILE_LOCK)
		functions_print_text(page, query, parts->functions, settings->by, parts->limit);
}

static void write_json(struct json *json, const struct query *query, const struct invocation *invocation,
                       const struct parts *parts)
{
	const struct report_settings *settings = invocation->settings;
	json_begin_object(json, NULL);
	summary_write_json(json, query, parts->functions);
	functions_write_json(json, query, parts->functions, parts->limit);
	if (parts->waits)
		waits_write_json(json, query, parts->waits);
	if (parts->tree) {
		struct tree_report report =
			tree_report_of(parts, settings, invocation_has(invocation, "min") ? settings->min_percent : 0);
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
	__attribute__((cleanup(parts_deinit))) struct parts parts = {
		.limit = result_row_limit(invocation, &settings->result, settings->limit)
	};
	TRY(gather(reading.query, settings, &parts));

	AUTO_RESULT struct result result = { 0 };
	TRY(result_open(&result, &settings->result));
	if (result.json)
		write_json(result.json, reading.query, invocation, &parts);
	else
		print_text(&result.page, reading.query, settings, &parts);
	return result_commit(&result);
}

const struct command report_command = {
	.name = "report",
	.summary = "Functions by self and total weight, call trees, and locks",
	.usage = "[OPTIONS] [FILE...]",
	.description =
		"Self is what a function used itself, and total includes what it called; Kernel is the part of "
		"the total that ran in the kernel. Recursion is counted once. Every recorded event has a column.\n"
		"With --profile wall or off-cpu it also lists where threads waited, and with --profile lock each "
		"contended lock with its waiters and releasers.",
	.examples = { { "spperf report", "The hottest functions" },
	              { "spperf report --callers malloc", "Who calls malloc" },
	              { "spperf report --span request --profile wall --tree", "Where requests spend their time" },
	              { "spperf report --profile lock", "Contended locks" } },
	.operands = OPERANDS_RECORDINGS,
	.groups = { { "Options", options, 0 },
	            RESULT_GROUP(struct report_settings, result),
	            READING_GROUP(struct report_settings, reading) },
	.settings_bytes = sizeof(struct report_settings),
	.run = run,
};
