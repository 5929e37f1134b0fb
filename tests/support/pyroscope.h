/*
 * A stand-in for a Pyroscope server, on loopback and in a thread of the test. It refuses what the real one refuses with
 * its default limits, and keeps what it accepts. It serves one connection at a time.
 */
#pragma once

#include "base/array.h"
#include "tests/support/exporting.h"

struct stand_in_options {
	/* With a certificate for 127.0.0.1 that signs itself. */
	bool tls;
	/* The whole value of the header that it demands, or NULL. A refusal quotes what it got instead. */
	const char *authorization;
	const char *tenant;
	/* It answers this many requests with `failure_status` first. A status of 0 is no answer at all. */
	unsigned failure_count;
	int failure_status;
	unsigned retry_after_seconds;
};

struct ingest {
	/* Decoded: `APP{key=value}`. */
	char *name;
	Pprof__Profile *profile;
};

struct stand_in;

struct stand_in *stand_in_start(struct stand_in_options options);
void stand_in_stop(struct stand_in *server);
DEFINE_CLEANUP(struct stand_in *, stand_in_stop)

const char *stand_in_url(const struct stand_in *server);
const char *stand_in_certificate_path(const struct stand_in *server);

/* All that came, accepted or not. */
unsigned stand_in_request_count(const struct stand_in *server);

/* An array of what it accepted. Call these two only while no client is sending. */
ARRAY(const struct ingest) stand_in_ingests(const struct stand_in *server);

/* The sum over all accepted profiles of the values of one sample type. */
int64_t stand_in_total(const struct stand_in *server, const char *sample_type);
