#include "tests/support/waits.h"

#include "base/map.h"

thread_id scene_outside_thread(struct builder *builder, const char *name)
{
	struct thread thread = { .start_time = hash_string(name), .name = catalog_add_string(builder->catalog, name) };
	return catalog_add_thread(builder->catalog, thread);
}

void scene_wait(struct builder *builder, struct scene_wait wait)
{
	uint64_t end_ns = MS(wait.to_ms + wait.runnable_ms), duration_ns = end_ns - MS(wait.from_ms);
	builder_add(builder,
	            (struct event){ .time_ns = end_ns,
	                            .kind = EVENT_WAIT,
	                            .wait_kind = wait.kind,
	                            .flags = wait.flags | (wait.waker && !wait.is_old ? EVENT_FLAG_EXACT_PEER : 0),
	                            .thread = wait.thread,
	                            .stack = builder_stack(builder, wait.stack),
	                            .peer = wait.waker,
	                            .peer_pid = wait.outside_pid,
	                            .id = wait.address,
	                            .text = wait.object,
	                            .weight = MS(wait.weight_ms) ?: duration_ns,
	                            .duration_ns = duration_ns,
	                            .runnable_ns = wait.kind == WAIT_PREEMPTED ? duration_ns : MS(wait.runnable_ms) });
}
