/*
 * Decodes one thread's batches of marker records into events. docs/span-protocol.md specifies the records, and the
 * cursors that give their positions in the thread's stream.
 *
 * Batches may overlap, but each record is decoded only once. Where the cursors show that records are missing, the
 * decoder emits an EVENT_SPAN_GAP. Every word of a batch comes from the target, and is untrusted.
 */
#pragma once

#include "base/array.h"
#include "bpf/markers.h"
#include "capture/sources/markers/clock.h"
#include "capture/sources/markers/sites.h"
#include "model/session.h"

/* The state that the streams of all threads in a recording share. */
struct marker_decoder {
	const struct marker_host *host;
	struct marker_sites *sites;
	struct tsc_clock clock;
	/* When the recording started. Earlier records are dropped, and are not counted as lost. */
	uint64_t start_ns;
	/* How many events the decoder has found to be missing, indexed by enum loss_cause. */
	uint64_t lost_events[CAUSE_END];
};

/* An SPPERF_SCOPE that has begun but not ended. `location_address` is the address of its "FILE:LINE" string. */
struct open_scope {
	uint64_t location_address;
	site_id site;
};

/* The decoding state of one thread. */
struct marker_stream {
	struct marker_address_space space;
	/*
	 * The `claimed_at` of the thread's buffer, to which `cursor` refers. 0 while the thread has sent only direct
	 * records, which use no buffer.
	 */
	uint64_t claimed_at;
	/* Every record before this cursor has been decoded, or counted as lost. */
	uint64_t cursor;
	/* The time of the last event. No later event of the stream gets an earlier time. */
	uint64_t last_time_ns;
	/* Innermost last. The record that ends a scope holds only its location, so its site is looked up here. */
	ARRAY(struct open_scope) scopes;
};

/* `host` must outlive the decoder. */
void marker_decoder_init(struct marker_decoder *decoder, const struct marker_host *host);
void marker_decoder_deinit(struct marker_decoder *decoder);

/* Returns an empty stream for the thread that sent `batch`. The batch itself is not decoded. */
struct marker_stream marker_stream_begin(const struct span_batch *batch);
void marker_stream_deinit(struct marker_stream *stream);

/*
 * Copies the sites of the stream's open scopes from the set `from` to the set `to`, and makes the stream refer to the
 * copies. Call it for every stream when the decoder's set of sites is replaced.
 */
void marker_stream_move_sites(struct marker_stream *stream, const struct marker_sites *from, struct marker_sites *to);

/* Decodes a batch, and passes its events to the host's emit(). `words` has batch->word_count elements. */
void marker_stream_decode(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                          const uint64_t *words);
