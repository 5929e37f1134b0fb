/* Which perf events a recording samples, and how. */
#pragma once

#include "base/array.h"
#include "capture/source.h"
#include "system/perf/event_spec.h"

struct sampled_events {
	/* An array for arrfree(), in the session's order. */
	ARRAY(struct event_spec) specs;
	/* What -F asks for, or less if the kernel does not allow that. */
	uint64_t frequency_hz;
	/* The speed of a CPU just now, and the highest that one can reach. */
	double cycles_per_ns;
	double top_cycles_per_ns;
};

/* Checks the options' events against this machine, and describes them in the session. */
struct error *sampled_events_choose(const struct capture_parts *parts, struct sampled_events *events);

/* The attributes that sample one of them. A clock's period is in nanoseconds. */
struct perf_event_attr sampled_event_attributes(const struct sampled_events *events, const struct event_spec *spec);

/* Says that the event is not sampled on the CPUs in this array, if there are any. */
void sampled_event_notice_unsupported(struct sink *sink, const struct event_spec *spec, ARRAY(const uint32_t) cpus);
