/*
 * Names the code of any JIT compiler that lists it in /tmp/perf-PID.map or in a jitdump file, as .NET and Mono can.
 * This serves the JIT code that no runtime (runtime/runtime.h) has replaced with frames of its own.
 */
#pragma once

#include "symbolize/symbolizer.h"

/*
 * Returns the symbolizer for the JIT code of one process, or NULL if no map can be looked for. It keeps no reference to
 * the file. It is called while a ring is being drained, and is quick. All maps together may take `limit_bytes`.
 */
struct symbolizer *perf_map_symbolizer_create(const struct code_file *file, size_t limit_bytes);

/*
 * A JIT reuses addresses, so a frame records in its generation which code was at its address at the time of
 * the sample. Several threads may call this at once, and also while another symbolizes.
 */
uint32_t perf_map_frame_generation(struct symbolizer *symbolizer, uint64_t address, uint64_t time_ns);
