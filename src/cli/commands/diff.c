#include "report/diff.h"

#include "base/array.h"
#include "cli/reading.h"
#include "cli/result.h"
#include "export/format.h"
#include "export/svg/diff.h"

/* The most regressions that are named on stderr. */
#define NAMED_REGRESSION_LIMIT 10

enum diff_format {
	DIFF_FORMAT_TEXT,
	DIFF_FORMAT_SVG,
};

static const char *const format_names[] = { "text", "svg", NULL };

struct diff_settings {
	enum diff_format format;
	enum basis per;
	double fail_above;
	uint64_t limit;
	struct result_settings result;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "per", OPTION_CHOICE(struct diff_settings, per), .choices = basis_names, .value_name = "BASIS",
	  .default_text = "auto", .help = "How to scale runs of different length so that they can be compared" },
	{ "fail-above", OPTION_PERCENT(struct diff_settings, fail_above),
	  .help = "Exit with 1 if the profile, a function or a span grew by more than this and by more than "
	          "sampling noise, or if the recordings cannot show whether it did" },
	{ "format", 'f', OPTION_CHOICE(struct diff_settings, format), .choices = format_names, .value_name = "FORMAT",
	  .help = "Write tables, or a flame graph coloured by change (the default for -o FILE.svg)" },
	{ "limit", 'n', OPTION_INTEGER(struct diff_settings, limit, 0, 0), .value_name = "N", .default_text = "20",
	  .help = "List at most this many functions, call paths and spans each; 0 lists all" },
	{ 0 },
};

static struct error *report_gate(const struct query *query, const struct gate *gate, double percent)
{
	FOR_EACH(caveat, gate->caveats.lines)
		print_notice("%s", *caveat);
	size_t count = arrlenu(gate->regressions);
	for (size_t i = 0; i < MIN(count, NAMED_REGRESSION_LIMIT); i++) {
		AUTO_FREE char *text = describe_regression(query_profile(query), &gate->regressions[i]);
		print_notice("%s", text);
	}
	struct error *error = count ? error_new("%zu regression%s above %g%%", count, plural(count), percent) : NULL;
	FOR_EACH(obstacle, gate->obstacles.lines) {
		if (error)
			print_warning("%s", *obstacle);
		else
			error = error_new("cannot judge by --fail-above: %s", *obstacle);
	}
	return error;
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct diff_settings *settings = invocation->settings;
	if (settings->format == DIFF_FORMAT_SVG && result_is_json(&settings->result))
		return error_usage("--format svg cannot be combined with --json or -o FILE.json");
	AUTO_READING struct reading new = { 0 }, old = { 0 };
	TRY(reading_open_pair(&old, &new, &settings->reading, invocation->operands));
	AUTO(comparison_free) struct comparison *comparison = NULL;
	TRY(comparison_create(old.query, new.query, settings->per, &comparison));
	__attribute__((cleanup(diff_tree_deinit))) struct diff_tree diff;
	TRY(diff_tree_init(&diff, old.query, new.query, comparison->scale));
	__attribute__((cleanup(gate_deinit))) struct gate gate = { 0 };
	if (invocation_has(invocation, "fail-above"))
		gate = gate_judge(comparison, (struct gate_input){ old.query, invocation->operands[0] },
		                  (struct gate_input){ new.query, invocation->operands[1] }, settings->fail_above);

	AUTO_RESULT struct result result = { 0 };
	TRY(result_open(&result, &settings->result));
	size_t limit = result_row_limit(invocation, &settings->result, settings->limit);
	bool is_svg = invocation_has(invocation, "format") ? settings->format == DIFF_FORMAT_SVG
	                                                   : path_has_suffix(settings->result.output, ".svg");
	if (result.json)
		diff_write_json(result.json, new.query, comparison, &diff, &gate, limit);
	else if (is_svg)
		svg_write_diff(result.printer.out, &diff, new.query);
	else
		diff_print_text(&result.printer, new.query, comparison, &diff, limit);
	TRY(result_commit(&result));
	return report_gate(new.query, &gate, settings->fail_above);
}

const struct command diff_command = {
	.name = "diff",
	.summary = "What got slower or faster, by function and by span",
	.usage = "[OPTIONS] OLD NEW",
	.description = "Compares two recordings, and marks with ~ the changes that are within sampling noise. "
		       "Functions are matched by name, so the program may have been rebuilt.\n"
		       "--per says how the old weights are scaled to the new run. `share` compares each function's "
		       "share of the total. `second` compares the weight per second recorded. `instance` compares the "
		       "weight per instance of --span. `run` does not scale, and suits runs that did the same work. "
		       "`auto` chooses `instance` if a span holds most of the weight, `run` if both recordings cover "
		       "a command from start to exit or a large function kept its weight while its share changed, and "
		       "otherwise `share`.",
	.examples = { { "spperf diff before.data after.data", "Show what changed" },
	              { "spperf diff before.data after.data -o diff.svg", "Draw the changes as a flame graph" },
	              { "spperf diff before.data after.data --span request --fail-above 10",
	                "Fail a CI job if requests became more than 10% slower" } },
	.operands = OPERANDS_TWO_RECORDINGS,
	.groups = { { "Options", options, 0 },
	            RESULT_GROUP(struct diff_settings, result),
	            READING_GROUP(struct diff_settings, reading) },
	.settings_bytes = sizeof(struct diff_settings),
	.run = run,
};
