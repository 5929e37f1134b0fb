/* The options of `record` that choose its outputs: the flight recorder, rotated files and pushing. */
#pragma once

#include "cli/command.h"
#include "recorder/outputs/outputs.h"

/* Fills a struct output_settings, except for `path` and for the members of the server that push_options fills. */
extern const struct option_spec output_options[];

/* Rejects options that cannot be combined, and sets the defaults that depend on other options. */
struct error *output_options_check(struct output_settings *settings, const struct invocation *invocation);

/*
 * Notes in `plan` whether the outputs hold segments in memory, and sizes the flight window and the push queue from
 * their share of --memory-limit, unless the user gave those sizes.
 */
void output_options_plan_memory(struct output_settings *settings, const struct invocation *invocation,
                                struct memory_plan *plan);
