/*
 * Moves the events of goroutines from the threads that ran them to the goroutines' own rows (see goroutines.h), during
 * one scan. What comes out has only the kinds of event that threads have: a goroutine's wait becomes an EVENT_WAIT, and
 * a call in Go an ordinary span.
 */
#pragma once

#include "query/goroutines/goroutines.h"
#include "query/track.h"

struct router_settings {
	const struct goroutines *goroutines;
	struct recording *recording;
	/* The scan's tracks, indexed by thread id. An entry is NULL until its first event. */
	struct track *const *tracks;
	/* NULL, or indexed by thread id: whether the thread's samples, waits and allocations stay with it. */
	const bool *keeps_events;
	/* `carrier` is the thread on which a goroutine's sample, wait in the kernel or resume happened, or else 0. */
	void (*take)(void *context, const struct event *event, thread_id carrier);
	/* Takes a wait of a thread that had no goroutine to run, while the goroutines' own waits cover that time. */
	void (*take_idle)(void *context, const struct event *wait);
	void *context;
};

struct goroutine_router;

struct goroutine_router *goroutine_router_create(const struct router_settings *settings);
void goroutine_router_free(struct goroutine_router *router);
DEFINE_CLEANUP(struct goroutine_router *, goroutine_router_free)

/* Takes each event of the recording, in time order. */
void goroutine_router_add(struct goroutine_router *router, const struct event *event);

/* Accounts for the time until the recording's end, of the goroutines that are still in a span. */
void goroutine_router_finish(struct goroutine_router *router);
