/*
 * The output for --rotate: it writes the recording to consecutive numbered files. Bytes go to the newest file as they
 * are recorded, and are not held back until that file ends.
 */
#pragma once

#include "recorder/outputs/output.h"
#include "system/user.h"

/* A new file begins every `interval_ns`. The files are named after `path`, and the newest `keep_count` are kept. */
struct error *rotate_output_create(const char *path, uint64_t interval_ns, uint64_t keep_count, const struct user *user,
                                   const struct recorder_listener *listener, struct output *out);
