/*
 * Blocks a recorder's BPF rings, as happens when a BPF program is preempted between reserving a record and submitting
 * it. Later records can still be added to a blocked ring, but the recorder cannot read them. This needs root.
 */
#pragma once

#include "tests/support/process.h"

/* The BPF map names of the ring for span batches, and of the per-CPU rings. */
#define SPAN_RING "spperf_spans"
#define CPU_RINGS "spperf_ring"

struct ring_block;

/* Blocks each of the recorder's rings that has this name. Fails the test if there is none. */
struct ring_block *ring_block_start(const struct child *recorder, const char *ring_name);

/* Unblocks the rings by discarding the reserved records, and frees `block`. */
void ring_block_stop(struct ring_block *block);
