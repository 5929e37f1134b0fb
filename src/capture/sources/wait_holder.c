#include "capture/sources/wait_holder.h"

#include <stdbool.h>

#include "base/memory.h"

struct holder {
	const struct cpu_run *run;
	uint64_t held_ns;
};

static bool is_same_thread(const struct thread_identity *left, const struct thread_identity *right)
{
	return left->tid == right->tid && left->start_time == right->start_time;
}

static uint64_t start_of(const struct cpu_run *run)
{
	return run->end_ns - MIN(run->duration_ns, run->end_ns);
}

/* Returns when the part of the stay begins that the log covers. A full log may have dropped earlier runs. */
static uint64_t covered_start_ns(const struct cpu_runs_record *record)
{
	uint64_t earliest_ns = UINT64_MAX;
	size_t count = 0;
	for (const struct cpu_run *run = record->runs; run < record->runs + CPU_RUN_LIMIT; run++) {
		if (run->duration_ns) {
			earliest_ns = MIN(earliest_ns, start_of(run));
			count++;
		}
	}
	return count >= CPU_RUN_LIMIT - 1 ? MAX(earliest_ns, record->start_ns) : record->start_ns;
}

const struct cpu_run *wait_holder_find(const struct cpu_runs_record *record)
{
	struct holder holders[CPU_RUN_LIMIT], longest = { 0 };
	size_t holder_count = 0;
	uint64_t covered_ns = covered_start_ns(record), busy_ns = 0;
	for (const struct cpu_run *run = record->runs; run < record->runs + CPU_RUN_LIMIT; run++) {
		uint64_t start_ns = MAX(start_of(run), covered_ns), end_ns = MIN(run->end_ns, record->end_ns);
		if (end_ns <= start_ns || is_same_thread(&run->thread, &record->header.thread))
			continue;
		size_t index = 0;
		while (index < holder_count && !is_same_thread(&holders[index].run->thread, &run->thread))
			index++;
		if (index == holder_count)
			holders[holder_count++] = (struct holder){ run, 0 };
		struct holder *holder = &holders[index];
		/* The latest run has the thread's current name. */
		if (run->end_ns > holder->run->end_ns)
			holder->run = run;
		holder->held_ns += end_ns - start_ns;
		busy_ns += end_ns - start_ns;
		if (holder->held_ns > longest.held_ns)
			longest = *holder;
	}
	return longest.run && busy_ns >= (record->end_ns - covered_ns) / 2 ? longest.run : NULL;
}
