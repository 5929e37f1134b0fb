/* Shows the counts of sampled perf events, such as cycles or page faults, as extra columns and keys of a report. */
#pragma once

#include "base/json.h"
#include "model/session.h"
#include "report/table.h"

/* Which of the session's event sources get a column. Sources are given as indexes into `session->sources`. */
struct event_columns {
	uint32_t count;
	uint32_t sources[SESSION_SOURCE_LIMIT];
	/* Whether both instructions and cycles were sampled, so that instructions per cycle get a column too. */
	bool has_ipc;
	uint32_t instructions;
	uint32_t cycles;
};

struct event_columns event_columns_of(const struct session *session);

void add_event_columns(struct table *table, const struct session *session, const struct event_columns *columns);

/* Adds the cells of one row. `events` has a count for each of the session's event sources. */
void add_event_cells(struct table *table, const struct event_columns *columns, const double *events);

/*
 * Writes the counts in `events` as an object, and the instructions per cycle if they are known. Writes nothing if only
 * CPU time was sampled.
 */
void write_events_json(struct json *json, const struct session *session, const char *events_key, const char *ipc_key,
                       const double *events);

/* If any event was multiplexed, prints the footnote that explains the star in its column's title. */
void print_multiplexing(const struct printer *printer, const struct session *session);
