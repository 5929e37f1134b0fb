/*
 * Turns one thread's span batches into events. Batches may overlap, and each record is taken once; where their cursors
 * show that records are missing, the events have a gap. Every word comes from the target, and is untrusted.
 */
#pragma once

#include "base/array.h"
#include "bpf/markers.h"
#include "capture/sources/markers/clock.h"
#include "capture/sources/markers/sites.h"
#include "model/session.h"

/* What the streams of a recording share. */
struct marker_decoder {
	const struct marker_host *host;
	struct marker_sites *sites;
	struct tsc_clock clock;
	/* Earlier records are dropped, and are no loss. */
	uint64_t start_ns;
	/* The events that were found to be missing, by enum loss_cause. */
	uint64_t lost_events[CAUSE_END];
};

struct open_scope {
	uint64_t place;
	site_id site;
};

struct marker_stream {
	struct marker_space space;
	/* Of the buffer that the cursor belongs to; 0 while there were only direct batches. */
	uint64_t claimed_at;
	/* Everything before it has been decoded, or counted as lost. */
	uint64_t cursor;
	uint64_t last_time_ns;
	/* An array. The end of a scope gives only its place. */
	ARRAY(struct open_scope) scopes;
};

/* `host` must outlive the decoder. */
void marker_decoder_init(struct marker_decoder *decoder, const struct marker_host *host);
void marker_decoder_deinit(struct marker_decoder *decoder);

/* For a stream whose first batch is `batch`. */
struct marker_stream marker_stream_begin(const struct span_batch *batch);
void marker_stream_deinit(struct marker_stream *stream);

/* Moves the sites of the stream's open scopes into another set of sites. */
void marker_stream_move_sites(struct marker_stream *stream, const struct marker_sites *from, struct marker_sites *to);

/* `words` has batch->word_count elements. */
void marker_stream_decode(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                          const uint64_t *words);
