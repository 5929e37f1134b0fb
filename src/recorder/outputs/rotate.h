/*
 * The output for --rotate: it writes the recording to consecutive numbered files. The newest file is written as the
 * recording is made, like any other.
 */
#pragma once

#include "recorder/outputs/output.h"
#include "system/user.h"

/* A new file begins every `interval_ns`. The files are named after `path`, and the newest `keep_count` are kept. */
struct error *rotate_output_create(const char *path, uint64_t interval_ns, uint64_t keep_count, const struct user *user,
                                   const struct recorder_listener *listener, struct output *out);
