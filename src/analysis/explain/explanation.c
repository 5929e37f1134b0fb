#include "analysis/explain/explanation.h"

#include "analysis/explain/wait_chains.h"

void cause_deinit(struct cause *cause)
{
	call_path_deinit(&cause->path);
	FOR_EACH(path, cause->other_paths)
		call_path_deinit(path);
	arrfree(cause->other_paths);
	stack_groups_free(cause->holders);
	FOR_EACH(hop, cause->hops) {
		path_hop_deinit(&hop->hop);
		call_path_deinit(&hop->path);
		call_path_deinit(&hop->last_path);
		call_path_deinit(&hop->cpu_holder_path);
	}
	arrfree(cause->hops);
	free(cause->record_command);
}

void explanation_free(struct explanation *explanation)
{
	if (!explanation)
		return;
	FOR_EACH(cause, explanation->causes)
		cause_deinit(cause);
	arrfree(explanation->causes);
	arrfree(explanation->children);
	coincidences_deinit(&explanation->coincidences);
	slowest_instances_free(explanation->slowest);
	notices_clear(&explanation->notices);
	explanation_free(explanation->complete);
	free(explanation);
}

const struct runtime_state *cause_hop_runtime_state(const struct catalog *catalog, const struct cause_hop *hop)
{
	enum activity activity = hop->hop.activity;
	if (hop->hop.is_queue || hop->hop.is_unsampled || activity == ACTIVITY_RUNQUEUE)
		return NULL;
	const struct runtime_state *state = hop->path.state;
	/* A thread waits for such a lock wherever it happens to be, so the path often ends before the wait's frame. */
	if (!state && activity == ACTIVITY_LOCK)
		state = runtime_state_of_stack(catalog, hop->hop.stack);
	return state && state->is_wait == (activity != ACTIVITY_CPU) ? state : NULL;
}
