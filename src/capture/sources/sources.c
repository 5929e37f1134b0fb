#include "capture/sources/sources.h"

extern const struct source_type threads_source, cgroup_source, sampler_source, waits_source, markers_source,
	allocations_source, function_spans_source, probe_spans_source, requests_source, goroutines_source,
	python_source;

const struct source_type *const source_types[SOURCE_END] = {
	[SOURCE_THREADS] = &threads_source,
	[SOURCE_CGROUP] = &cgroup_source,
	[SOURCE_SAMPLER] = &sampler_source,
	[SOURCE_WAITS] = &waits_source,
	[SOURCE_MARKERS] = &markers_source,
	[SOURCE_ALLOCATIONS] = &allocations_source,
	[SOURCE_FUNCTION_SPANS] = &function_spans_source,
	[SOURCE_PROBE_SPANS] = &probe_spans_source,
	[SOURCE_REQUESTS] = &requests_source,
	[SOURCE_GOROUTINES] = &goroutines_source,
	[SOURCE_PYTHON] = &python_source,
};
