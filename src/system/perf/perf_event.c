#include "system/perf/perf_event.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "system/cpus.h"

/* The most that the kernel writes at once: a record, whose size has 16 bits, after a PERF_RECORD_LOST. */
#define LARGEST_WRITE_BYTES (UINT16_MAX + 128)

static int open_event(struct perf_event_attr attributes, int target, int cpu, unsigned long flags)
{
	attributes.size = sizeof(attributes);
	attributes.use_clockid = 1;
	attributes.clockid = CLOCK_MONOTONIC;
	return (int)syscall(SYS_perf_event_open, &attributes, target, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

static int open_on_cpu(struct perf_event_attr attributes, int target, uint32_t cpu, unsigned long flags)
{
	bool is_generic = attributes.type == PERF_TYPE_HARDWARE || attributes.type == PERF_TYPE_HW_CACHE;
	uint64_t pmu = is_generic ? cpus_hybrid_pmu(PMU_DEVICES, cpu) : 0;
	if (pmu) {
		struct perf_event_attr on_pmu = attributes;
		on_pmu.config |= pmu << PERF_PMU_TYPE_SHIFT;
		int fd = open_event(on_pmu, target, (int)cpu, flags);
		/* Older arm64 kernels reject a PMU type in the config. Without one, they choose the PMU by the CPU. */
		if (fd >= 0)
			return fd;
	}
	return open_event(attributes, target, (int)cpu, flags);
}

int perf_event_open(struct perf_event_attr attributes, int tid, int cpu)
{
	return open_event(attributes, tid, cpu, 0);
}

int perf_event_open_on_cpu(struct perf_event_attr attributes, int tid, uint32_t cpu)
{
	return open_on_cpu(attributes, tid, cpu, 0);
}

int perf_event_open_for_cgroup(struct perf_event_attr attributes, int cgroup_fd, uint32_t cpu)
{
	return open_on_cpu(attributes, cgroup_fd, cpu, PERF_FLAG_PID_CGROUP);
}

bool perf_event_is_unsupported(const struct perf_event_attr *attributes, int failure)
{
	return attributes->type != PERF_TYPE_SOFTWARE &&
	       (failure == ENOENT || failure == EOPNOTSUPP || failure == EINVAL);
}

struct error *perf_buffer_map(int fd, size_t size_bytes, struct perf_buffer_map *map)
{
	size_bytes += (size_t)getpagesize();
	void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_remedy(error_from_errno("cannot map a perf buffer"),
		                    "raise ulimit -l or kernel.perf_event_mlock_kb");
	*map = (struct perf_buffer_map){ .page = memory, .size_bytes = size_bytes };
	return NULL;
}

void perf_buffer_unmap(struct perf_buffer_map *map)
{
	if (map->page)
		munmap(map->page, map->size_bytes);
	map->page = NULL;
	arrfree(map->wrapped);
}

static void copy_out(const struct perf_event_mmap_page *page, uint64_t start, uint64_t end, ARRAY(uint8_t) *bytes)
{
	while (start < end) {
		size_t offset = start % page->data_size;
		size_t size_bytes = MIN(end - start, page->data_size - offset);
		memcpy(arraddnptr(*bytes, size_bytes), (const uint8_t *)page + page->data_offset + offset, size_bytes);
		start += size_bytes;
	}
}

static uint64_t head_of(const struct perf_buffer_map *map)
{
	return __atomic_load_n(&map->page->data_head, __ATOMIC_ACQUIRE);
}

void perf_buffer_take(struct perf_buffer_map *map, ARRAY(uint8_t) *bytes)
{
	map->peeked = head_of(map);
	copy_out(map->page, map->page->data_tail, map->peeked, bytes);
	perf_buffer_release(map);
}

void perf_buffer_peek(struct perf_buffer_map *map, uint64_t (*time_of)(const struct perf_event_header *record),
                      uint64_t until_ns, ARRAY(const struct perf_event_header *) *records)
{
	const struct perf_event_mmap_page *page = map->page;
	for (uint64_t head = head_of(map); map->peeked < head;) {
		/* Records are aligned to the size of their header, so a header never wraps. */
		size_t offset = map->peeked % page->data_size;
		const struct perf_event_header *record =
			(const void *)((const uint8_t *)page + page->data_offset + offset);
		if (offset + record->size > page->data_size) {
			ARRAY_CLEAR(map->wrapped);
			copy_out(page, map->peeked, map->peeked + record->size, &map->wrapped);
			record = (const void *)map->wrapped;
		}
		if (time_of(record) > until_ns)
			return;
		arrput(*records, record);
		map->peeked += record->size;
	}
}

void perf_buffer_release(struct perf_buffer_map *map)
{
	struct perf_event_mmap_page *page = map->page;
	uint64_t head = head_of(map);
	if (head - page->data_tail + LARGEST_WRITE_BYTES > page->data_size)
		map->full_at = head;
	else if (map->peeked > map->full_at)
		map->full_at = 0;
	__atomic_store_n(&page->data_tail, map->peeked, __ATOMIC_RELEASE);
}

bool perf_buffer_may_hide_loss(const struct perf_buffer_map *map)
{
	return map->full_at != 0;
}
