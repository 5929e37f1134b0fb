/*
 * Reports the goroutines that are still waiting when a recording or a profile ends. No probe sees them, so their stacks
 * are read from the targets' memory.
 */
#pragma once

#include "bpf/goroutine_records.h"
#include "ingest/ingest.h"

/* Adds an event for each wait in the map `waiting_goroutines`, for its part from `start_ns` to `end_ns`. */
void parked_goroutines_report(int map_fd, struct ingest *ingest, struct sink *sink, uint64_t start_ns, uint64_t end_ns);

/* Deletes the entries of the processes for which `is_gone` returns true. */
void parked_goroutines_forget(int map_fd, bool (*is_gone)(void *context, uint32_t pid), void *context);

/* The event for a wait, without its time. */
struct event goroutine_wait_event(const struct goroutine_wait *wait);

/* Gives a snapshot of a goroutine's saved stack its registers. Go's function table needs no others to unwind it. */
void set_saved_registers(struct snapshot *snapshot, uint64_t sp, uint64_t link_register);
