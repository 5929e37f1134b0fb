/* The options that say what to record, which `record` and `top` share. */
#pragma once

#include "cli/options.h"
#include "recorder/recorder.h"

/* Each of these tables fills a struct recorder_settings. */
extern const struct option_spec target_options[], sampling_options[], source_options[];

/*
 * Rejects settings that have no target or several kinds of target, options that do not fit the target, and pids that
 * cannot be attached to. It replaces each thread id by the id of its process, and copies `command` into `capture`.
 */
struct error *recorder_options_check(struct recorder_settings *settings);
