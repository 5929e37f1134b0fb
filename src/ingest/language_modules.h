/*
 * The modules, such as "[python]", that hold the frames which runtimes add to stacks. Each is a code file whose
 * symbolizer is a table of frame names. When a table is full, a new file of the same path takes over, and the old one
 * is freed once no segment or runtime uses it. Thread-safe.
 */
#pragma once

#include "runtime/frame_names.h"

/* Set the lock and the limit, and leave the other members zero. */
struct language_modules {
	pthread_mutex_t lock;
	/* For the names of one language. */
	size_t limit_bytes;
	struct code_file *current[LANGUAGE_END];
	uint32_t generation_count;
};

void language_modules_deinit(struct language_modules *modules);

/* Returns a new reference to a module that is not full. */
struct code_file *language_modules_current(struct language_modules *modules, enum language language);

struct frame_names *language_module_names(struct code_file *module);

bool language_module_is_full(const struct language_modules *modules, struct code_file *module);
