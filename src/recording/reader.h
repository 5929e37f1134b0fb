/*
 * Opens recordings, whose content is untrusted. All segments of all files are merged into one catalog, one session and
 * one stream of events in time order (recording/stream.h). Memory use grows with the catalog, not with the number of
 * events. Damage is not an error: whatever is intact is used, and a warning says what is missing.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "model/dump_cause.h"
#include "model/event.h"
#include "model/session.h"
#include "recording/stream.h"

struct recording;

/* Whether the path is a regular file that starts with a recording's header. */
bool path_holds_recording(const char *path);

/* Opens the files as one recording. The path "-" means standard input. */
struct error *recording_open(const char *const *paths, size_t path_count, struct recording **out);

/*
 * Like recording_open() followed by recording_set_progress(), but `report` is also called while the files are being
 * opened.
 */
struct error *recording_open_with_progress(const char *const *paths, size_t path_count,
                                           void (*report)(void *context, double share), void *context,
                                           struct recording **out);

/* Like recording_open_with_progress(), for a regular file that is open. The caller keeps `fd`. */
struct error *recording_open_fd(const char *name, int fd, void (*report)(void *context, double share), void *context,
                                struct recording **out);

/* Opens a recording that is in memory. The bytes must outlive the recording. Messages refer to them as `name`. */
struct error *recording_open_bytes(const char *name, const void *bytes, size_t size_bytes, struct recording **out);

/*
 * Like recording_open_bytes(), but fails with EFBIG if there are several segments and their merged catalog exceeds the
 * limit.
 */
struct error *recording_open_bytes_within(const char *name, const void *bytes, size_t size_bytes,
                                          size_t catalog_limit_bytes, struct recording **out);

void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

/*
 * The catalog is complete once the recording is open, so reading events adds nothing to it. Every location has a frame,
 * and every thread has a name. Callers may add rows of their own.
 */
struct catalog *recording_catalog(const struct recording *recording);

/*
 * From now on, an event that had the stack `id` has `replacements[id]`. The array has an element for each stack that an
 * event can have, and STACK_TRUNCATED must be its own replacement.
 */
void recording_replace_stacks(struct recording *recording, const stack_id *replacements);

/*
 * The merged session. Every event's `time_ns` lies from `start_ns` to `end_ns`, both included, but an event's duration
 * may reach back before `start_ns`.
 */
const struct session *recording_session(const struct recording *recording);

/*
 * The wall-clock time of a `time_ns` within the merged session, in nanoseconds since 1970. It allows for the pauses
 * that were removed between merged runs.
 */
uint64_t recording_unix_ns(const struct recording *recording, uint64_t time_ns);

/* The highest format version among the files. */
uint32_t recording_format_version(const struct recording *recording);

/* The total size of the files. */
uint64_t recording_size_bytes(const struct recording *recording);

/*
 * Why each of the files that is a dump of the flight recorder was written, with times on the recording's time axis.
 * The recording owns the array.
 */
ARRAY(const struct dump_cause) recording_dump_causes(const struct recording *recording);

/* The notices that the recorder stored, and those about merging, as printable lines. The recording owns them. */
ARRAY(char *const) recording_notices(const struct recording *recording);

/*
 * What is wrong with the files, as printable lines that the recording owns. The first reading of the events may add
 * more.
 */
ARRAY(char *const) recording_warnings(const struct recording *recording);

/* From now on, each event stream calls `report` at intervals, with the fraction of the events that it has read. */
void recording_set_progress(struct recording *recording, void (*report)(void *context, double share), void *context);
