#include "report/diff.h"

#include "base/array.h"
#include "cli/reading.h"
#include "cli/result.h"
#include "export/format.h"
#include "export/svg/diff.h"

/* The most regressions that are named on stderr. */
#define NAMED_REGRESSION_LIMIT 10

enum form {
	FORM_TEXT,
	FORM_SVG,
};

static const char *const form_names[] = { "text", "svg", NULL };

struct diff_settings {
	enum form form;
	enum basis per;
	double fail_above;
	uint64_t limit;
	struct result_settings result;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "per", OPTION_CHOICE(struct diff_settings, per), .choices = basis_names, .value_name = "BASIS",
	  .preset = "auto", .help = "How runs of different length are made comparable" },
	{ "fail-above", OPTION_PERCENT(struct diff_settings, fail_above),
	  .help = "Exit with 1 if a function or a span grew by more than this, beyond noise" },
	{ "format", 'f', OPTION_CHOICE(struct diff_settings, form), .choices = form_names, .value_name = "FORMAT",
	  .help = "Tables, or a flame graph that is coloured by change (the default for -o FILE.svg)" },
	{ "limit", 'n', OPTION_INTEGER(struct diff_settings, limit, 0, 0), .value_name = "N", .preset = "20",
	  .help = "The most functions, and spans, in text; 0 is all" },
	{ 0 },
};

static struct error *open_side(struct reading *reading, const struct invocation *invocation, size_t index)
{
	const struct diff_settings *settings = invocation->settings;
	reading->label = invocation->operands[index];
	struct error *error = reading_open(reading, &settings->reading, &invocation->operands[index], 1);
	/* An error from opening names the file already. */
	return reading->recording ? error_prefix(error, "%s", reading->label) : error;
}

/* A gate that passes because a recording is empty would hide that the benchmark did not run. */
static struct error *check_not_empty(const struct invocation *invocation, const struct comparison *comparison)
{
	bool has_spans[2] = { false, false };
	FOR_EACH(span, comparison->spans) {
		has_spans[0] |= span->old_count > 0;
		has_spans[1] |= span->new_count > 0;
	}
	const double totals[2] = { comparison->total.old, comparison->total.new };
	for (size_t i = 0; i < 2; i++) {
		if (totals[i] <= 0 && !has_spans[i])
			return error_new("cannot judge by --fail-above: nothing in %s is selected",
			                 invocation->operands[i]);
	}
	return NULL;
}

static struct error *fail_for(const struct query *query, ARRAY(const struct regression) regressions, double percent)
{
	size_t count = arrlenu(regressions);
	for (size_t i = 0; i < MIN(count, NAMED_REGRESSION_LIMIT); i++) {
		AUTO_FREE char *text = describe_regression(query_profile(query), &regressions[i]);
		print_notice("%s", text);
	}
	return count ? error_new("%zu regression%s above %g%%", count, count > 1 ? "s" : "", percent) : NULL;
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct diff_settings *settings = invocation->settings;
	if (settings->form == FORM_SVG && result_is_json(&settings->result))
		return error_usage("--format svg cannot be combined with --json or -o FILE.json");
	AUTO_READING struct reading new = { 0 }, old = { 0 };
	TRY(open_side(&old, invocation, 0));
	TRY(open_side(&new, invocation, 1));
	AUTO(comparison_free) struct comparison *comparison = NULL;
	TRY(comparison_create(old.query, new.query, settings->per, &comparison));
	AUTO_ARRAY(struct regression) regressions = NULL;
	if (invocation_has(invocation, "fail-above")) {
		TRY(check_not_empty(invocation, comparison));
		regressions = comparison_regressions(comparison, settings->fail_above);
	}

	AUTO_RESULT struct result result = { 0 };
	TRY(result_open(&result, &settings->result));
	size_t limit = result_row_limit(invocation, &settings->result, settings->limit);
	bool is_svg = invocation_has(invocation, "format") ? settings->form == FORM_SVG
	                                                   : path_has_ending(settings->result.output, ".svg");
	if (result.json)
		diff_write_json(result.json, new.query, comparison, regressions, limit);
	else if (is_svg)
		TRY(svg_write_diff(result.page.out, old.query, new.query, comparison->scale));
	else
		diff_print_text(&result.page, new.query, comparison, limit);
	TRY(result_commit(&result));
	return fail_for(new.query, regressions, settings->fail_above);
}

const struct command diff_command = {
	.name = "diff",
	.summary = "What got slower or faster, by function and by span",
	.usage = "[OPTIONS] OLD NEW",
	.description =
		"Compares two recordings, and marks with ~ what is within sampling noise. Functions are matched by "
		"name, so the program may have been rebuilt.\n"
		"The old weights are scaled to the new run. --per share compares each function's share of the "
		"whole; second, the weight per second recorded; instance, the weight per instance of --span; and "
		"run does not scale, for runs that did the same work. auto is instance if a span holds most of the "
		"weight, run if a large function kept its weight while its share changed, and otherwise share.",
	.examples = { { "spperf diff before.data after.data", "What changed" },
	              { "spperf diff before.data after.data -o diff.svg", "The same as a flame graph" },
	              { "spperf diff before.data after.data --span request --fail-above 10", "A gate for CI" } },
	.operands = OPERANDS_TWO_RECORDINGS,
	.groups = { { "Options", options, 0 },
	            RESULT_GROUP(struct diff_settings, result),
	            READING_GROUP(struct diff_settings, reading) },
	.settings_bytes = sizeof(struct diff_settings),
	.run = run,
};
