/* perf_event descriptors and their buffers. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* For every process. */
#define ANY_PROCESS (-1)

/* A descriptor, or -1 with errno set. Its times are on the events' clock. */
int perf_event_open(struct perf_event_attr attributes, int tid, int cpu);

/* The same on one CPU, and with the PMU that covers it where a hybrid CPU has several. */
int perf_event_open_on_cpu(struct perf_event_attr attributes, int tid, uint32_t cpu);

/* On one CPU, for the tasks in a cgroup and below it. `cgroup_fd` is its folder. */
int perf_event_open_for_cgroup(struct perf_event_attr attributes, int cgroup_fd, uint32_t cpu);

/* Whether opening failed with this errno because the CPU's PMU lacks the event, as one kind of hybrid core may. */
bool perf_event_is_unsupported(const struct perf_event_attr *attributes, int failure);

/* The buffer into which the kernel writes an event's records. */
struct perf_buffer_map {
	struct perf_event_mmap_page *page;
	size_t size_bytes;
	/* The position up to which perf_buffer_peek() has read, and a copy of the record that wrapped around. */
	uint64_t peeked;
	ARRAY(uint8_t) wrapped;
	/* The head when the buffer was last found full, or 0. */
	uint64_t full_at;
};

/* `size_bytes` is a power of two, and at least a page. */
struct error *perf_buffer_map(int fd, size_t size_bytes, struct perf_buffer_map *map);
void perf_buffer_unmap(struct perf_buffer_map *map);

/* Appends the records that wait in the buffer to the array `*bytes`, and makes room for more. */
void perf_buffer_take(struct perf_buffer_map *map, ARRAY(uint8_t) *bytes);

/*
 * Appends pointers to the waiting records to the array `*records`, up to the first one whose time is after `until_ns`.
 * They stay valid, and take up room, until perf_buffer_release().
 */
void perf_buffer_peek(struct perf_buffer_map *map, uint64_t (*time_of)(const struct perf_event_header *record),
                      uint64_t until_ns, ARRAY(const struct perf_event_header *) *records);
void perf_buffer_release(struct perf_buffer_map *map);

/*
 * The kernel reports lost records only in front of the next one that it writes. This tells whether the buffer was too
 * full for a record of the largest size, and nothing written since has been released.
 */
bool perf_buffer_may_hide_loss(const struct perf_buffer_map *map);

/* Points `record` at each record in such an array. */
#define FOR_EACH_PERF_RECORD(record, bytes)                                                                            \
	for (const struct perf_event_header *(record) = (const void *)(bytes);                                         \
	     (record) && (const uint8_t *)(record) < (bytes) + arrlen(bytes);                                          \
	     (record) = (const void *)((const uint8_t *)(record) + (record)->size))
