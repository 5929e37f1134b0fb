/* Bounds the memory of the address spaces. A live process loses nothing by eviction, since /proc has its mappings. */
#include <signal.h>

#include "base/array.h"
#include "ingest/sink.h"
#include "process/process_table.h"

struct candidate {
	struct process *process;
	bool is_gone;
};

void process_count_memory(struct processes *processes, struct process *process)
{
	processes->size_bytes -= process->size_bytes;
	process->size_bytes = address_space_memory_bytes(&process->space);
	processes->size_bytes += process->size_bytes;
}

/* Processes that have exited come first, the earliest of them first. The largest of the others follow. */
static int compare_candidates(const void *left_candidate, const void *right_candidate)
{
	const struct candidate *left = left_candidate, *right = right_candidate;
	if (left->is_gone != right->is_gone)
		return COMPARE(right->is_gone, left->is_gone);
	return left->is_gone ? COMPARE(left->process->started_ns, right->process->started_ns)
	                     : COMPARE(right->process->size_bytes, left->process->size_bytes);
}

void table_limit_memory(struct processes *processes)
{
	size_t limit_bytes = memory_for_mappings(&processes->parts->options->memory);
	if (processes->size_bytes <= limit_bytes)
		return;
	AUTO_ARRAY(struct candidate) candidates = NULL;
	for (struct process *process = processes->by_pid; process < processes->by_pid + arrlen(processes->by_pid);
	     process++) {
		/* Signal 0 is not sent: it only asks. */
		bool is_gone = process->may_be_gone && kill((pid_t)process->key, 0) != 0 && errno == ESRCH;
		if (process->size_bytes)
			arrput(candidates, ((struct candidate){ process, is_gone }));
	}
	ARRAY_SORT(candidates, compare_candidates);
	/* Some room is made beyond the need, so that the next mapping does not start this again. */
	FOR_EACH(candidate, candidates) {
		if (processes->size_bytes <= limit_bytes - limit_bytes / 8)
			break;
		address_space_deinit(&candidate->process->space);
		candidate->process->is_incomplete = true;
		process_count_memory(processes, candidate->process);
	}
}

void table_notice_limit(struct processes *processes)
{
	sink_notice_loss(
		processes->parts->sink,
		"the targets have more mappings or files than fit in the recorder's memory, so some stacks are "
		"truncated and some spans may be missing (raise --memory-limit)");
}
