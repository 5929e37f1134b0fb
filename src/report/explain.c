#include "report/explain.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "report/table.h"
#include "report/wording.h"

/* The first holder of a lock is always named. A further one is named if it has at least this share of the blame. */
#define NAMED_HOLDER_SHARE 0.2

#define EXCESS_COLUMNS 11

static bool is_slow_lower_bound(const struct explanation *explanation)
{
	return explanation->slow_count ? explanation->slow_lower_bound_count > 0 : explanation->is_max_lower_bound;
}

static void print_summary(const struct printer *printer, const struct explanation *explanation)
{
	struct quantity count = format_count(explanation->count);
	AUTO_FREE char *typical = explanation->has_typical
	                                  ? format_string("typical %s", format_duration(explanation->typical_ns).text)
	                                  : copy_string("none complete");
	struct quantity slow = format_length(explanation->slow_count ? explanation->slow_ns : explanation->max_ns,
	                                     is_slow_lower_bound(explanation));
	if (!explanation->count)
		printer_paragraph(printer, STYLE_BOLD, 0, "%s: no instance has a known length here", explanation->span);
	else if (explanation->slow_count > 1)
		printer_paragraph(printer, STYLE_BOLD, 0, "%s: %s instances, %s, the %s slowest %s on average",
		                  explanation->span, count.text, typical, format_count(explanation->slow_count).text,
		                  slow.text);
	else
		printer_paragraph(printer, STYLE_BOLD, 0, "%s: %s instance%s, %s, %s %s", explanation->span, count.text,
		                  plural(explanation->count), typical,
		                  explanation->slow_count && explanation->slow_ns != explanation->max_ns
		                          ? "the picked one"
		                          : "the slowest",
		                  slow.text);
}

static void print_holder(const struct printer *printer, size_t column, const struct stack_group *holder, bool is_first)
{
	AUTO_FREE char *threads = describe_threads(holder);
	AUTO_FREE char *who = format_string("%s by thread %s", is_first ? "released" : "or", threads);
	if (!holder->path.names) {
		printer_paragraph(printer, STYLE_PLAIN, column, "%s", who);
		return;
	}
	bool was_running = holder->activity == ACTIVITY_CPU;
	AUTO_FREE char *path = describe_call_path(&holder->path, false, CALL_PATH_COLUMNS);
	printer_paragraph(printer, STYLE_PLAIN, column, "%s, which was in %s%s%s", who, path,
	                  was_running ? "" : ", mostly ", was_running ? "" : activity_phrase(holder->activity));
}

/* Whether `other` is the same thread in nearly the same call path as `first`, so that naming it would add nothing. */
static bool repeats_first_holder(const struct stack_group *first, const struct stack_group *other)
{
	size_t shared = 0, length = MIN(arrlenu(first->path.names), arrlenu(other->path.names));
	while (shared < length && first->path.names[shared] == other->path.names[shared])
		shared++;
	return first->thread_name == other->thread_name && shared >= first->path.first_shown + 2 &&
	       shared + 1 >= length;
}

static void print_holders(const struct printer *printer, size_t column, const struct cause *cause)
{
	ARRAY(const struct stack_group) holders = cause->holders;
	if (!holders)
		printer_paragraph(printer, STYLE_DIM, column, "no thread was seen to release it: %s",
		                  cause->is_lower_bound ? "it may still be held" : "the wait may have timed out");
	double total = 0;
	FOR_EACH(holder, holders)
		total += (double)holder->weight;
	FOR_EACH(holder, holders) {
		if (holder == holders ||
		    ((double)holder->weight >= NAMED_HOLDER_SHARE * total && !repeats_first_holder(holders, holder)))
			print_holder(printer, column, holder, holder == holders);
	}
}

static const char *phrase_of(const struct explanation *explanation, const struct cause *cause)
{
	if (explanation->measure == MEASURE_NANOSECONDS)
		return activity_phrase(cause->kind);
	return explanation->measure == MEASURE_BYTES ? "allocated" : "events";
}

static char *describe_cause_path(const struct cause *cause, size_t columns)
{
	return describe_call_path(&cause->path, cause->kind != ACTIVITY_RUNQUEUE, columns);
}

static bool reads_like_another(const struct explanation *explanation, const struct cause *cause, size_t columns)
{
	AUTO_FREE char *text = describe_cause_path(cause, columns);
	FOR_EACH(other, explanation->causes) {
		if (other == cause || other->kind != cause->kind)
			continue;
		AUTO_FREE char *other_text = describe_cause_path(other, columns);
		if (strcmp(text, other_text) == 0)
			return true;
	}
	return false;
}

