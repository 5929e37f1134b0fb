#include "capture/sources/markers/clock.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "system/procfs.h"

#define READING_LIMIT 8192

#ifdef __x86_64__

bool tsc_is_trusted(void)
{
	AUTO_FREE char *name = read_kernel_file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
	return name && strcmp(name, "tsc\n") == 0;
}

static uint64_t read_ticks(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

void tsc_clock_read(struct tsc_clock *clock)
{
	/*
	 * Each try reads CLOCK_MONOTONIC between two reads of the TSC. An interrupt during a try would make the pair
	 * inaccurate, so the try that took the fewest ticks is kept.
	 */
	struct clock_reading best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int try = 0; try < 4; try++) {
		uint64_t before = read_ticks(), time_ns = monotonic_ns(), width = read_ticks() - before;
		if (width < narrowest) {
			narrowest = width;
			best = (struct clock_reading){ .ticks = before + width / 2, .time_ns = time_ns };
		}
	}
	tsc_clock_add(clock, best);
}

#else

bool tsc_is_trusted(void)
{
	return false;
}

void tsc_clock_read(__attribute__((unused)) struct tsc_clock *clock)
{
}

#endif

/* Drops every second reading of the older half. */
static void thin_out(struct tsc_clock *clock)
{
	size_t kept = 0;
	for (size_t i = 0; i < READING_LIMIT; i++)
		if (i % 2 == 0 || i >= READING_LIMIT / 2)
			clock->readings[kept++] = clock->readings[i];
	arrsetlen(clock->readings, kept);
}

void tsc_clock_add(struct tsc_clock *clock, struct clock_reading reading)
{
	/* Some machines reset the TSC when they resume from suspend. */
	if (arrlen(clock->readings) && reading.ticks < arrlast(clock->readings).ticks / 2) {
		ARRAY_CLEAR(clock->readings);
		clock->length_ticks = 0;
	}
	if (arrlen(clock->readings) &&
	    (reading.ticks <= arrlast(clock->readings).ticks || reading.time_ns < arrlast(clock->readings).time_ns))
		return;
	if (arrlen(clock->readings) == READING_LIMIT)
		thin_out(clock);
	arrput(clock->readings, reading);
}

void tsc_clock_deinit(struct tsc_clock *clock)
{
	arrfree(clock->readings);
}

uint64_t tsc_clock_seek(struct tsc_clock *clock, uint64_t ticks)
{
	size_t low = 0, high = arrlenu(clock->readings);
	if (!high || ticks < clock->readings[0].ticks)
		return 0;
	if (ticks >= clock->readings[--high].ticks)
		return clock->readings[high].time_ns;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;
		if (clock->readings[middle].ticks <= ticks)
			low = middle;
		else
			high = middle;
	}
	struct clock_reading to = clock->readings[high];
	clock->from = clock->readings[low];
	clock->length_ticks = to.ticks - clock->from.ticks;
	clock->slope = (uint64_t)(((unsigned __int128)(to.time_ns - clock->from.time_ns) << 32) / clock->length_ticks);
	return tsc_clock_convert(clock, ticks);
}
