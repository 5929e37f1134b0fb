/*
 * What a scan must know in advance about the spans that cross an edge of the recording, or --to.
 *
 * A span that began before the recording has an end but no begin. The scan must open it at the start of the recording,
 * so that the thread's first samples and waits fall inside it. A span that is open at --to seems to be running, but the
 * events after that time may show that it had lost its end.
 */
#pragma once

#include "base/map.h"
#include "model/event.h"
#include "query/span.h"
#include "recording/periods.h"

/* Identifies a span without its serial number, which depends on how many begins are supplied. It has no padding. */
struct span_identity {
	uint64_t origin_ns;
	thread_id thread;
	string_id name;
};

struct abandoned_span {
	struct span_identity key;
};

struct edge_spans {
	/* Their times count from the start of the recording, as all times here do. */
	ARRAY(struct recorded_period) periods;
	/*
	 * An EVENT_SPAN_BEGIN for each span that was already open when its period began. They are in time order, and
	 * the outermost span of a thread comes first.
	 */
	ARRAY(struct event) missing_begins;
	/* The spans that are open at --to, and are abandoned later. */
	MAP(struct abandoned_span) abandoned;
};

/* Reads all events of the recording. `to_ns` is UINT64_MAX without --to. */
struct edge_spans *edge_spans_find(struct recording *recording, uint64_t to_ns);
void edge_spans_free(struct edge_spans *edges);

bool edge_spans_is_abandoned_later(const struct edge_spans *edges, const struct span *span);
