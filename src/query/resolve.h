/* From the names that people type to what a recording holds. Each failure says what there is instead. */
#pragma once

#include "base/error.h"
#include "query/profile.h"
#include "query/selection.h"
#include "query/span.h"

struct recording;

/* `name` may be NULL. The result borrows from the session. */
struct error *resolve_profile(const struct session *session, const char *name, struct profile *out);

/* Sets the entries of `selected`, which thread ids index, for the selection's thread and pid. */
struct error *resolve_threads(const struct catalog *catalog, const struct selection *selection, bool *selected);

struct error *resolve_span(struct recording *recording, const char *name, string_id *out, bool *is_frame);

/* Why a selection without --span shows no span, and what to do. */
const char *describe_lack_of_spans(const struct selection *selection);
