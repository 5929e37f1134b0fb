/* The machine's CPUs, and which PMU counts on each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* The numbers of the CPUs that are online, as an array for arrfree(). */
ARRAY(uint32_t) cpus_online(void);

/* The same, for a caller that cannot do without them. */
struct error *cpus_read_online(uint32_t **cpus);

/* Whether such an array holds the CPU. */
bool cpus_contain(ARRAY(const uint32_t) cpus, uint32_t cpu);

/* A list such as "0-3,8", as an array for arrfree(). */
ARRAY(uint32_t) cpus_parse_list(const char *list);

/* The highest clock speed that any CPU can reach, or 0 if the kernel does not say. */
double cpus_top_cycles_per_ns(void);

/*
 * On a hybrid machine, the perf type of the core PMU that covers this CPU; 0 where one PMU covers them all.
 * `devices` is PMU_DEVICES, or a folder like it.
 */
uint32_t cpus_hybrid_pmu(const char *devices, uint32_t cpu);

#define PMU_DEVICES "/sys/bus/event_source/devices"
