/* Chooses which perf events a recording samples, and at what rate. */
#pragma once

#include "base/array.h"
#include "capture/perf/random_period.h"
#include "ingest/sink.h"
#include "system/perf/event_spec.h"

struct sampled_events {
	/* In the order of the session's sources. The caller of sampled_events_choose() frees the array. */
	ARRAY(struct event_spec) specs;
	/* What -F asks for, or less if the kernel does not allow that. */
	uint64_t frequency_hz;
	/* The speed of a CPU as measured just now, and the highest speed that any CPU can reach. */
	double cycles_per_ns;
	double top_cycles_per_ns;
	/* The sysctl kernel.perf_event_max_sample_rate, or 0 if it is unknown. */
	uint64_t limit_hz;
};

/*
 * Checks the values of -e and -F against this machine, and describes the result in the session. Notices go to `sink`.
 */
struct error *sampled_events_choose(ARRAY(const char *const) names, uint64_t frequency_hz, struct session *session,
                                    struct sink *sink, struct sampled_events *events);

/* The perf_event attributes for sampling one of the events, at its nominal period. A clock's is in nanoseconds. */
struct perf_event_attr sampled_event_attributes(const struct sampled_events *events, const struct event_spec *spec);

/* How to vary that period. */
struct period_rule sampled_event_period_rule(const struct sampled_events *events, const struct event_spec *spec);

/* Tells the user that the event is not sampled on these CPUs. Does nothing if there are none. */
void sampled_event_notice_unsupported(struct sink *sink, const struct event_spec *spec, ARRAY(const uint32_t) cpus);
