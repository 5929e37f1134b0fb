/*
 * The stacks of the critical-path profile. Each reads from the waiting thread to the root: the stack of each hop that
 * waits, without its library and kernel frames, then a frame such as "[waiting for worker]", and so on.
 */
#pragma once

#include "query/critical_path/path.h"

struct joined_stacks;

/* The stacks are added to the catalog, which must outlive the result. */
struct joined_stacks *joined_stacks_create(struct catalog *catalog);
void joined_stacks_free(struct joined_stacks *stacks);

/* The stack of the pieces whose root is `hop`. */
stack_id joined_stack_of(struct joined_stacks *stacks, const struct critical_path *path, uint32_t hop);

/* The length of a thread's name without the number at its end, which is what the threads of a pool have in common. */
size_t thread_pool_name_length(const char *name);
