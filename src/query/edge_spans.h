/*
 * What a scan must know in advance, because the events show it too late or not at all:
 *
 * - A span that began before the recording has an end but no begin. The scan must open it at the start of the
 *   recording, so that the thread's first samples and waits fall inside it.
 * - That a span has lost its end may show only at the thread's next begin. The scan must close it before the idle time
 *   in between, and must not take it for a running span at --to.
 * - A span that is open at the end of one file must not last through the unrelated files after it.
 */
#pragma once

#include "base/map.h"
#include "query/pairing.h"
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

/* An implied edge begins or ends spans where the recording has no event. Those at the same time are in this order. */
enum implied_edge_kind {
	/* The thread was already in a span of `site`. This comes before the events of the same time. */
	IMPLIED_BEGIN,
	/* The last sign that the thread's innermost span was running. This comes after the events of the same time. */
	IMPLIED_ABANDONMENT,
	/* The end of the period with the index `number`, which also comes after them. */
	IMPLIED_PERIOD_END,
};

struct implied_edge {
	uint64_t time_ns;
	enum implied_edge_kind kind;
	thread_id thread;
	site_id site;
	uint32_t number;
};

struct edge_spans {
	/* Their times count from the start of the recording, as all times here do. */
	ARRAY(struct recorded_period) periods;
	/* In time order. Of a thread's missing begins, the outermost comes first. */
	ARRAY(struct implied_edge) edges;
	/* The spans that are open at --to, and are abandoned later. */
	MAP(struct abandoned_span) abandoned;
};

/* Finds only the periods and their ends, which reads no events. */
struct edge_spans *edge_spans_create(const struct recording *recording);

/* Reads all events, to find the rest. `to_ns` is UINT64_MAX without --to. */
void edge_spans_survey(struct edge_spans *edges, struct recording *recording, uint64_t to_ns);
void edge_spans_free(struct edge_spans *edges);

/* In the pairer's `closing` callback at `time_ns`: whether the span needs an IMPLIED_ABANDONMENT. */
static inline bool span_is_abandoned_late(const struct track *track, const struct open_span *open, uint64_t time_ns)
{
	return !track->is_async && open->ending == ENDING_JUMPED_OVER && open->last_seen_ns < time_ns;
}

bool edge_spans_is_abandoned_later(const struct edge_spans *edges, const struct span *span);
