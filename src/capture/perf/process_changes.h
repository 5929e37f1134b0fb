/* Listens on every CPU for mmap, fork, exec and exit, and hands them over in the order of their times. Not thread-safe.
 */
#pragma once

#include "base/array.h"
#include "system/perf/perf_records.h"

struct changes;

/* Its buffers grow with `ring_bytes`, the value of --buffer-size. */
struct changes *changes_create(uint64_t ring_bytes);
void changes_free(struct changes *changes);

/* Listens to the whole machine. Call it again now and then, for CPUs that have come back. */
struct error *changes_listen(struct changes *changes);

/* In place of a thread, it makes the call one of changes_listen(). */
#define EVERY_THREAD 0

/* Or, without BPF: prepare once, and then listen to single threads, with all that they start. */
struct error *changes_prepare_for_threads(struct changes *changes);
struct error *changes_listen_to_thread(struct changes *changes, uint32_t tid, bool from_exec);

/* Readable when there may be something to take. */
int changes_fd(const struct changes *changes);

/* All that happened before the call and was not taken yet, as an array that lasts until the next call. */
ARRAY(const struct process_change) changes_take(struct changes *changes);
