/*
 * Listens through perf_event for mmap, fork, exec and exit, and hands them over sorted by time. It listens either to
 * the whole machine or to single threads. Thread-safe.
 */
#pragma once

#include "base/array.h"
#include "system/perf/perf_records.h"

struct process_changes;

/* The size of its buffers grows with `ring_bytes`, the value of --buffer-size. */
struct process_changes *process_changes_create(uint64_t ring_bytes);

/* Accepts NULL. */
void process_changes_free(struct process_changes *changes);

struct error *process_changes_listen_to_machine(struct process_changes *changes);

/* If it listens to the whole machine: starts listening on the CPUs that have come online since the last call. */
struct error *process_changes_refresh_cpus(struct process_changes *changes);

/* Creates the buffers for listening to single threads. */
struct error *process_changes_prepare_for_threads(struct process_changes *changes);

/* Listens to a thread, and to all threads and processes that it starts. With `from_exec`, only after it calls exec. */
struct error *process_changes_listen_to_thread(struct process_changes *changes, uint32_t tid, bool from_exec);

/* Becomes readable when there may be changes to take, and stays so until process_changes_acknowledge(). */
int process_changes_fd(const struct process_changes *changes);
void process_changes_acknowledge(struct process_changes *changes);

/* Returns all changes from before the call that were not taken yet. They are valid until the next call. */
ARRAY(const struct process_change) process_changes_take(struct process_changes *changes);
