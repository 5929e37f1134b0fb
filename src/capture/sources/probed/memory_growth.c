#include "capture/sources/probed/memory_growth.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "base/units.h"
#include "ingest/sink.h"
#include "system/procfs.h"

/* Growth is reported if it exceeds the peak of the seen heap times this factor, by this margin. */
#define FRAGMENTATION_FACTOR 2
#define MARGIN_BYTES ((int64_t)32 << 20)
/* The most that an allocator adds to a small block, for its header and its alignment. */
#define BLOCK_OVERHEAD_BYTES 24

/* If there are more processes than this, they take turns. */
#define READINGS_PER_TICK 16
/* A reading is judged this many ticks later, when the allocations before it have left the rings. */
#define TICKS_PER_JUDGEMENT 50
#define REPORT_LIMIT 5

struct memory_reading {
	/* Resident or swapped. */
	int64_t anonymous_bytes;
	/* The resident pages of files and of shared memory. */
	int64_t mapped_bytes;
	/* The most that has been resident at once, of both kinds. */
	int64_t peak_resident_bytes;
};

struct watched_process {
	/* The pid. */
	uint32_t key;
	char name[16];
	bool has_first_reading;
	/*
	 * The peak at a process's exit includes the peaks from before each exec, which /proc does not show. So it
	 * counts only if `first` has an upper bound on those.
	 */
	bool knows_earlier_peak;
	bool is_reported;
	struct memory_reading first;
	/* The highest value of each member so far, and as of the last judgement. */
	struct memory_reading highest;
	struct memory_reading settled;
	/* The total size of its program and libraries. */
	int64_t code_bytes;
	/* An estimate of the memory in the blocks that were allocated during the recording and are not freed yet. */
	int64_t heap_bytes;
	int64_t peak_heap_bytes;
};

struct memory_growth {
	struct sink *sink;
	uint64_t interval_bytes;
	pthread_mutex_t lock;
	MAP(struct watched_process) processes;
	size_t reading_count;
	unsigned tick_count;
	unsigned report_count;
};

struct memory_growth *memory_growth_create(struct sink *sink, uint64_t interval_bytes)
{
	struct memory_growth *growth = NEW(struct memory_growth);
	*growth = (struct memory_growth){ .sink = sink, .interval_bytes = interval_bytes };
	pthread_mutex_init(&growth->lock, NULL);
	return growth;
}

void memory_growth_free(struct memory_growth *growth)
{
	pthread_mutex_destroy(&growth->lock);
	map_free(growth->processes);
	free(growth);
}

void memory_growth_count_block(struct memory_growth *growth, uint32_t pid, uint64_t size_bytes, bool is_freed)
{
	uint64_t weight_bytes = MAX(size_bytes, growth->interval_bytes);
	int64_t bytes = (int64_t)(weight_bytes + weight_bytes / MAX(size_bytes, 1) * BLOCK_OVERHEAD_BYTES);
	LOCK_SCOPE(&growth->lock);
	struct watched_process *process = map_find_or_add(growth->processes, pid);
	process->heap_bytes += is_freed ? -bytes : bytes;
	process->peak_heap_bytes = MAX(process->peak_heap_bytes, process->heap_bytes);
}

void memory_growth_note_exit(struct memory_growth *growth, uint32_t pid, const char *name, uint64_t peak_bytes)
{
	LOCK_SCOPE(&growth->lock);
	struct watched_process *process = map_find(growth->processes, pid);
	if (process && process->knows_earlier_peak) {
		snprintf(process->name, sizeof(process->name), "%s", name);
		process->highest.peak_resident_bytes = (int64_t)peak_bytes;
	}
}

/* The value of a line of /proc/PID/status that counts KiB, or 0. */
static int64_t status_bytes(const char *status, const char *label)
{
	const char *at = strstr(status, label);
	return at ? strtoll(at + strlen(label), NULL, 10) * 1024 : 0;
}

/*
 * Until its exec, a child has its parent's memory, so the parent's peak bounds that of the child before its first
 * reading. A parent that is no target may have adopted the child, or have started it long ago.
 */
static void inherit_peak(struct memory_growth *growth, uint32_t pid)
{
	struct process_status child;
	if (!procfs_status(pid, &child))
		return;
	AUTO_FREE char *status = read_kernel_file("/proc/%u/status", procfs_live_thread(child.parent_pid));
	int64_t peak_bytes = status ? status_bytes(status, "\nVmHWM:") : 0;
	LOCK_SCOPE(&growth->lock);
	struct watched_process *process = map_find(growth->processes, pid);
	if (!peak_bytes || !process || !map_contains(growth->processes, child.parent_pid))
		return;
	process->first.peak_resident_bytes = MAX(process->first.peak_resident_bytes, peak_bytes);
	process->knows_earlier_peak = true;
}

