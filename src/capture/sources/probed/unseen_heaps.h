/* Recognizes the files whose heaps --alloc cannot see, such as those of garbage-collected runtimes. */
#pragma once

#include "binary/function_list.h"

/* Whether the file has an allocator in it that only its debug file can name. `functions` has no debug file yet. */
bool may_hide_allocator(const struct function_list *functions);

/*
 * Returns what the user must know about a heap in the file that has no probes, or NULL. The text follows the file's
 * path in a sentence. `has_allocator` says whether an allocator in the file is probed.
 */
const char *describe_unseen_heap(const struct function_list *functions, bool has_allocator);

/* Whether the process has the environment variable that `description` says makes the runtime use malloc(). */
bool has_disabled_own_heap(uint32_t pid, const char *description);
