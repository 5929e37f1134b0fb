#include "system/pmu_probe.h"

#include <sched.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "system/perf_event.h"
#include "system/restrictions.h"

#define PERIOD_CYCLES 500000
#define TYPICAL_CYCLES_PER_NS 3

/* Of our own CPU time. */
#define SHORTEST_SPIN_NS NS_PER_MS
#define LONGEST_SPIN_NS (50 * NS_PER_MS)

/* The event is bound to a CPU, since a hybrid machine has a PMU for each kind. We may be moved to another. */
#define ATTEMPT_LIMIT 8

static bool has_sample(const struct perf_buffer_map *map)
{
	return __atomic_load_n(&map->page->data_head, __ATOMIC_ACQUIRE) != 0;
}

/* False if we left the CPU before there was an answer. */
static bool spin_until_sampled(const struct perf_buffer_map *map, int cpu)
{
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns <
	       (has_sample(map) ? SHORTEST_SPIN_NS : LONGEST_SPIN_NS)) {
		if (sched_getcpu() != cpu)
			return false;
		for (volatile int i = 0; i < 20000; i++)
			;
	}
	return true;
}

static double read_cycles_per_ns(int fd)
{
	struct {
		uint64_t count, running_ns;
	} reading;
	if (read(fd, &reading, sizeof(reading)) != sizeof(reading) || !reading.count || !reading.running_ns)
		return TYPICAL_CYCLES_PER_NS;
	return (double)reading.count / (double)reading.running_ns;
}

/* False if it has to be tried again. */
static bool probe_this_cpu(struct pmu_probe *probe)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_HARDWARE,
		                              .config = PERF_COUNT_HW_CPU_CYCLES,
		                              .sample_period = PERIOD_CYCLES,
		                              .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		                              .exclude_kernel = 1 };
	int cpu = sched_getcpu();
	AUTO_CLOSE int fd = perf_event_open_on_cpu(attributes, 0, (uint32_t)cpu);
	struct perf_buffer_map map = { 0 };
	if (fd >= 0)
		error_free(perf_buffer_map(fd, (size_t)getpagesize(), &map));
	if (!map.page)
		return true;
	bool is_answered = spin_until_sampled(&map, cpu);
	probe->state = has_sample(&map) ? PMU_WORKS : PMU_SILENT;
	if (probe->state == PMU_WORKS)
		probe->cycles_per_ns = read_cycles_per_ns(fd);
	perf_buffer_unmap(&map);
	return is_answered || probe->state == PMU_WORKS;
}

struct pmu_probe pmu_probe_cycles(void)
{
	struct pmu_probe probe = { PMU_ABSENT, TYPICAL_CYCLES_PER_NS };
	if (seccomp_try_perf_events() == SECCOMP_KILLS)
		return probe;
	for (int attempt = 0; attempt < ATTEMPT_LIMIT && !probe_this_cpu(&probe); attempt++)
		;
	return probe;
}
