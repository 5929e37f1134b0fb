#include "runtime/runtime.h"

extern const struct runtime perf_map_runtime;

/* The perf map takes any JIT code, so a runtime that can name its own JIT code must come before it. */
const struct runtime *const supported_runtimes[] = {
	&perf_map_runtime,
	NULL,
};
