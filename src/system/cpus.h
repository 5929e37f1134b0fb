/* The machine's CPUs, and which PMU counts on each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* The numbers of the online CPUs, or an empty array if /sys cannot be read. The caller frees the array. */
ARRAY(uint32_t) cpus_online(void);

/* Like cpus_online(), but returns an error instead of an empty array. */
struct error *cpus_read_online(ARRAY(uint32_t) *cpus);

/* Whether `cpu` is one of `cpus`. */
bool cpus_contain(ARRAY(const uint32_t) cpus, uint32_t cpu);

/* Parses a CPU list in the kernel's format, such as "0-3,8". The caller frees the array. */
ARRAY(uint32_t) cpus_parse_list(const char *list);

/* The highest clock speed that any CPU can reach, or 0 if the kernel does not say. */
double cpus_top_cycles_per_ns(void);

/*
 * On a hybrid machine, returns the perf event type of the core PMU that covers `cpu`. Returns 0 if one PMU covers all
 * CPUs. `devices` is PMU_DEVICES, or in tests a directory with the same layout.
 */
uint32_t cpus_hybrid_pmu(const char *devices, uint32_t cpu);

#define PMU_DEVICES "/sys/bus/event_source/devices"
