/* Opening perf events, and reading records from their ring buffers. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* As the `tid` of the functions below, selects every process. */
#define ANY_PROCESS (-1)

/* Returns a descriptor, or -1 with errno set. The event's timestamps use CLOCK_MONOTONIC. */
int perf_event_open(struct perf_event_attr attributes, int tid, int cpu);

/* Like perf_event_open(), but on a hybrid machine it also selects the PMU that covers `cpu`. */
int perf_event_open_on_cpu(struct perf_event_attr attributes, int tid, uint32_t cpu);

/* Like perf_event_open_on_cpu(), for the tasks in a cgroup and its descendants. `cgroup_fd` is its directory. */
int perf_event_open_for_cgroup(struct perf_event_attr attributes, int cgroup_fd, uint32_t cpu);

/* Whether the errno `failure` means that the CPU's PMU lacks the event. On a hybrid machine, other CPUs may have it. */
bool perf_event_is_unsupported(const struct perf_event_attr *attributes, int failure);

/* The mapped ring buffer into which the kernel writes an event's records. */
struct perf_buffer_map {
	struct perf_event_mmap_page *page;
	size_t size_bytes;
	/*
	 * The position up to which records have been read, and a copy of the last record that wrapped around the
	 * buffer's end.
	 */
	uint64_t peeked;
	ARRAY(uint8_t) wrapped;
	/* The head position when the buffer was last found full, or 0 once later records have been released. */
	uint64_t full_at;
};

/* Maps the buffer of the event `fd`. `size_bytes` is the size of its data area: a power of two, and at least a page. */
struct error *perf_buffer_map(int fd, size_t size_bytes, struct perf_buffer_map *map);
void perf_buffer_unmap(struct perf_buffer_map *map);

/* Copies all unread records to the end of `*bytes`, and frees their space in the buffer. */
void perf_buffer_take(struct perf_buffer_map *map, ARRAY(uint8_t) *bytes);

/*
 * Appends pointers to the unread records to `*records`, and stops before the first record whose time is after
 * `until_ns`. The records stay valid, and occupy space in the buffer, until perf_buffer_release().
 */
void perf_buffer_peek(struct perf_buffer_map *map, uint64_t (*time_of)(const struct perf_event_header *record),
                      uint64_t until_ns, ARRAY(const struct perf_event_header *) *records);
void perf_buffer_release(struct perf_buffer_map *map);

/*
 * Whether records may have been lost without a PERF_RECORD_LOST so far. The kernel writes that record only in front of
 * the next record that fits. The result is true if the buffer was once too full for a record of the largest size, and
 * no record written after that has been released.
 */
bool perf_buffer_may_hide_loss(const struct perf_buffer_map *map);

/* Points `record` at each record in an array that perf_buffer_take() has filled. */
#define FOR_EACH_PERF_RECORD(record, bytes)                                                                            \
	for (const struct perf_event_header *(record) = (const void *)(bytes);                                         \
	     (record) && (const uint8_t *)(record) < (bytes) + arrlen(bytes);                                          \
	     (record) = (const void *)((const uint8_t *)(record) + (record)->size))
