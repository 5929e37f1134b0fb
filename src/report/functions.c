#include "report/functions.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/text.h"
#include "model/command_line.h"
#include "report/events.h"
#include "report/wording.h"

static char *describe_activities(const struct function_table *table)
{
	char *text = copy_string("");
	for (enum activity activity = 0; activity < ACTIVITY_END; activity++) {
		if (table->activities[activity] <= 0)
			continue;
		AUTO_FREE char *earlier = text;
		text = format_string("%s%s %s %s", earlier, *earlier ? "," : ":",
		                     format_share(table->activities[activity], table->total[FIGURE_WEIGHT]).text,
		                     activity_phrase(activity));
	}
	return text;
}

static char *describe_total(const struct profile *profile, double total)
{
	static const char *const nouns[] = {
		[PROFILE_WALL] = "of wall time",
		[PROFILE_OFF_CPU] = "off the CPU",
		[PROFILE_CRITICAL_PATH] = "on the critical path",
		[PROFILE_LOCK] = "waiting for locks",
		[PROFILE_ALLOC] = "allocated",
		[PROFILE_LIVE] = "not freed",
	};
	struct quantity amount = format_amount(profile->measure, total);
	uint64_t units = profile_units(profile, round_weight(total));
	if (profile->kind == PROFILE_CPU)
		return format_string("%s of CPU time (%s sample%s)", amount.text, format_count(units).text,
		                     plural(units));
	return format_string("%s%s %s", profile->measure == MEASURE_NANOSECONDS ? "" : "About ", amount.text,
	                     profile->kind == PROFILE_EVENT ? profile->name : nouns[profile->kind]);
}

void summary_print_text(const struct printer *printer, const struct query *query, const struct function_table *table)
{
	const struct profile *profile = query_profile(query);
	double total = table->total[FIGURE_WEIGHT], kernel = table->total[FIGURE_KERNEL];
	if (total <= 0) {
		printer_paragraph(printer, STYLE_BOLD, 0, "The %s profile is empty in this selection.", profile->name);
		return;
	}
	AUTO_FREE char *amount = describe_total(profile, total);
	AUTO_FREE char *parts = NULL;
	if (profile_is_sampled(profile))
		parts = format_string(": %s user, %s kernel", format_share(total - kernel, total).text,
		                      format_share(kernel, total).text);
	else if (profile_is_wall_time(profile) || profile->kind == PROFILE_OFF_CPU)
		parts = describe_activities(table);
	AUTO_FREE char *scope = describe_span_scope(query);
	printer_paragraph(printer, STYLE_BOLD, 0, "%s%s%s%s", amount, scope ? " " : "", scope ? scope : "",
	                  parts ? parts : "");
}

void summary_write_json(struct json *json, const struct query *query, const struct function_table *table)
{
	const struct profile *profile = query_profile(query);
	double total = table->total[FIGURE_WEIGHT], kernel = table->total[FIGURE_KERNEL];
	json_string(json, "profile", profile->name);
	json_string(json, "unit", profile->unit);
	json_unsigned(json, "total", profile_units(profile, round_weight(total)));
	if (profile_is_sampled(profile)) {
		json_unsigned(json, "user", profile_units(profile, round_weight(total - kernel)));
		json_unsigned(json, "kernel", profile_units(profile, round_weight(kernel)));
	}
	if (profile->measure == MEASURE_NANOSECONDS) {
		json_unsigned(json, "total_ns", round_weight(total));
		json_begin_object(json, "kinds_ns");
		for (enum activity activity = 0; activity < ACTIVITY_END; activity++)
			json_unsigned(json, activity_names[activity], round_weight(table->activities[activity]));
		json_end_object(json);
	}
	write_events_json(json, query_session(query), "events", "ipc", table->total + FIGURE_EVENTS);
}

static const char *module_of(const struct catalog *catalog, frame_id frame)
{
	module_id module = catalog_function(catalog, catalog_frame(catalog, frame)->function)->module;
	return path_basename(catalog_string(catalog, catalog_module(catalog, module)->path));
}

/*
 * The event columns to show. Only a profile of samples has them: the rows of a profile of waits or bytes come from
 * other stacks than the events do. A single column that would repeat the profile is left out.
 */
static struct event_columns shown_events(const struct query *query)
{
	const struct profile *profile = query_profile(query);
	struct event_columns events = event_columns_of(query_session(query));
	bool repeats_profile =
		profile->kind == PROFILE_EVENT && events.count == 1 && events.sources[0] == profile->source;
	return profile_is_sampled(profile) && !repeats_profile ? events : (struct event_columns){ 0 };
}

/* An ellipsis takes three bytes but one column, so a text of more bytes than `columns` may fit. */
static char *shorten_command_line(const char *text, size_t columns)
{
	static const size_t spare_bytes = 8;
	if (text_columns(text) <= columns)
		return copy_string(text);
	for (size_t limit_bytes = columns + spare_bytes;; limit_bytes--) {
		char *shortened = command_line_shorten(text, limit_bytes);
		if (text_columns(shortened) <= columns || limit_bytes <= MAX(columns, COMMAND_LINE_LEAST_BYTES))
			return shortened;
		free(shortened);
	}
}

