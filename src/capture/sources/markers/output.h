/*
 * The decoder's way to the recording. It gathers events, so that the sink is locked once for many, and gives their
 * sites the ids of the current segment. Not thread-safe.
 */
#pragma once

#include "capture/source.h"
#include "capture/sources/markers/stream.h"

struct marker_output;

struct marker_output *marker_output_create(const struct capture_parts *parts);
void marker_output_free(struct marker_output *output);

struct marker_decoder *marker_output_decoder(struct marker_output *output);

/* Decodes a batch, and gives the sink its events, losses and notices. */
void marker_output_take(struct marker_output *output, struct marker_stream *stream, const struct span_batch *batch,
                        const uint64_t *words);

/* Gives the decoder an empty set of sites. The caller frees the former one, once no open scope refers to it. */
struct marker_sites *marker_output_replace_sites(struct marker_output *output);
