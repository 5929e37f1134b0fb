#include "system/perf/native_events.h"

/* This header has its own copy of the kernel's perf_event.h, so the code that uses it needs a separate file. */
#include <perfmon/pfmlib_perf_event.h>

bool native_event_encode(const char *name, struct perf_event_attr *attributes)
{
	struct perf_event_attr encoded = { .size = sizeof(encoded) };
	pfm_perf_encode_arg_t request = { .attr = &encoded, .size = sizeof(request) };
	bool found = pfm_initialize() == PFM_SUCCESS &&
	             pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request) == PFM_SUCCESS;
	pfm_terminate();
	if (!found)
		return false;
	attributes->type = encoded.type;
	attributes->config = encoded.config;
	attributes->config1 = encoded.config1;
	attributes->exclude_user = encoded.exclude_user;
	attributes->exclude_kernel = encoded.exclude_kernel;
	return true;
}
