/* The user's settings for sending profiles to a Pyroscope server, and the counts of what has been sent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* Only `url` and `name` are required. docs/pyroscope.md describes the option behind each member. */
struct pyroscope_settings {
	const char *url;
	/* The name of the application. */
	const char *name;
	/* Each label is "KEY=VALUE". */
	ARRAY(const char *) labels;
	const char *tenant;
	const char *token_file;
	const char *basic_auth_file;
	const char *ca_file;
	/* How many times a failed request is repeated. */
	uint64_t retries;
	/* The time limit of one request, or 0 for no limit. */
	uint64_t timeout_ns;
	/* Shift the timestamps of each recording so that it seems to have just ended. */
	bool as_now;
};

struct pyroscope_totals {
	/* The requests that the server accepted, and the stacks and compressed bytes in those requests. */
	uint64_t requests;
	uint64_t stacks;
	uint64_t sent_bytes;
	/* How many times a failed request was repeated. */
	uint64_t retries;
};
