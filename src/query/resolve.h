/*
 * Resolves the names in a selection to ids in a recording. When a name is not found, the error lists what the recording
 * does have.
 */
#pragma once

#include "base/error.h"
#include "query/profile.h"
#include "query/selection.h"
#include "query/span.h"

struct recording;

/* `name` may be NULL for the default profile. The result may point into the session. */
struct error *resolve_profile(const struct session *session, const char *name, struct profile *out);

/* Sets each entry of `selected`, which is indexed by thread id, to whether the selection's thread and pid match. */
struct error *resolve_threads(const struct catalog *catalog, const struct selection *selection, bool *selected);

/*
 * Fails unless a span with this name begins in the recording. `*is_frame` says whether the first such span was begun by
 * SPPERF_FRAME().
 */
struct error *resolve_span(struct recording *recording, const char *name, string_id *out, bool *is_frame);

/* A message for when a selection without --span has no spans. It says why, and what to do about it. */
const char *describe_lack_of_spans(const struct selection *selection);
