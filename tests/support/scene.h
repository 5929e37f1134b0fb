/*
 * Additions to tests/support/builder.h for tests of queries and analysis: more kinds of event, and builders and queries
 * that need not be freed.
 */
#pragma once

#include "base/array.h"
#include "query/query.h"
#include "tests/support/builder.h"
#include "tests/support/testing.h"

/* A builder that lives until the program ends. */
struct builder *scene_create(void);

/* Ends the recording, and creates a query on it that lives until the program ends. */
struct query *scene_query(struct builder *builder, struct selection selection);

/* Adds an event that has at most a name and an id: a frame, a mark, a gap, a thread's exit or an async span's event. */
void scene_event(struct builder *builder, thread_id thread, enum event_kind kind, const char *name, uint64_t id,
                 uint64_t time_ns);

/* Adds a wait for the lock at address 0x1000, and the event in which `waker`, in `waker_stack`, ends that wait. */
void scene_lock_wait(struct builder *builder, thread_id thread, const char *stack, struct window time, thread_id waker,
                     const char *waker_stack);

/* The query's notices, one on each line. */
const char *scene_notices(const struct query *query);

/* Joins the names with ";". */
const char *scene_join(ARRAY(const char *const) names);