static void add_columns(struct table *table, const struct query *query, enum grouping grouping)
{
	static const char *const titles[BY_END] = { "Function", "Line", "Module", "Thread", "Process" };
	struct event_columns events = shown_events(query);
	table_column(table, COLUMN_NUMBER, "Self");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_NUMBER, "Total");
	table_column(table, events.count ? COLUMN_DETAIL : COLUMN_NUMBER, "%s", "");
	add_event_columns(table, query_session(query), &events);
	table_column(table, COLUMN_DETAIL, "Kernel");
	if (grouping == BY_PROCESS)
		table_column(table, COLUMN_NUMBER, "PID");
	table_column(table, COLUMN_TEXT, "%s", titles[grouping]);
	if (grouping == BY_PROCESS) {
		table_column(table, COLUMN_TEXT, "Command line");
		table_shorten_column(table, shorten_command_line);
	}
}

static void add_row(struct table *table, const struct query *query, const struct function_row *row, const double *whole)
{
	const struct profile *profile = query_profile(query);
	struct event_columns events = shown_events(query);
	table_text(table, format_share(row->self[FIGURE_WEIGHT], whole[FIGURE_WEIGHT]).text);
	table_cell(table, STYLE_DIM, "%s", format_amount(profile->measure, row->self[FIGURE_WEIGHT]).text);
	table_text(table, row->thread ? "" : format_share(row->total[FIGURE_WEIGHT], whole[FIGURE_WEIGHT]).text);
	table_cell(table, STYLE_DIM, "%s",
	           row->thread ? "" : format_amount(profile->measure, row->total[FIGURE_WEIGHT]).text);
	add_event_cells(table, &events, row->self + FIGURE_EVENTS);
	bool shows_kernel = profile_is_sampled(profile) && row->total[FIGURE_KERNEL] > 0;
	table_text(table, shows_kernel ? format_share(row->total[FIGURE_KERNEL], whole[FIGURE_WEIGHT]).text : "");

	const struct thread *thread = catalog_thread(query_catalog(query), row->thread);
	if (row->command_line) {
		table_cell(table, STYLE_PLAIN, "%" PRIu32, thread->pid);
		table_text(table, row->name);
		table_text(table, row->command_line);
	} else if (thread_is_goroutine(thread)) {
		table_cell(table, STYLE_PLAIN, "goroutine %" PRIu32 " (pid %" PRIu32 ")",
		           thread->tid - GOROUTINE_TID_BASE, thread->pid);
	} else if (row->thread) {
		table_cell(table, STYLE_PLAIN, "%s (tid %" PRIu32 ", pid %" PRIu32 ")", row->name, thread->tid,
		           thread->pid);
	} else {
		table_text(table, row->name);
	}
}

static bool is_listed(const struct query *query, const struct function_row *row)
{
	struct event_columns events = shown_events(query);
	bool has_any = row->total[FIGURE_WEIGHT] > 0;
	for (uint32_t i = 0; i < events.count; i++)
		has_any |= row->total[FIGURE_EVENTS + events.sources[i]] > 0;
	return has_any;
}

void functions_print_text(const struct printer *printer, const struct query *query,
                          const struct function_table *functions, enum grouping grouping, size_t limit)
{
	AUTO(table_free) struct table *table = table_create(printer, 0);
	add_columns(table, query, grouping);
	size_t count = 0;
	FOR_EACH(row, functions->rows) {
		if (is_listed(query, row) && count++ < limit)
			add_row(table, query, row, functions->total);
	}
	if (!count)
		return;
	printer_blank_line(printer);
	table_print(table);
	if (count > limit)
		print_rows_left_out(printer, count - limit);
	if (shown_events(query).count) {
		printer_paragraph(printer, STYLE_DIM, 0, "~ Estimated from samples, without callees.");
		print_multiplexing(printer, query_session(query));
	}
}

static void write_row(struct json *json, const struct query *query, const struct function_row *row)
{
	const struct catalog *catalog = query_catalog(query);
	const struct profile *profile = query_profile(query);
	json_begin_object(json, NULL);
	json_string(json, "name", row->name);
	json_unsigned(json, "self", profile_units(profile, round_weight(row->self[FIGURE_WEIGHT])));
	json_unsigned(json, "total", profile_units(profile, round_weight(row->total[FIGURE_WEIGHT])));
	if (profile_is_sampled(profile))
		json_unsigned(json, "kernel", profile_units(profile, round_weight(row->total[FIGURE_KERNEL])));
	if (row->command_line) {
		json_unsigned(json, "pid", catalog_thread(catalog, row->thread)->pid);
		if (*row->command_line)
			json_string(json, "command_line", row->command_line);
	} else if (row->thread) {
		json_unsigned(json, "pid", catalog_thread(catalog, row->thread)->pid);
		write_tid_json(json, catalog_thread(catalog, row->thread));
	} else {
		json_string(json, "module", module_of(catalog, row->frame));
	}
	write_events_json(json, query_session(query), "self_events", "self_ipc", row->self + FIGURE_EVENTS);
	write_events_json(json, query_session(query), "total_events", "total_ipc", row->total + FIGURE_EVENTS);
	json_end_object(json);
}

void functions_write_json(struct json *json, const struct query *query, const struct function_table *table,
                          size_t limit)
{
	json_begin_array(json, "functions");
	size_t count = 0;
	FOR_EACH(row, table->rows) {
		if (is_listed(query, row) && count++ < limit)
			write_row(json, query, row);
	}
	json_end_array(json);
}
