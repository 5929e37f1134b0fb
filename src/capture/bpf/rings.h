/*
 * The BPF ring buffers, one for each CPU, and the threads that drain them. Each thread has a few CPUs and a decoder of
 * its own, so that unwinding scales with the machine.
 */
#pragma once

#include "capture/source.h"

struct rings;

typedef void (*record_handler)(void *context, struct stack_decoder *decoder, const struct record_header *record,
                               size_t size_bytes);

/* Before the collector is loaded. */
struct rings *rings_create(const struct capture_parts *parts, record_handler handle, void *context);

/* After it is. */
struct error *rings_open(struct rings *rings);

/* Handles the records that can be read now. Hold no lock that a handler takes. */
void rings_drain(struct rings *rings);

/* The same, but it also waits for the records that are hidden in a blocked ring (see ring_progress.h). */
void rings_flush(struct rings *rings);

/* Every record that was reserved before this time has been handled. */
uint64_t rings_drained_ns(const struct rings *rings);

/* Drains them for the last time. */
void rings_stop(struct rings *rings);
void rings_free(struct rings *rings);
