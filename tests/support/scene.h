/* What the builder lacks for tests of analysis: more kinds of event, and queries that need no cleanup. */
#pragma once

#include "base/array.h"
#include "query/query.h"
#include "tests/support/builder.h"
#include "tests/support/testing.h"

/* A builder that lives until the program ends. */
struct builder *scene_create(void);

/* Ends the recording. The query lives until the program ends. */
struct query *scene_query(struct builder *builder, struct selection selection);

/* An event that has at most a name and an id: a frame, a mark, a gap, an exit, or one of an async span. */
void scene_event(struct builder *builder, thread_id thread, enum event_kind kind, const char *name, uint64_t id,
                 uint64_t time_ns);

/* A wait for the lock at 0x1000, which `waker` ends from `waker_stack`. */
void scene_lock_wait(struct builder *builder, thread_id thread, const char *stack, struct window time, thread_id waker,
                     const char *waker_stack);

/* The query's notices, one a line. */
const char *scene_notices(const struct query *query);

/* An array of names, joined by ";". */
const char *scene_join(ARRAY(const char *const) names);
