#include "system/perf/pmu_probe.h"

#include <math.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "system/perf/perf_event.h"
#include "system/restrictions.h"

#define PERIOD_CYCLES 500000
#define TYPICAL_CYCLES_PER_NS 3

/* How long to wait for a sample, in CPU time of the calling thread. */
#define LONGEST_SPIN_NS (50 * NS_PER_MS)

#define MEASUREMENT_COUNT 5
#define MEASUREMENT_NS (NS_PER_MS / 2)

/*
 * The event is bound to one CPU, because a hybrid machine has a PMU for each kind of core. If the scheduler moves the
 * thread to another CPU, the test is repeated, up to this many times in all.
 */
#define ATTEMPT_LIMIT 8

static bool has_sample(const struct perf_buffer_map *map)
{
	return __atomic_load_n(&map->page->data_head, __ATOMIC_ACQUIRE) != 0;
}

/* Spins long enough that reading a clock between two calls adds only a small share of time in the kernel. */
static void spin_briefly(void)
{
	for (volatile int i = 0; i < 20000; i++)
		;
}

/* Spins until a sample arrives or the time is up. Returns false if the thread was moved off `cpu` before either. */
static bool spin_until_sampled(const struct perf_buffer_map *map, int cpu)
{
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	while (!has_sample(map) && clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < LONGEST_SPIN_NS) {
		if (sched_getcpu() != cpu)
			return false;
		spin_briefly();
	}
	return true;
}

struct cycle_reading {
	uint64_t count, running_ns;
};

/* Returns cycles per nanosecond, or 0 if the event was running for less than half of the measurement. */
static double measure_once(int fd)
{
	struct cycle_reading before, after;
	if (read(fd, &before, sizeof(before)) != sizeof(before))
		return 0;
	for (uint64_t end_ns = monotonic_ns() + MEASUREMENT_NS; monotonic_ns() < end_ns;)
		spin_briefly();
	if (read(fd, &after, sizeof(after)) != sizeof(after) ||
	    after.running_ns - before.running_ns < MEASUREMENT_NS / 2)
		return 0;
	return (double)(after.count - before.count) / (double)(after.running_ns - before.running_ns);
}

/*
 * The event counts no cycles in the kernel or in a hypervisor, but its running time includes both, which makes the CPU
 * seem slower. To minimize that error, the period is raised to stop the event's own interrupts, and the highest of
 * several measurements is used.
 */
static double measure_cycles_per_ns(int fd)
{
	ioctl(fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){ INT32_MAX });
	double highest = 0;
	for (int i = 0; i < MEASUREMENT_COUNT; i++)
		highest = fmax(highest, measure_once(fd));
	return highest > 0 ? highest : TYPICAL_CYCLES_PER_NS;
}

/* Returns false if the result is inconclusive because the thread was moved to another CPU. */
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
		probe->cycles_per_ns = measure_cycles_per_ns(fd);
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
