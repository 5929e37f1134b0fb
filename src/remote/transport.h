/*
 * Sends encoded profiles to one Pyroscope server over HTTP, with libcurl. Requests are paced to stay under the server's
 * rate limit, and are retried after a temporary failure. Only transport_cancel() may be called from a second thread.
 */
#pragma once

#include "base/array.h"
#include "remote/destination.h"

struct transport;

/* `destination` must outlive the transport. `timeout_ns` limits each attempt, and 0 means no limit. */
struct error *transport_create(const struct destination *destination, uint64_t retries, uint64_t timeout_ns,
                               struct transport **out);
void transport_free(struct transport *transport);

/*
 * Compresses and sends one pprof profile that covers the given time, and blocks until the server has accepted it or the
 * last retry has failed. Adds to the requests, bytes and retries in `totals`.
 */
struct error *transport_send(struct transport *transport, ARRAY(const uint8_t) profile, uint64_t start_unix_ns,
                             uint64_t end_unix_ns, struct pyroscope_totals *totals);

/* Makes the transport_send() that is in progress, and every later one, fail at once. */
void transport_cancel(struct transport *transport);