/*
 * Describes a cause's call path. If shortening makes it read the same as that of another cause, it gets more columns
 * until the difference shows.
 */
static char *describe_distinct_path(const struct explanation *explanation, const struct cause *cause)
{
	size_t columns = CALL_PATH_COLUMNS;
	while (columns < 4 * CALL_PATH_COLUMNS && reads_like_another(explanation, cause, columns))
		columns += CALL_PATH_COLUMNS / 4;
	return describe_cause_path(cause, columns);
}

static void print_cause(const struct printer *printer, const struct explanation *explanation, const struct cause *cause)
{
	struct quantity slow_count = format_count(explanation->slow_count);
	bool is_rough = cause->samples && cause->samples < FEW_SAMPLES;
	AUTO_FREE char *excess = format_string("%s+%s", is_rough ? "~" : "",
	                                       format_amount(explanation->measure, (double)cause->excess).text);
	AUTO_FREE char *padded = format_string("%*s", EXCESS_COLUMNS, excess);
	AUTO_FREE char *hits = format_string("  %*s of %s  ", (int)strlen(slow_count.text),
	                                     format_count(cause->hits).text, slow_count.text);
	size_t column = printer_put(printer, STYLE_BAD, padded, SIZE_MAX);
	column += printer_put(printer, STYLE_DIM, explanation->slow_count > 1 ? hits : "  ", SIZE_MAX);

	if (cause->idle_span) {
		printer_continue(printer, STYLE_PLAIN, column, "not being worked on, in span %s", cause->idle_span);
		return;
	}
	const char *phrase = phrase_of(explanation, cause);
	const char *preposition = cause->is_remainder ? " elsewhere in " : " in ";
	AUTO_FREE char *path = describe_distinct_path(explanation, cause);
	printer_continue(printer, STYLE_PLAIN, column, "%s%s%s", phrase, cause->path.names ? preposition : "",
	                 cause->path.names ? path : "");
	if (cause->kind == ACTIVITY_LOCK)
		print_holders(printer, column, cause);
	if (cause->kind == ACTIVITY_RUNQUEUE)
		printer_paragraph(printer, STYLE_DIM, column, "ready to run, but preempted or throttled");
}

static void print_children(const struct printer *printer, const struct explanation *explanation)
{
	printer_heading(printer, "By the spans inside");
	AUTO(table_free) struct table *table = table_create(printer, 3);
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_DETAIL, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	FOR_EACH(child, explanation->children) {
		table_cell(table, STYLE_BAD, "+%s", format_duration(child->excess_ns).text);
		if (explanation->slow_count > 1)
			table_cell(table, STYLE_DIM, "%s of %s", format_count(child->hits).text,
			           format_count(explanation->slow_count).text);
		else
			table_text(table, "");
		table_text(table, child->name);
		if (child->slow_calls >= 1.5 * fmax(child->typical_calls, 1))
			table_cell(table, STYLE_PLAIN, "%s calls in place of %s",
			           format_count(round_weight(child->slow_calls)).text,
			           format_count(round_weight(child->typical_calls)).text);
		else
			table_text(table, "");
	}
	table_print(table);
}

static void print_slowest(const struct printer *printer, const struct catalog *catalog,
                          ARRAY(const struct span_instance) slowest)
{
	printer_heading(printer, arrlen(slowest) > 1 ? "Slowest instances" : "The instance");
	AUTO(table_free) struct table *table = table_create(printer, 4);
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	FOR_EACH(instance, slowest) {
		AUTO_FREE char *thread = describe_thread(catalog, instance->thread);
		table_text(table, format_length(instance->length_ns, instance->is_lower_bound).text);
		table_cell(table, STYLE_DIM, "at %s", format_time_offset(instance->start_ns).text);
		table_cell(table, STYLE_DIM, "%s", thread);
		table_text(table, instance->tag ? instance->tag : "");
	}
	table_print(table);
}

static void print_findings(const struct printer *printer, const struct explanation *explanation)
{
	print_summary(printer, explanation);
	if (explanation->causes)
		printer_blank_line(printer);
	FOR_EACH(cause, explanation->causes)
		print_cause(printer, explanation, cause);
	if (explanation->notices.lines)
		printer_blank_line(printer);
	FOR_EACH(notice, explanation->notices.lines)
		printer_paragraph(printer, STYLE_WARNING, 0, "%s", *notice);
}

