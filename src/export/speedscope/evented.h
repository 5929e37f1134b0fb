/*
 * Writes speedscope profiles of the type "evented", which list the times at which frames open and close. Spans are
 * drawn at their exact times, and stacks are drawn on top of them. A stack never extends across a span's begin or end,
 * so it always appears inside the spans that were open when it was sampled.
 */
#pragma once

#include "export/speedscope/writer.h"

/* Writes one profile. If `timeline` is NULL, the profile has only the spans and no stacks. */
void write_evented_profile(struct speedscope_writer *writer, const char *name, const struct span_edges *edges,
                           const struct sample_list *timeline);
