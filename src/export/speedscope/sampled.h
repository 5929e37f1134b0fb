/* Writes speedscope profiles of the type "sampled", which consist of a list of stacks and a list of their weights. */
#pragma once

#include "export/speedscope/writer.h"

/*
 * Writes the call tree of all threads as one profile, with one sample for each distinct stack. In each function, the
 * callees that have a total below `least_total` are merged into one frame, NAME_SMALL_CALLS.
 */
void write_merged_profile(struct speedscope_writer *writer, const char *name, uint64_t least_total);

/* Writes the samples of one thread as one profile, in time order. */
void write_sampled_profile(struct speedscope_writer *writer, const char *name, const struct sample_list *list);
