#include "report/causes.h"

#include <string.h>

#include "report/hops.h"
#include "report/request_hops.h"
#include "report/wording.h"

#define EXCESS_COLUMNS 11

static char *describe_activity(const struct catalog *catalog, const struct explanation *explanation,
                               const struct cause *cause)
{
	if (explanation->measure != MEASURE_NANOSECONDS)
		return copy_string(explanation->measure == MEASURE_BYTES ? "allocated" : "events");
	AUTO_FREE char *state = describe_hop_state(catalog, cause, cause->hops);
	return cause->hops->hop.span.is_request ? describe_request(catalog, cause->hops, state) : TAKE(state);
}

static char *describe_cause_path(const struct cause *cause, size_t columns)
{
	return describe_call_path(&cause->path, cause->kind != ACTIVITY_RUNQUEUE, columns);
}

static bool reads_like_another(const struct explanation *explanation, const struct cause *cause, size_t columns)
{
	AUTO_FREE char *text = describe_cause_path(cause, columns);
	FOR_EACH(other, explanation->causes) {
		/* The causes that differ only in their roots have the same item. */
		if (other->item == cause->item || other->kind != cause->kind)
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

/* Call paths that read the same once they are shortened are printed once. `first` is the cause's own, or NULL. */
static void print_other_paths(const struct printer *printer, size_t column, const struct cause *cause,
                              const char *first)
{
	AUTO_FREE char *last = NULL;
	FOR_EACH(other, cause->other_paths) {
		AUTO_FREE char *earlier = last;
		last = describe_call_path(other, true, CALL_PATH_COLUMNS);
		if (strcmp(last, first ?: "") != 0 && strcmp(last, earlier ?: "") != 0)
			printer_paragraph(printer, STYLE_PLAIN, column, "or in %s", last);
	}
}

static char *describe_excess(const struct explanation *explanation, const struct cause *cause)
{
	bool is_rough = cause->samples && cause->samples < FEW_SAMPLES;
	return format_string("%s+%s", is_rough ? "~" : "",
	                     format_amount(explanation->measure, (double)cause->excess).text);
}

/* The first hops of a path, with their details, that read the same in an earlier cause. */
struct shared_hops {
	const struct cause *earlier;
	size_t hop_count;
	/* The range of their lines. */
	size_t start, end;
};

static size_t first_hop_line(ARRAY(const struct path_line) lines)
{
	size_t index = 0;
	while (index < arrlenu(lines) && !lines[index].is_hop)
		index++;
	return index;
}

/* A hop counts only if both paths go on to a further one, so a root is never shared. */
static struct shared_hops hops_shared_with(const struct catalog *catalog, ARRAY(const struct path_line) lines,
                                           const struct cause *earlier)
{
	ARRAY(struct path_line) others = describe_path(catalog, earlier);
	size_t start = first_hop_line(lines);
	struct shared_hops shared = { .earlier = earlier, .start = start, .end = start };
	for (size_t own = start, other = first_hop_line(others); own < arrlenu(lines) && other < arrlenu(others);
	     own++, other++) {
		if (own > start && lines[own].is_hop && others[other].is_hop) {
			shared.hop_count++;
			shared.end = own;
		}
		if (strcmp(lines[own].text, others[other].text) != 0)
			break;
	}
	path_lines_free(others);
	return shared;
}

static void print_path_line(const struct printer *printer, size_t column, struct path_line line)
{
	AUTO_FREE char *margin = format_string("%*s%s ", (int)column, "", line.is_hop ? "→" : " ");
	printer_continue(printer, line.is_hop ? STYLE_PLAIN : STYLE_DIM,
	                 printer_put(printer, STYLE_DIM, margin, SIZE_MAX), "%s", line.text);
}

static void print_reference(const struct printer *printer, size_t column, const struct explanation *explanation,
                            struct shared_hops shared)
{
	AUTO_FREE char *excess = describe_excess(explanation, shared.earlier);
	AUTO_FREE char *hops = shared.hop_count > 1 ? format_string("%zu hops", shared.hop_count) : copy_string("hop");
	AUTO_FREE char *text = format_string("the first %s of the %s cause above", hops, excess);
	print_path_line(printer, column, (struct path_line){ text, true });
}

static void print_path(const struct printer *printer, size_t column, const struct catalog *catalog,
                       const struct explanation *explanation, const struct cause *cause)
{
	ARRAY(struct path_line) lines = describe_path(catalog, cause);
	struct shared_hops longest = { 0 };
	for (const struct cause *earlier = explanation->causes; earlier < cause; earlier++) {
		struct shared_hops shared = hops_shared_with(catalog, lines, earlier);
		/* A reference in place of a single line would save nothing. */
		if (shared.end - shared.start > 1 && shared.end > longest.end)
			longest = shared;
	}
	for (size_t i = 0; i < arrlenu(lines); i++) {
		if (i < longest.start || i >= longest.end)
			print_path_line(printer, column, lines[i]);
		else if (i == longest.start)
			print_reference(printer, column, explanation, longest);
	}
	path_lines_free(lines);
}

void cause_print_text(const struct printer *printer, const struct catalog *catalog,
                      const struct explanation *explanation, const struct cause *cause)
{
	struct quantity slow_count = format_count(explanation->slow_count);
	AUTO_FREE char *excess = describe_excess(explanation, cause);
	AUTO_FREE char *padded = format_string("%*s", EXCESS_COLUMNS, excess);
	AUTO_FREE char *hits = format_string("  %*s of %s  ", (int)strlen(slow_count.text),
	                                     format_count(cause->hits).text, slow_count.text);
	size_t column = printer_put(printer, STYLE_BAD, padded, SIZE_MAX);
	column += printer_put(printer, STYLE_DIM, explanation->slow_count > 1 ? hits : "  ", SIZE_MAX);

	AUTO_FREE char *activity = describe_activity(catalog, explanation, cause);
	const char *preposition = cause->is_remainder ? " elsewhere in " : " in ";
	AUTO_FREE char *path =
		cause->path.names && !cause->idle_span ? describe_distinct_path(explanation, cause) : NULL;
	printer_continue(printer, STYLE_PLAIN, column, "%s%s%s", activity, path ? preposition : "", path ?: "");
	print_other_paths(printer, column, cause, path);
	print_path(printer, column, catalog, explanation, cause);
}

void cause_write_json(struct json *json, const struct catalog *catalog, const struct explanation *explanation,
                      const struct cause *cause)
{
	json_begin_object(json, NULL);
	json_string(json, "kind", activity_names[cause->kind]);
	write_call_path_json(json, "stack", &cause->path);
	json_string(json, "call", cause->path.call);
	write_source_json(json, &cause->path);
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
	if (cause->other_paths) {
		json_begin_array(json, "other_stacks");
		FOR_EACH(path, cause->other_paths)
			write_call_path_json(json, NULL, path);
		json_end_array(json);
	}
	write_hops_json(json, "path", catalog, cause);
	if (cause->has_scattered_roots)
		json_bool(json, "scattered_roots", true);
	json_end_object(json);
}