void explain_print_text(const struct printer *printer, const struct catalog *catalog,
                        const struct explanation *explanation, const char *view_command)
{
	print_findings(printer, explanation);
	if (explanation->children)
		print_children(printer, explanation);
	if (explanation->slowest)
		print_slowest(printer, catalog, explanation->slowest);
	if (explanation->slowest && view_command) {
		printer_heading(printer, arrlen(explanation->slowest) > 1 ? "Open the worst one" : "Open it");
		/* The command is not wrapped, so that it can be pasted. */
		fprintf(printer->out, "    %s\n", view_command);
	}
	if (explanation->complete) {
		printer_heading(printer, "Among the complete instances alone");
		print_findings(printer, explanation->complete);
	}
}

static void write_cause(struct json *json, const struct explanation *explanation, const struct cause *cause)
{
	json_begin_object(json, NULL);
	json_string(json, "kind", activity_names[cause->kind]);
	write_call_path_json(json, "stack", &cause->path);
	json_string(json, "call", cause->path.call);
	json_unsigned(json, "excess_ns", explanation->measure == MEASURE_NANOSECONDS ? cause->excess : 0);
	json_unsigned(json, "excess", cause->excess);
	json_unsigned(json, "instances", cause->hits);
	json_unsigned(json, "samples", cause->samples);
	json_bool(json, "at_least", cause->is_lower_bound);
	if (cause->is_remainder)
		json_bool(json, "remainder", true);
	if (cause->idle_span)
		json_string(json, "idle_span", cause->idle_span);
	if (cause->kind == ACTIVITY_LOCK) {
		json_string(json, "waker_thread", cause->holders ? cause->holders->thread_name : NULL);
		write_call_path_json(json, "waker_stack",
		                     cause->holders ? &cause->holders->path : &(struct call_path){ 0 });
		write_groups_json(json, "wakers", cause->holders);
	}
	json_end_object(json);
}

static void write_child(struct json *json, const struct span_excess *child)
{
	json_begin_object(json, NULL);
	json_string(json, "name", child->name);
	json_unsigned(json, "excess_ns", child->excess_ns);
	json_unsigned(json, "instances", child->hits);
	json_bool(json, "at_least", child->is_lower_bound);
	json_double(json, "typical_calls", child->typical_calls);
	json_double(json, "slow_calls", child->slow_calls);
	json_end_object(json);
}

void explain_write_json(struct json *json, const char *key, const struct catalog *catalog,
                        const struct explanation *explanation, const char *view_command)
{
	static const char *const verdicts[EXPLAIN_VERDICT_END] = { "explained", "too_few_instances",
		                                                   "nothing_stands_out", "unexplained" };
	json_begin_object(json, key);
	json_string(json, "span", explanation->span);
	json_string(json, "verdict", verdicts[explanation->verdict]);
	json_unsigned(json, "count", explanation->count);
	json_unsigned(json, "slow_count", explanation->slow_count);
	json_unsigned(json, "typical_ns", explanation->typical_ns);
	json_unsigned(json, "slow_ns", explanation->slow_count ? explanation->slow_ns : explanation->max_ns);
	json_bool(json, "slow_at_least", is_slow_lower_bound(explanation));
	json_unsigned(json, "slow_at_least_count", explanation->slow_lower_bound_count);
	json_unsigned(json, "threshold_ns", explanation->threshold_ns);
	json_unsigned(json, "max_ns", explanation->max_ns);
	json_bool(json, "max_at_least", explanation->is_max_lower_bound);
	json_unsigned(json, "unexplained_ns", explanation->unexplained_ns);
	json_string(json, "unit", measure_names[explanation->measure]);
	json_begin_array(json, "causes");
	FOR_EACH(cause, explanation->causes)
		write_cause(json, explanation, cause);
	json_end_array(json);
	json_begin_array(json, "child_spans");
	FOR_EACH(child, explanation->children)
		write_child(json, child);
	json_end_array(json);
	write_instances_json(json, "slowest", catalog, explanation->slowest);
	json_begin_array(json, "notes");
	FOR_EACH(notice, explanation->notices.lines)
		json_string(json, NULL, *notice);
	json_end_array(json);
	if (explanation->complete)
		explain_write_json(json, "complete", catalog, explanation->complete, NULL);
	if (view_command)
		json_string(json, "view_command", view_command);
	json_end_object(json);
}
