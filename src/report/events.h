/* Sampled events, as the reports show them beside CPU time. */
#pragma once

#include "base/json.h"
#include "model/session.h"
#include "report/table.h"

/* The session's sources that are worth a column beside CPU time, and the two that give instructions per cycle. */
struct event_columns {
	uint32_t count;
	uint32_t sources[SESSION_SOURCE_LIMIT];
	bool has_ipc;
	uint32_t instructions;
	uint32_t cycles;
};

struct event_columns event_columns_of(const struct session *session);

void add_event_columns(struct table *table, const struct session *session, const struct event_columns *columns);

/* Here and below, `events` has a figure for each of the session's sources. */
void add_event_cells(struct table *table, const struct event_columns *columns, const double *events);

/* Writes nothing where only CPU time was recorded. */
void write_events_json(struct json *json, const struct session *session, const char *events_key, const char *ipc_key,
                       const double *events);

/* The footnote to the columns that are marked with a star, if there are any. */
void print_multiplexing(const struct page *printer, const struct session *session);
