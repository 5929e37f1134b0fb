/*
 * Connects the decoder of span batches to the sink. It gathers events, so that the sink is locked once for many, and
 * translates their sites into the ids of the current segment. Not thread-safe.
 */
#pragma once

#include "capture/sources/markers/functions.h"
#include "capture/sources/markers/stream.h"

struct marker_output;

/* Takes over `function_names`. */
struct marker_output *marker_output_create(struct sink *sink, struct function_names *function_names);
void marker_output_free(struct marker_output *output);

struct marker_decoder *marker_output_decoder(struct marker_output *output);

/* Decodes a batch, and gives the sink its events, losses and notices. */
void marker_output_take(struct marker_output *output, struct marker_stream *stream, const struct span_batch *batch,
                        const uint64_t *words);

/*
 * Gives the decoder an empty set of sites, and returns the old set. The caller frees that after calling
 * marker_stream_move_sites() for every stream.
 */
struct marker_sites *marker_output_replace_sites(struct marker_output *output);
