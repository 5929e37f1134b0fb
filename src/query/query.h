/*
 * A recording and a selection, run as a stream into a visitor: weighted stacks, paired spans, marks and counters.
 * Everything that reads a recording does it through here. A query can be run any number of times.
 *
 * Times count from the start of the recording. Each thread's calls come in the order of their end times, and so do
 * all calls for async spans; between threads there is no order, since a wait is known only when it is over.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "model/session.h"
#include "query/profile.h"
#include "query/selection.h"
#include "query/visitor.h"

struct recording;

struct query;

/* Fails if the selection names what the recording lacks. The recording must outlive the query. */
struct error *query_create(struct recording *recording, const struct selection *selection, struct query **out);
void query_free(struct query *query);
DEFINE_CLEANUP(struct query *, query_free)

/* The same recording and selection, but for another span (or none) and pick. Its notices go to `query`. */
struct error *query_derive(struct query *query, const char *span, enum pick pick, struct query **out);

struct error *query_run(struct query *query, const struct visitor *visitor);

struct recording *query_recording(const struct query *query);
const struct catalog *query_catalog(const struct query *query);
const struct session *query_session(const struct query *query);
const struct selection *query_selection(const struct query *query);
const struct profile *query_profile(const struct query *query);

/* From --from to --to, narrowed to the instance where --pick chose a single one. */
struct window query_window(const struct query *query);

/* What was dropped, closed or corrected in the runs so far, one line each: an array that the query owns. */
ARRAY(char *const) query_notices(const struct query *query);

/* Adds a notice, unless it is there already. */
PRINTF_LIKE(2) void query_notice(struct query *query, const char *format, ...);

/* For a run that gave no slice: says so, unless a notice gives the reason already. */
void query_notice_emptiness(struct query *query);
