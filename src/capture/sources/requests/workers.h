/*
 * Which request each thread works for. That is the one on whose behalf it last used a socket, until it goes back to
 * wait for events. In a Go program, a request belongs to a goroutine, and a thread works for it while it runs that
 * goroutine.
 */
#pragma once

#include "base/map.h"
#include "bpf/records.h"
#include "capture/sources/requests/socket_span.h"

struct thread_work {
	/* The tid. */
	uint32_t key;
	struct thread_identity thread;
	struct socket_span *request;
};

struct goroutine_work {
	struct worker_key {
		uint64_t pid;
		uint64_t goroutine;
	} key;
	struct socket_span *request;
};

/* It starts as zeros, apart from `pool`. */
struct workers {
	struct span_pool *pool;
	MAP(struct thread_work) threads;
	MAP(struct goroutine_work) goroutines;
};

/* The open request that the record's thread, or `goroutine` if that is not 0, works for. It may be NULL. */
struct socket_span *workers_request(const struct workers *workers, const struct record_header *record,
                                    uint64_t goroutine);

/* From the record's time on, its thread and `goroutine` work for `request`, which may be NULL. */
void workers_turn_to(struct workers *workers, const struct record_header *record, uint64_t goroutine,
                     struct socket_span *request);

/* Forgets the threads and goroutines that work for no open request. */
void workers_prune(struct workers *workers);

/* Call it after all requests have ended. */
void workers_deinit(struct workers *workers);
