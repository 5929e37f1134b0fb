/*
 * Blocks a recorder's BPF rings, as a program does that is preempted between reserving a record and submitting it.
 * Records can still be added behind that one, but not read. It needs root.
 */
#pragma once

#include "tests/support/process.h"

/* The kernel's names for the ring of span batches, and for the rings of the CPUs. */
#define SPAN_RING "spperf_spans"
#define CPU_RINGS "spperf_ring"

struct ring_block;

/* Blocks each of the recorder's rings that has this name. Fails the test if there is none. */
struct ring_block *ring_block_start(const struct child *recorder, const char *ring_name);

/* Discards the reserved records. */
void ring_block_stop(struct ring_block *block);
