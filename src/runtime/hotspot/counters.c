#include "runtime/hotspot/counters.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"

enum {
	READING_LIMIT = 1024,
	SOURCE_LIMIT = 16,
	/* The JVM reserves 32 KB by default. */
	AREA_LIMIT_BYTES = 1 << 20,
	/* The offsets in PerfDataPrologue and PerfDataEntry, which are part of the hsperfdata file format. */
	PROLOGUE_FIRST_ENTRY = 24,
	ENTRY_LENGTH = 0,
	ENTRY_NAME = 4,
	ENTRY_DATA = 16,
	/* The names that matter are shorter. */
	NAME_LIMIT_BYTES = 64,
};

/* On Linux the JVM's ticks are nanoseconds. Collector 0 collects only young objects, and so frees no code. */
static const char *const PATTERNS[COUNTER_COUNT] = {
	[COUNTER_SAFEPOINTS] = "sun.rt.safepoints",
	[COUNTER_COLLECTIONS] = "sun.gc.collector.?.invocations",
	[COUNTER_COLLECTION_NS] = "sun.gc.collector.?.time",
	[COUNTER_OLD_COLLECTIONS] = "sun.gc.collector.[1-9].invocations",
	[COUNTER_UNLOADED_CLASSES] = "java.cls.unloadedClasses",
};

void vm_counters_deinit(struct vm_counters *counters)
{
	arrfree(counters->sources);
	arrfree(counters->readings);
}

static unsigned counters_named(const char *name)
{
	if (strnlen(name, NAME_LIMIT_BYTES) == NAME_LIMIT_BYTES)
		return 0;
	unsigned counters = 0;
	for (unsigned counter = 0; counter < COUNTER_COUNT; counter++)
		counters |= (unsigned)!fnmatch(PATTERNS[counter], name, 0) << counter;
	return counters;
}

static void find_sources(struct vm_counters *counters, struct runtime_host *host, uint64_t start, uint64_t end)
{
	size_t size_bytes = MIN(end - start, AREA_LIMIT_BYTES);
	AUTO_FREE char *area = NEW_ARRAY(char, size_bytes + 1);
	if (!runtime_read(host, start, area, size_bytes))
		return;
	ARRAY_CLEAR(counters->sources);
	uint64_t entry = copied_field(area, size_bytes, PROLOGUE_FIRST_ENTRY, 4);
	for (uint64_t length; (length = copied_field(area, size_bytes, entry + ENTRY_LENGTH, 4)); entry += length) {
		uint64_t name = entry + copied_field(area, size_bytes, entry + ENTRY_NAME, 4);
		struct vm_counter_source source = { start + entry +
			                                    copied_field(area, size_bytes, entry + ENTRY_DATA, 4),
			                            name < size_bytes ? counters_named(area + name) : 0 };
		if (source.counters && arrlen(counters->sources) < SOURCE_LIMIT)
			arrput(counters->sources, source);
	}
	/* If the last entry was still being written, the next reading tries again. */
	if (entry >= size_bytes)
		counters->examined_end = end;
}

static bool read_values(struct vm_counters *counters, struct runtime_host *host, const struct vm_layout *layout,
                        uint64_t values[COUNTER_COUNT])
{
	uint64_t end = runtime_read_word(host, layout->counters_top);
	if (end && end != counters->examined_end)
		find_sources(counters, host, runtime_read_word(host, layout->counters_start), end);
	size_t count = arrlenu(counters->sources);
	if (!count) {
		uint64_t heap = runtime_read_word(host, layout->collected_heap);
		values[COUNTER_COLLECTIONS] = runtime_read_number(host, heap + layout->total_collections, 4);
		values[COUNTER_OLD_COLLECTIONS] = values[COUNTER_UNLOADED_CLASSES] = values[COUNTER_COLLECTIONS];
		return heap;
	}
	uint64_t numbers[SOURCE_LIMIT];
	struct memory_range ranges[SOURCE_LIMIT];
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct memory_range){ counters->sources[i].address, &numbers[i], sizeof(*numbers), false };
	runtime_read_ranges(host, ranges, count);
	for (size_t i = 0; i < count; i++)
		for (unsigned counter = 0; counter < COUNTER_COUNT; counter++)
			values[counter] += counters->sources[i].counters >> counter & 1 ? numbers[i] : 0;
	return ranges[count - 1].is_read;
}

void vm_counters_update(struct vm_counters *counters, struct runtime_host *host, const struct vm_layout *layout)
{
	struct vm_counter_reading reading = { .last_ns = runtime_now_ns(host) };
	counters->is_unreadable = !read_values(counters, host, layout, reading.values);
	if (counters->is_unreadable)
		return;
	struct vm_counter_reading *last = arrlen(counters->readings) ? &arrlast(counters->readings) : NULL;
	if (last && !memcmp(last->values, reading.values, sizeof(reading.values))) {
		last->last_ns = reading.last_ns;
		return;
	}
	reading.first_ns = reading.last_ns = runtime_now_ns(host);
	if (last && last->values[COUNTER_UNLOADED_CLASSES] != reading.values[COUNTER_UNLOADED_CLASSES])
		counters->no_unloading_since_ns = counters->nothing_freed_since_ns = reading.first_ns;
	if (last && last->values[COUNTER_OLD_COLLECTIONS] != reading.values[COUNTER_OLD_COLLECTIONS])
		counters->nothing_freed_since_ns = reading.first_ns;
	/* The first reading does not tell when the classes that it counts were unloaded. */
	if (!last && reading.values[COUNTER_UNLOADED_CLASSES])
		counters->no_unloading_since_ns = reading.first_ns;
	/* Counters that are still 0 have always been. */
	if (!last && !reading.values[COUNTER_COLLECTIONS])
		reading.first_ns = 0;
	if (arrlen(counters->readings) == READING_LIMIT)
		arrdeln(counters->readings, 0, READING_LIMIT / 2);
	arrput(counters->readings, reading);
}

uint64_t vm_counters_time_ns(const struct vm_counters *counters)
{
	return arrlen(counters->readings) ? arrlast(counters->readings).last_ns : 0;
}

bool vm_counters_growth(const struct vm_counters *counters, uint64_t start_ns, uint64_t end_ns,
                        uint64_t growth[COUNTER_COUNT])
{
	const struct vm_counter_reading *after = NULL;
	for (size_t i = arrlenu(counters->readings); i--;) {
		const struct vm_counter_reading *reading = &counters->readings[i];
		if (reading->last_ns >= end_ns)
			after = reading;
		if (after && reading->first_ns <= start_ns) {
			for (size_t counter = 0; counter < COUNTER_COUNT; counter++)
				growth[counter] = after->values[counter] - reading->values[counter];
			return true;
		}
	}
	return false;
}
