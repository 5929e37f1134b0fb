/* Finds the processes that a recording begins with. Those that they start later are followed in the kernel. */
#pragma once

#include "base/array.h"
#include "capture/source.h"

/* Without a collector, each thread has to be attached to. */
struct thread_follower {
	void *context;
	struct error *(*follow)(void *context, uint32_t tid, bool is_launch);
};

/* `pids` and `is_launch` are as capture_attach() takes them. */
struct error *targets_enroll(const struct capture_parts *parts, const struct thread_follower *follower,
                             ARRAY(const uint32_t) pids, bool is_launch);
