#include "system/cpu_usage.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "system/procfs.h"

#define COUNTED_THREAD_LIMIT 1024

/* The id of a process's CPU-time clock is its inverted pid, followed by three bits that hold one of these kinds. */
enum cpu_clock_kind {
	CPU_CLOCK_TICKED_TOTAL,
	CPU_CLOCK_TICKED_USER,
	CPU_CLOCK_SCHEDULER,
};

/* The columns of /proc/stat's first line. */
enum {
	COLUMN_IDLE = 3,
	COLUMN_IO_WAIT,
	COLUMN_HARD_INTERRUPTS,
	COLUMN_SOFT_INTERRUPTS,
	COLUMN_STOLEN,
	COLUMN_END
};

static bool read_cpu_clock(uint32_t pid, enum cpu_clock_kind kind, uint64_t *time_ns)
{
	struct timespec time;
	if (clock_gettime((clockid_t)(~pid << 3 | kind), &time) != 0)
		return false;
	*time_ns = timespec_to_ns(time);
	return true;
}

bool process_usage_read(uint32_t pid, bool with_ticks, struct process_usage *usage)
{
	*usage = (struct process_usage){ 0 };
	if (with_ticks && !(read_cpu_clock(pid, CPU_CLOCK_TICKED_USER, &usage->ticked_user_ns) &&
	                    read_cpu_clock(pid, CPU_CLOCK_TICKED_TOTAL, &usage->ticked_total_ns)))
		return false;
	return read_cpu_clock(pid, CPU_CLOCK_SCHEDULER, &usage->total_ns);
}

uint64_t process_wakeup_count(uint32_t pid)
{
	static const char label[] = "\nvoluntary_ctxt_switches:";
	AUTO_ARRAY(uint32_t) threads = procfs_threads(pid);
	uint64_t count = 0;
	for (size_t i = 0; i < MIN(arrlenu(threads), COUNTED_THREAD_LIMIT); i++) {
		AUTO_FREE char *status = read_kernel_file("/proc/%u/task/%u/status", pid, threads[i]);
		const char *line = status ? strstr(status, label) : NULL;
		count += line ? strtoull(line + strlen(label), NULL, 10) : 0;
	}
	return count;
}

struct machine_usage machine_usage_read(void)
{
	AUTO_FREE char *text = read_kernel_file("/proc/stat");
	char *rest = text ? strchr(text, ' ') : NULL;
	struct machine_usage usage = { 0 };
	for (int column = 0; rest && column < COLUMN_END; column++) {
		uint64_t value = strtoull(rest, &rest, 10);
		usage.busy += column == COLUMN_IDLE || column == COLUMN_IO_WAIT ? 0 : value;
		usage.in_interrupts += column == COLUMN_HARD_INTERRUPTS || column == COLUMN_SOFT_INTERRUPTS ? value : 0;
		usage.stolen += column == COLUMN_STOLEN ? value : 0;
	}
	return usage;
}

uint64_t process_usage_lag_ns(void)
{
	struct timespec tick = { 0 };
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	AUTO_FREE char *tickless_cpus = read_kernel_file("/sys/devices/system/cpu/nohz_full");
	return tickless_cpus && isdigit((unsigned char)*tickless_cpus) ? NS_PER_SECOND : timespec_to_ns(tick);
}
