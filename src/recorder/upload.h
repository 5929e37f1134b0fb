/*
 * Sends recordings to a Grafana Pyroscope server (docs/pyroscope.md). A client runs a query, encodes the result as
 * pprof profiles that fit the server's limits, and hands them to remote/. Except for pyroscope_cancel(), only one
 * thread at a time may use a client.
 */
#pragma once

#include "query/query.h"
#include "remote/pyroscope.h"

struct pyroscope;

/*
 * Checks the settings and reads the credentials, without contacting the server. The client copies what it needs from
 * `settings`. This initializes libcurl, so call it before starting other threads.
 */
struct error *pyroscope_create(const struct pyroscope_settings *settings, struct pyroscope **out);
void pyroscope_free(struct pyroscope *client);
DEFINE_CLEANUP(struct pyroscope *, pyroscope_free)

/* A warning for the user about the settings, such as credentials that would be sent unencrypted, or NULL. */
const char *pyroscope_warning(const struct pyroscope *client);

/*
 * Sends what `query` selects, and blocks until the server has accepted all of it. If the selection names no profile,
 * the default profile is sent, and then off-cpu, alloc and each other perf event that the recording has. Notices are
 * added to `query`. The first error ends the push, and the client stays usable.
 */
struct error *pyroscope_push(struct pyroscope *client, struct query *query);

/* Makes the push that is in progress, and every later one, fail at once. Any thread may call this. */
void pyroscope_cancel(struct pyroscope *client);

/* The counts over all of the client's pushes so far. */
struct pyroscope_totals pyroscope_totals(const struct pyroscope *client);
