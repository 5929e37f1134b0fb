#include "report/coincidences.h"

#include <math.h>
#include <string.h>

#include "report/wording.h"

/* The most other threads, counters or marks that the text lists. JSON has them all. */
#define PRINTED_LIMIT 6

#define AMOUNT_COLUMNS 11

/* Prints the start of a row, in the columns that the causes have. Returns the columns used. */
static size_t print_figures(const struct printer *printer, const struct explanation *explanation, const char *amount,
                            uint64_t hits)
{
	struct quantity slow_count = format_count(explanation->slow_count);
	AUTO_FREE char *padded = format_string("%*s", AMOUNT_COLUMNS, amount);
	AUTO_FREE char *share =
		format_string("  %*s of %s  ", (int)strlen(slow_count.text), format_count(hits).text, slow_count.text);
	size_t column = printer_put(printer, STYLE_WARNING, padded, SIZE_MAX);
	return column + printer_put(printer, STYLE_DIM, explanation->slow_count > 1 ? share : "  ", SIZE_MAX);
}

static void print_more(const struct printer *printer, size_t count)
{
	if (count > PRINTED_LIMIT)
		printer_paragraph(printer, STYLE_DIM, 4, "and %zu more (--json shows all)", count - PRINTED_LIMIT);
}

static void print_other_thread(const struct printer *printer, const struct catalog *catalog,
                               const struct explanation *explanation, const struct other_thread *other)
{
	enum measure measure = explanation->measure;
	size_t column =
		print_figures(printer, explanation, format_amount(measure, (double)other->amount).text, other->hits);
	const char *phrase = measure == MEASURE_BYTES ? "allocated" : "events";
	const struct runtime_state *state = other->path.state;
	if (measure == MEASURE_NANOSECONDS)
		phrase = state && other->kind != ACTIVITY_RUNQUEUE ? state->phrase : activity_phrase(other->kind);
	AUTO_FREE char *path = describe_call_path(&other->path, true, CALL_PATH_COLUMNS);
	printer_continue(printer, STYLE_PLAIN, column, "%s in %s", phrase, path);

	AUTO_FREE char *thread = describe_thread(catalog, other->thread);
	AUTO_FREE char *more = other->more_threads ? format_string(" and %zu more", other->more_threads) : NULL;
	AUTO_FREE char *span = other->span ? format_string(", in span %s", other->span) : NULL;
	AUTO_FREE char *tag =
		other->tag ? format_string(" (%s%s)", other->hits > 1 ? "such as " : "", other->tag) : NULL;
	printer_paragraph(printer, STYLE_PLAIN, column, "on %s%s%s%s%s", thread_noun(catalog, other->thread), thread,
	                  more ?: "", span ?: "", tag ?: "");
	if (other->is_tentative)
		printer_paragraph(printer, STYLE_DIM, column, "seen too few times to rule out chance");
}

/* Returns a new string. Whole numbers have their thousands separated, and others have four significant digits. */
static char *describe_value(double value)
{
	if (fabs(value) < 1e15 && (value == round(value) || fabs(value) >= 1000))
		return format_string("%s%s", value < 0 ? "-" : "", format_count(round_weight(fabs(value))).text);
	return format_string("%.4g", value);
}

static void print_counter(const struct printer *printer, const struct explanation *explanation,
                          const struct counter_difference *counter)
{
	AUTO_FREE char *slow = describe_value(counter->slow_value);
	AUTO_FREE char *typical = describe_value(counter->typical_value);
	printer_continue(printer, STYLE_PLAIN, print_figures(printer, explanation, "counter", counter->hits),
	                 "%s was %s, and is typically %s", counter->name, slow, typical);
}

/* Returns a new string such as "once" or "12 times". */
static char *describe_times(double count)
{
	uint64_t rounded = round_weight(count);
	return rounded == 1 ? copy_string("once") : format_string("%s times", format_count(rounded).text);
}

static char *describe_typical_marks(double count)
{
	if (count <= 0)
		return copy_string("in no typical instance");
	if (count < 0.67)
		return format_string("once in %s typical instances", format_count(round_weight(1 / count)).text);
	AUTO_FREE char *times = describe_times(count);
	return format_string("%s in a typical instance", times);
}

