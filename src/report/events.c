#include "report/events.h"

#include <string.h>

#include "query/profile.h"

struct event_columns event_columns_of(const struct session *session)
{
	struct event_columns columns = { 0 };
	bool has_instructions = false, has_cycles = false;
	for (uint32_t i = 0; i < session->source_count; i++) {
		const char *name = session->sources[i].name;
		if (!strcmp(name, "instructions")) {
			has_instructions = true;
			columns.instructions = i;
		} else if (!strcmp(name, "cycles") || !strcmp(name, "cpu-cycles")) {
			has_cycles = true;
			columns.cycles = i;
		}
		/*
		 * The source that measures CPU time gets no column if it is a clock, whose count would repeat the CPU
		 * time, or if it is the only source.
		 */
		bool is_time = session->source_count == 1 || strstr(name, "-clock");
		if (!session->sources[i].measures_cpu_time || !is_time)
			columns.sources[columns.count++] = i;
	}
	columns.has_ipc = has_instructions && has_cycles;
	return columns;
}

void add_event_columns(struct table *table, const struct session *session, const struct event_columns *columns)
{
	for (uint32_t i = 0; i < columns->count; i++) {
		const struct sample_source *source = &session->sources[columns->sources[i]];
		table_column(table, COLUMN_DETAIL, "~%s%s", source->name, source->multiplexed ? "*" : "");
	}
	if (columns->has_ipc)
		table_column(table, COLUMN_NUMBER, "~IPC");
}

void add_event_cells(struct table *table, const struct event_columns *columns, const double *events)
{
	for (uint32_t i = 0; i < columns->count; i++)
		table_text(table, format_amount(MEASURE_EVENTS, events[columns->sources[i]]).text);
	if (!columns->has_ipc)
		return;
	if (events[columns->instructions] > 0 && events[columns->cycles] > 0)
		table_cell(table, STYLE_PLAIN, "%.2f", events[columns->instructions] / events[columns->cycles]);
	else
		table_text(table, "-");
}

void write_events_json(struct json *json, const struct session *session, const char *events_key, const char *ipc_key,
                       const double *events)
{
	struct event_columns columns = event_columns_of(session);
	if (!columns.count)
		return;
	json_begin_object(json, events_key);
	for (uint32_t i = 0; i < session->source_count; i++)
		json_unsigned(json, session->sources[i].name, round_weight(events[i]));
	json_end_object(json);
	if (columns.has_ipc)
		json_double(json, ipc_key, events[columns.instructions] / events[columns.cycles]);
}

void print_multiplexing(const struct printer *printer, const struct session *session)
{
	bool any = false;
	for (uint32_t i = 0; i < session->source_count; i++)
		any |= session->sources[i].multiplexed;
	if (any)
		printer_paragraph(printer, STYLE_DIM, 0,
		                  "* Multiplexed: scaled up from the time that it had a hardware counter.");
}
