/* The table of all event sources. */
#pragma once

#include "capture/source.h"

/* Indexed by enum source_number. */
extern const struct source_type *const source_types[SOURCE_END];

/* The only source that is used when BPF cannot be. */
extern const struct source_type perf_source;
