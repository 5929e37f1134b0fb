#include "process/process_eviction.h"

struct eviction_candidate {
	struct process *process;
	bool is_gone;
};

void process_count_memory(struct processes *processes, struct process *process)
{
	processes->size_bytes -= process->size_bytes;
	process->size_bytes = address_space_memory_bytes(&process->space);
	processes->size_bytes += process->size_bytes;
}

/* Processes that are gone come first, oldest first. Live processes follow, largest first. */
static int compare_candidates(const void *left_candidate, const void *right_candidate)
{
	const struct eviction_candidate *left = left_candidate, *right = right_candidate;
	if (left->is_gone != right->is_gone)
		return COMPARE(right->is_gone, left->is_gone);
	return left->is_gone ? COMPARE(left->process->started_ns, right->process->started_ns)
	                     : COMPARE(right->process->size_bytes, left->process->size_bytes);
}

void table_limit_memory(struct processes *processes)
{
	size_t limit_bytes = processes->settings.mappings_limit_bytes;
	if (processes->size_bytes <= limit_bytes)
		return;
	AUTO_ARRAY(struct eviction_candidate) candidates = NULL;
	FOR_EACH(process, processes->by_pid) {
		bool is_gone = process->may_be_gone && processes->settings.system->is_gone(process->key);
		if (process->size_bytes)
			arrput(candidates, ((struct eviction_candidate){ process, is_gone }));
	}
	ARRAY_SORT(candidates, compare_candidates);
	/* Evicting down to 7/8 of the limit keeps the very next mapping from starting another eviction. */
	FOR_EACH(candidate, candidates) {
		if (processes->size_bytes <= limit_bytes - limit_bytes / 8)
			break;
		address_space_deinit(&candidate->process->space);
		candidate->process->is_incomplete = true;
		process_count_memory(processes, candidate->process);
	}
}

void table_notice_limit(const struct processes *processes)
{
	table_notice(processes, true,
	             "the targets have more mappings or files than fit in the recorder's memory, so some stacks are "
	             "truncated and some spans may be missing (raise --memory-limit)");
}
