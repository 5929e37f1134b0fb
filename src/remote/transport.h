/* Requests to one server, through libcurl: paced, retried, and open to being cancelled. */
#pragma once

#include "base/array.h"
#include "remote/destination.h"

struct transport;

/* The destination must outlive it. */
struct error *transport_create(const struct destination *destination, uint64_t retries, uint64_t timeout_ns,
                               struct transport **out);
void transport_free(struct transport *transport);

/* Sends an array of bytes, an uncompressed pprof profile, for the given time in nanoseconds since 1970. */
struct error *transport_send(struct transport *transport, ARRAY(const uint8_t) profile, struct window time,
                             struct pyroscope_totals *totals);

/* From any thread. */
void transport_cancel(struct transport *transport);
