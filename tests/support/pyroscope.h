/*
 * A mock Pyroscope server that listens on loopback, in a thread of the test. It rejects what a real server with default
 * limits rejects, and keeps the profiles that it accepts. It serves one connection at a time.
 */
#pragma once

#include "base/array.h"
#include "tests/support/exporting.h"

struct mock_server_options {
	/* Serve HTTPS, with a self-signed certificate for 127.0.0.1. */
	bool tls;
	/*
	 * The required values of the Authorization and X-Scope-OrgID headers, or NULL to accept any. A rejection quotes
	 * the Authorization header that the server received.
	 */
	const char *authorization;
	const char *tenant;
	/* The first `failure_count` requests get `failure_status`. With a status of 0, they get no response at all. */
	unsigned failure_count;
	int failure_status;
	/* The message of those responses, or NULL for "as the test asked". */
	const char *failure_message;
	unsigned retry_after_seconds;
};

/* One profile that the server accepted. */
struct ingest {
	/* The name of the series after URL decoding: `APP{key=value}`. */
	char *name;
	Pprof__Profile *profile;
};

struct mock_server;

struct mock_server *mock_server_start(struct mock_server_options options);
void mock_server_stop(struct mock_server *server);
DEFINE_CLEANUP(struct mock_server *, mock_server_stop)

const char *mock_server_url(const struct mock_server *server);
const char *mock_server_certificate_path(const struct mock_server *server);

/* The number of requests received, whether they were accepted or not. */
unsigned mock_server_request_count(const struct mock_server *server);

/* The accepted profiles. Call this function and the next only while no client is sending. */
ARRAY(const struct ingest) mock_server_ingests(const struct mock_server *server);

/* The sum over all accepted profiles of the values of one sample type. */
int64_t mock_server_total(const struct mock_server *server, const char *sample_type);
