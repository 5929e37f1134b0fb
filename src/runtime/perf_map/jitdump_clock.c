#include "runtime/perf_map/jitdump_clock.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "system/procfs.h"

uint64_t read_processor_counter(void)
{
#ifdef __x86_64__
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
#else
	uint64_t ticks;
	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#endif
}

/* An interrupt between the reads would make the pair inexact, so the quickest of several tries is kept. */
static struct counter_reading read_both_clocks(void)
{
	struct counter_reading best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int try = 0; try < 4; try++) {
		uint64_t before = read_processor_counter(), time_ns = monotonic_ns();
		uint64_t width = read_processor_counter() - before;
		if (width < narrowest) {
			narrowest = width;
			best = (struct counter_reading){ before + width / 2, time_ns };
		}
	}
	return best;
}

struct jitdump_clock jitdump_clock_of_process(uint32_t pid)
{
	AUTO_FREE char *offsets = read_kernel_file("/proc/%u/timens_offsets", pid);
	/* The first line is "monotonic SECONDS NANOSECONDS". */
	char *rest = offsets ? strchr(offsets, ' ') : NULL;
	if (!rest)
		return (struct jitdump_clock){ 0 };
	uint64_t seconds = strtoll(rest, &rest, 10);
	return (struct jitdump_clock){ .offset_ns = seconds * NS_PER_SECOND + strtoull(rest, NULL, 10) };
}

void jitdump_clock_use_counter(struct jitdump_clock *clock)
{
	clock->is_counter = true;
	if (!clock->first.time_ns)
		clock->first = read_both_clocks();
	while (monotonic_ns() < clock->first.time_ns + NS_PER_MS)
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	jitdump_clock_refresh(clock);
}

void jitdump_clock_refresh(struct jitdump_clock *clock)
{
	if (clock->is_counter)
		clock->last = read_both_clocks();
}

uint64_t jitdump_clock_convert(const struct jitdump_clock *clock, uint64_t timestamp)
{
	if (!clock->is_counter)
		return (int64_t)(timestamp - clock->offset_ns) < 0 ? 0 : timestamp - clock->offset_ns;
	if (clock->last.ticks <= clock->first.ticks)
		return 0;
	__int128 time_ns = clock->last.time_ns + ((__int128)timestamp - clock->last.ticks) *
	                                                 (clock->last.time_ns - clock->first.time_ns) /
	                                                 (clock->last.ticks - clock->first.ticks);
	return time_ns < 0 ? 0 : time_ns > INT64_MAX ? INT64_MAX : (uint64_t)time_ns;
}
