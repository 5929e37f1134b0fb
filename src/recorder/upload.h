/* Sends recordings to a Grafana Pyroscope server (docs/pyroscope.md). One thread at a time may use a client. */
#pragma once

#include "base/array.h"
#include "query/query.h"

/* The client copies what it needs. Only `url` and `name` are required. */
struct pyroscope_settings {
	const char *url;
	const char *name;
	/* An array of "KEY=VALUE". */
	ARRAY(const char *) labels;
	const char *tenant;
	const char *token_file;
	const char *basic_auth_file;
	const char *ca_file;
	uint64_t retries;
	/* For one request. 0 is no limit. */
	uint64_t timeout_ns;
	/* Dates each recording as if it had just ended. */
	bool as_now;
};

struct pyroscope_totals {
	/* Those that the server accepted, and what they held. */
	uint64_t requests;
	uint64_t stacks;
	uint64_t sent_bytes;
	uint64_t retries;
};

struct pyroscope;

/* Checks the settings and reads the credentials, without any traffic. Call it before starting other threads. */
struct error *pyroscope_create(const struct pyroscope_settings *settings, struct pyroscope **out);
void pyroscope_free(struct pyroscope *client);
DEFINE_CLEANUP(struct pyroscope *, pyroscope_free)

/* A line for the user about the settings, or NULL. */
const char *pyroscope_warning(const struct pyroscope *client);

/*
 * Sends what `query` selects, and blocks until the server has it. If the selection names no profile, each that the
 * recording has is sent. Notices go to the query. An error ends the sending; the client stays usable.
 */
struct error *pyroscope_push(struct pyroscope *client, struct query *query);

/* From any thread: makes the current push, and every later one, fail at once. */
void pyroscope_cancel(struct pyroscope *client);

struct pyroscope_totals pyroscope_totals(const struct pyroscope *client);