static void take_reading(struct memory_growth *growth, uint32_t pid)
{
	AUTO_FREE char *status = read_kernel_file("/proc/%u/status", procfs_live_thread(pid));
	if (!status || !strstr(status, "\nRssAnon:"))
		return;
	struct memory_reading reading = {
		.anonymous_bytes = status_bytes(status, "\nRssAnon:") + status_bytes(status, "\nVmSwap:"),
		.mapped_bytes = status_bytes(status, "\nRssFile:") + status_bytes(status, "\nRssShmem:"),
		.peak_resident_bytes = status_bytes(status, "\nVmHWM:"),
	};
	pthread_mutex_lock(&growth->lock);
	struct watched_process *process = map_find_or_add(growth->processes, pid);
	sscanf(status, "Name:\t%15[^\n]", process->name);
	bool is_first = !process->has_first_reading;
	if (is_first)
		process->first = reading;
	process->has_first_reading = true;
	process->highest.anonymous_bytes = MAX(process->highest.anonymous_bytes, reading.anonymous_bytes);
	process->highest.mapped_bytes = MAX(process->highest.mapped_bytes, reading.mapped_bytes);
	pthread_mutex_unlock(&growth->lock);
	if (is_first)
		inherit_peak(growth, pid);
}

void memory_growth_add_launch(struct memory_growth *growth, uint32_t pid)
{
	take_reading(growth, pid);
	/* The process is still a copy of the recorder. Its exec will drop all of that memory, but keep the peak. */
	LOCK_SCOPE(&growth->lock);
	struct watched_process *process = map_find_or_add(growth->processes, pid);
	process->first.anonymous_bytes = process->highest.anonymous_bytes = process->highest.mapped_bytes = 0;
	process->knows_earlier_peak = true;
}

void memory_growth_add_file(struct memory_growth *growth, uint32_t pid, uint64_t size_bytes)
{
	pthread_mutex_lock(&growth->lock);
	struct watched_process *process = map_find_or_add(growth->processes, pid);
	bool is_new = !process->has_first_reading && !process->code_bytes;
	process->code_bytes += (int64_t)size_bytes;
	pthread_mutex_unlock(&growth->lock);
	if (is_new)
		take_reading(growth, pid);
}

/* The caller holds the lock. */
static void judge(struct memory_growth *growth, struct watched_process *process, const struct memory_reading *reading)
{
	int64_t limit_bytes = FRAGMENTATION_FACTOR * process->peak_heap_bytes + MARGIN_BYTES +
	                      /* Sampling misses this much of the heap with a chance of less than 1 in 20,000. */
	                      10 * (int64_t)growth->interval_bytes;
	int64_t anonymous_bytes = reading->anonymous_bytes - process->first.anonymous_bytes;
	/* The peak at its exit shows what a process did after the last reading, but may include mapped files. */
	int64_t resident_bytes = reading->peak_resident_bytes - process->first.peak_resident_bytes -
	                         MAX(reading->mapped_bytes, process->code_bytes);
	if (!process->has_first_reading || process->is_reported || MAX(anonymous_bytes, resident_bytes) <= limit_bytes)
		return;
	process->is_reported = true;
	if (++growth->report_count > REPORT_LIMIT) {
		sink_notice_loss(growth->sink, "--alloc: more processes grew by far more than the heap that was seen");
		return;
	}
	bool is_anonymous = anonymous_bytes > limit_bytes;
	sink_notice_loss(growth->sink,
	                 "--alloc: the %s memory of %s (process %u) grew by at least %s, but the heap that was seen "
	                 "reached only %s; the rest is missing from the profile, and may be %smemory from mmap, an "
	                 "allocator that spperf does not know, stacks, static data, or older blocks that were first "
	                 "written now",
	                 is_anonymous ? "anonymous" : "resident", process->name, process->key,
	                 format_size((uint64_t)(is_anonymous ? anonymous_bytes : resident_bytes)).text,
	                 format_size((uint64_t)process->peak_heap_bytes).text, is_anonymous ? "" : "mapped files, ");
}

void memory_growth_tick(struct memory_growth *growth)
{
	uint32_t pids[READINGS_PER_TICK];
	pthread_mutex_lock(&growth->lock);
	size_t count = MIN(arrlenu(growth->processes), COUNT_OF(pids));
	for (size_t i = 0; i < count; i++)
		pids[i] = growth->processes[growth->reading_count++ % arrlenu(growth->processes)].key;
	if (++growth->tick_count % TICKS_PER_JUDGEMENT == 0) {
		FOR_EACH(process, growth->processes) {
			judge(growth, process, &process->settled);
			process->settled = process->highest;
		}
	}
	pthread_mutex_unlock(&growth->lock);
	for (size_t i = 0; i < count; i++)
		take_reading(growth, pids[i]);
}

void memory_growth_process_gone(struct memory_growth *growth, uint32_t pid)
{
	LOCK_SCOPE(&growth->lock);
	struct watched_process *process = map_find(growth->processes, pid);
	if (process)
		judge(growth, process, &process->highest);
	map_remove(growth->processes, pid);
}

void memory_growth_stop(struct memory_growth *growth)
{
	LOCK_SCOPE(&growth->lock);
	FOR_EACH(process, growth->processes)
		judge(growth, process, &process->highest);
}
