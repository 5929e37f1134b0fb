#include "cli/record_summary.h"

#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "report/losses.h"

#define LISTED_MODULE_LIMIT 6

static void print_count(FILE *out, uint64_t count, const char *noun)
{
	fprintf(out, ", %s %s%s", format_count(count).text, noun, plural(count));
}

static char *describe_totals(const struct totals *totals)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	const struct session *session = &totals->session;
	fprintf(out, "%s: %s sample%s", format_duration(session->end_ns - session->start_ns).text,
	        format_count(totals->samples).text, plural(totals->samples));
	/* Rounded down, so that 100% means all. */
	if (totals->samples)
		fprintf(out, " (%.1f%% with complete stacks)",
		        floor(1000.0 * (double)totals->complete_samples / (double)totals->samples) / 10);
	print_count(out, totals->spans, "span");
	if (session->features & FEATURE_OFF_CPU)
		print_count(out, totals->waits, "wait");
	if (session->features & FEATURE_ALLOCATIONS)
		print_count(out, totals->allocations, "sampled allocation");
	AUTO_FREE char *losses = summarize_losses(session);
	fprintf(out, ", %s", losses);
	fclose(out);
	return text;
}

void print_record_status(struct capture *capture)
{
	if (!is_terminal(stderr))
		return;
	struct totals totals;
	capture_totals(capture, &totals);
	AUTO_FREE char *text = describe_totals(&totals);
	print_status("%s", text);
	totals_deinit(&totals);
}

static void print_unnamed_modules(ARRAY(char *const) paths)
{
	AUTO_FREE char *list = NULL;
	size_t length, count = arrlenu(paths);
	FILE *out = open_memstream(&list, &length);
	for (size_t i = 0; i < MIN(count, LISTED_MODULE_LIMIT); i++)
		fprintf(out, "%s%s", i ? ", " : "", path_basename(paths[i]));
	if (count > LISTED_MODULE_LIMIT)
		fprintf(out, " and %zu more", count - LISTED_MODULE_LIMIT);
	fclose(out);
	if (count)
		print_line("Without symbols: %s (spperf info names the missing debug files)", list);
}

void print_losses(const struct session *session)
{
	ARRAY(char *) losses = describe_losses(session);
	FOR_EACH(loss, losses)
		print_warning("%s", *loss);
	strings_free(losses);
}

void print_record_summary(const struct totals *totals)
{
	AUTO_FREE char *text = describe_totals(totals);
	print_line("Recorded %s", text);
	print_losses(&totals->session);
	if (!totals->samples && !totals->waits)
		print_notice("no samples: the target was idle, or ended at once (--off-cpu records its waits)");
	print_unnamed_modules(totals->unnamed_modules);
}

void print_next_steps(const struct totals *totals, const char *operand)
{
	const char *space = *operand ? " " : "";
	print_line("Next: spperf export%s%s   (or spperf %s%s%s)", space, operand, totals->spans ? "explain" : "report",
	           space, operand);
}

struct error *report_result(const struct totals *totals, const char *wanted_path, const char *path, const char *size)
{
	if (strcmp(path, "-") == 0)
		return NULL;
	print_line("Wrote %s (%s)", path, size);
	AUTO_FREE char *quoted = text_shell_word(path);
	print_next_steps(totals, strcmp(path, DEFAULT_RECORDING) == 0 ? "" : quoted);
	return strcmp(path, wanted_path) == 0 ? NULL
	                                      : error_new("the recording is in %s, and not in %s", path, wanted_path);
}
