#include "report/spans.h"

#include "cli/reading.h"
#include "cli/result.h"
#include "query/resolve.h"

struct spans_settings {
	bool tree;
	uint64_t limit;
	uint64_t slowest;
	uint64_t tags;
	struct result_settings result;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "tree", OPTION_FLAG(struct spans_settings, tree), .help = "Show each span under the spans that enclose it" },
	{ "limit", 'n', OPTION_INTEGER(struct spans_settings, limit, 0, 0), .value_name = "N", .default_text = "50",
	  .help = "List at most this many spans; 0 lists all" },
	{ "slowest", OPTION_INTEGER(struct spans_settings, slowest, 0, 1000), .value_name = "N", .default_text = "5",
	  .help = "How many of the slowest instances to list" },
	{ "tags", OPTION_INTEGER(struct spans_settings, tags, 0, TAG_LIMIT), .value_name = "N", .default_text = "10",
	  .help = "How many tags or routes to list for each span, by their total time" },
	{ 0 },
};

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct spans_settings *settings = invocation->settings;
	AUTO_READING struct reading reading = { 0 };
	TRY(reading_open(&reading, &settings->reading, invocation->operands, invocation->operand_count));
	AUTO(span_table_free) struct span_table *table = NULL;
	struct span_table_options wanted = { .as_tree = settings->tree,
		                             .slowest = settings->slowest,
		                             .with_tags = settings->tags > 0,
		                             .with_routes = settings->tags > 0,
		                             .omits_request_tags = !settings->result.json };
	TRY(span_table_of_query(reading.query, wanted, &table));
	if (!table->rows && !settings->reading.selection.span)
		query_notice(reading.query, "%s",
		             describe_lack_of_spans(query_catalog(reading.query), query_selection(reading.query)));
	AUTO_FREE char *undecided = describe_undecided_spans(query_catalog(reading.query));
	if (undecided)
		query_notice(reading.query, "%s", undecided);

	AUTO_RESULT struct result result = { 0 };
	TRY(result_open(&result, &settings->result));
	struct spans_limits limits = { result_row_limit(invocation, &settings->result, settings->limit),
		                       settings->slowest, settings->tags };
	if (result.json)
		spans_write_json(result.json, reading.query, table, limits);
	else
		spans_print_text(&result.printer, reading.query, table, limits);
	return result_commit(&result);
}

const struct command spans_command = {
	.name = "spans",
	.summary = "Count, total, self time and percentiles of each span",
	.usage = "[OPTIONS] [FILE...]",
	.description = "Lists the spans by their total time, then what the samples inside them add up to, the slowest "
		       "instances, and the time for each tag. Requests and calls are listed by route, with the ids in "
		       "their paths folded.\n"
		       "Self time excludes nested spans. A span that began before the selected time, or was still open "
		       "at its end, "
		       "lasted at least as long as is shown. A span that lost its end is counted, but left "
		       "out of the percentiles.",
	.examples = { { "spperf spans --tree", "Show how spans are nested" },
	              { "spperf spans --span request --pick p99", "What the slowest 1% of requests consist of" },
	              { "spperf spans --tree --tag 'GET /users/{id}'", "The requests of one route, and their calls" },
	              { "spperf spans --profile alloc", "Bytes allocated inside each span" } },
	.operands = OPERANDS_RECORDINGS,
	.groups = { { "Options", options, 0 },
	            RESULT_GROUP(struct spans_settings, result),
	            READING_GROUP(struct spans_settings, reading) },
	.settings_bytes = sizeof(struct spans_settings),
	.run = run,
};
