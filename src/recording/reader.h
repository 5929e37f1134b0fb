/*
 * Reads recordings, which are untrusted. All segments of all files become one catalog, one session and one stream of
 * events in time order. Memory follows the catalog, not the number of events. Damage is no error: whatever is intact
 * is used, and a warning says what is not.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "model/event.h"
#include "model/session.h"
#include "recording/stream.h"

struct recording;

/* Whether it is a regular file that starts like a recording. */
bool path_holds_recording(const char *path);

/* The path "-" is standard input. */
struct error *recording_open(const char *const *paths, size_t path_count, struct recording **out);

/* The same, and then recording_set_progress(); but `report` also hears how far the opening has got. */
struct error *recording_open_with_progress(const char *const *paths, size_t path_count,
                                           void (*report)(void *context, double share), void *context,
                                           struct recording **out);

/* The bytes must outlive the recording. `name` stands for them in messages. */
struct error *recording_open_bytes(const char *name, const void *bytes, size_t size_bytes, struct recording **out);

/* The same, but it fails with EFBIG if there are several segments and their merged catalog outgrows the limit. */
struct error *recording_open_bytes_within(const char *name, const void *bytes, size_t size_bytes,
                                          size_t catalog_limit_bytes, struct recording **out);

void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

/*
 * Complete once the recording is open: reading events adds nothing. Every location has a frame, and every thread a
 * name. Callers may add.
 */
struct catalog *recording_catalog(const struct recording *recording);

/* Every event's `time_ns` lies from `start_ns` to `end_ns`, both included. A duration may reach back before that. */
const struct session *recording_session(const struct recording *recording);

/* The highest among the files. */
uint32_t recording_format_version(const struct recording *recording);

/* Of all the files together. */
uint64_t recording_size_bytes(const struct recording *recording);

/* What was said while recording: an array (see arrlen) of printable lines. */
ARRAY(char *const) recording_notices(const struct recording *recording);

/* What is wrong with the files: an array of printable lines. The first pass over the events may append to it. */
ARRAY(char *const) recording_warnings(const struct recording *recording);

/* Has `report` called now and then during each pass over the events, with the share of the pass that is done. */
void recording_set_progress(struct recording *recording, void (*report)(void *context, double share), void *context);