static void print_mark(const struct printer *printer, const struct catalog *catalog,
                       const struct explanation *explanation, const struct mark_difference *mark)
{
	AUTO_FREE char *slow = describe_times(mark->slow_count);
	AUTO_FREE char *typical = describe_typical_marks(mark->typical_count);
	printer_continue(printer, STYLE_PLAIN, print_figures(printer, explanation, "mark", mark->hits),
	                 "\"%s\" came %s%s (thread %s), and %s", mark->name, slow, mark->hits > 1 ? " in each" : "",
	                 catalog_thread_name(catalog, mark->thread), typical);
}

void coincidences_print_text(const struct printer *printer, const struct catalog *catalog,
                             const struct explanation *explanation)
{
	const struct coincidences *found = &explanation->coincidences;
	if (found->other_threads)
		printer_heading(printer, "Meanwhile, on other threads (a coincidence in time, not a proven cause)");
	for (size_t i = 0; i < MIN(arrlenu(found->other_threads), PRINTED_LIMIT); i++)
		print_other_thread(printer, catalog, explanation, &found->other_threads[i]);
	print_more(printer, arrlenu(found->other_threads));

	if (found->counters || found->marks)
		printer_heading(printer, "Counters and marks that differ");
	for (size_t i = 0; i < MIN(arrlenu(found->counters), PRINTED_LIMIT); i++)
		print_counter(printer, explanation, &found->counters[i]);
	print_more(printer, arrlenu(found->counters));
	for (size_t i = 0; i < MIN(arrlenu(found->marks), PRINTED_LIMIT); i++)
		print_mark(printer, catalog, explanation, &found->marks[i]);
	print_more(printer, arrlenu(found->marks));
}

static void write_thread(struct json *json, const struct catalog *catalog, thread_id id)
{
	json_unsigned(json, "pid", catalog_thread(catalog, id)->pid);
	write_tid_json(json, catalog_thread(catalog, id));
	json_string(json, "thread", catalog_thread_name(catalog, id));
}

static void write_other_thread(struct json *json, const struct catalog *catalog, const struct other_thread *other)
{
	json_begin_object(json, NULL);
	write_thread(json, catalog, other->thread);
	json_unsigned(json, "more_threads", other->more_threads);
	json_string(json, "kind", activity_names[other->kind]);
	write_call_path_json(json, "stack", &other->path);
	json_string(json, "call", other->path.call);
	json_string(json, "span", other->span);
	json_string(json, "tag", other->tag);
	json_unsigned(json, "instances", other->hits);
	json_unsigned(json, "amount", other->amount);
	json_unsigned(json, "usual_amount", other->usual_amount);
	json_double(json, "chance", other->chance);
	json_bool(json, "tentative", other->is_tentative);
	json_end_object(json);
}

static void write_counter(struct json *json, const struct counter_difference *counter)
{
	json_begin_object(json, NULL);
	json_string(json, "name", counter->name);
	json_unsigned(json, "pid", counter->pid);
	json_unsigned(json, "instances", counter->hits);
	json_double(json, "slow_value", counter->slow_value);
	json_double(json, "typical_value", counter->typical_value);
	json_end_object(json);
}

static void write_mark(struct json *json, const struct catalog *catalog, const struct mark_difference *mark)
{
	json_begin_object(json, NULL);
	json_string(json, "name", mark->name);
	write_thread(json, catalog, mark->thread);
	json_unsigned(json, "instances", mark->hits);
	json_double(json, "slow_per_instance", mark->slow_count);
	json_double(json, "typical_per_instance", mark->typical_count);
	json_end_object(json);
}

void coincidences_write_json(struct json *json, const struct catalog *catalog, const struct explanation *explanation)
{
	json_begin_array(json, "other_threads");
	FOR_EACH(other, explanation->coincidences.other_threads)
		write_other_thread(json, catalog, other);
	json_end_array(json);
	json_begin_array(json, "counters");
	FOR_EACH(counter, explanation->coincidences.counters)
		write_counter(json, counter);
	json_end_array(json);
	json_begin_array(json, "marks");
	FOR_EACH(mark, explanation->coincidences.marks)
		write_mark(json, catalog, mark);
	json_end_array(json);
}
