/*
 * Follows the JVM's own counters, which jstat shows too. They tell whether a collection took place during a wait, and
 * whether classes or code may have been freed since a sample. With -XX:-UsePerfData only the number of collections is
 * known, and each of them is assumed to free something.
 */
#pragma once

#include "runtime/hotspot/layout.h"

enum vm_counter {
	COUNTER_SAFEPOINTS,
	COUNTER_COLLECTIONS,
	COUNTER_COLLECTION_NS,
	/* The collections that may unload classes and free compiled code. */
	COUNTER_OLD_COLLECTIONS,
	COUNTER_UNLOADED_CLASSES,
	COUNTER_COUNT
};

struct vm_counter_reading {
	/* The counters had these values throughout this time. */
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t values[COUNTER_COUNT];
};

struct vm_counter_source {
	uint64_t address;
	/* Bit N is set if the value adds to counter N. */
	unsigned counters;
};

/* Starts as zeros. */
struct vm_counters {
	ARRAY(struct vm_counter_source) sources;
	/* The JVM adds counters while it starts. Those below this address have been examined. */
	uint64_t examined_end;
	/* Oldest first. */
	ARRAY(struct vm_counter_reading) readings;
	/* From these times on, no class has been unloaded, and no collection has freed anything but objects. */
	uint64_t no_unloading_since_ns;
	uint64_t nothing_freed_since_ns;
	/* The last reading failed, as it does once the process has ended. */
	bool is_unreadable;
};

void vm_counters_deinit(struct vm_counters *counters);

/* Takes a reading. */
void vm_counters_update(struct vm_counters *counters, struct runtime_host *host, const struct vm_layout *layout);

/* The time of the last reading that succeeded, or 0. */
uint64_t vm_counters_time_ns(const struct vm_counters *counters);

/*
 * Sets how much the counters grew between the two readings that enclose a period most closely. Returns false if there
 * are no such readings.
 */
bool vm_counters_growth(const struct vm_counters *counters, uint64_t start_ns, uint64_t end_ns,
                        uint64_t growth[COUNTER_COUNT]);
