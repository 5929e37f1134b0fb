/*
 * Resolves the names in a selection to ids in a recording. When a name is not found, the error lists what the recording
 * does have.
 */
#pragma once

#include "base/error.h"
#include "query/instance_filter.h"
#include "query/profile.h"
#include "query/selection.h"
#include "query/span.h"

struct recording;

/* `name` may be NULL for the default profile. The result may point into the session. */
struct error *resolve_profile(const struct session *session, const char *name, struct profile *out);

/* Sets each entry of `selected`, which is indexed by thread id, to whether the selection's thread and pid match. */
struct error *resolve_threads(const struct catalog *catalog, const struct selection *selection, bool *selected);

/* The spans that the argument of --span selects. */
struct span_names {
	/* The names of those spans, each once. There are several if the argument is a short name that they share. */
	ARRAY(string_id) names;
	/* What to call the selection in messages: the only name, or else the argument itself. */
	string_id label;
	/* Whether the spans are the frames of SPPERF_FRAME(). */
	bool is_frame;
	/* NULL, or a notice for the user that says which spans an ambiguous argument has selected. */
	char *notice;
};

/*
 * Finds the spans that `typed` selects, and fails if none of them begins in the recording. If spans have exactly that
 * name, only they are selected. Otherwise all are that site_matches() (model/name_match.h). Call span_names_deinit() on
 * the result, even after a failure.
 */
struct error *resolve_span_names(struct recording *recording, const char *typed, struct span_names *out);
void span_names_deinit(struct span_names *spans);

/* Whether spans with this name are among the selected. It takes logarithmic time. */
bool span_names_contain(const struct span_names *spans, string_id name);

/*
 * Sets the filter's members for --tag, except for `routes`, which must be set already. If an instance of `spans` (NULL
 * for all spans) anywhere in the recording has exactly that tag or route, the tag is not read as a pattern. Returns a
 * notice, which the caller frees, if the pattern would have matched more, and otherwise NULL.
 */
char *resolve_tag(struct recording *recording, const char *typed, const struct span_names *spans,
                  struct instance_filter *filter);

/*
 * A notice if the spans of one name may belong to different functions that cannot be told apart, or else NULL. The
 * caller frees it.
 */
char *describe_undecided_spans(const struct catalog *catalog);

/* A message for when a selection without --span has no spans. It says why, and what to do about it. */
const char *describe_lack_of_spans(const struct catalog *catalog, const struct selection *selection);
