#include "recorder/outputs/output.h"

#include <string.h>

struct error *output_report_file(const struct recorder_listener *listener, const struct totals *totals,
                                 const char *wanted_path, const char *path, const char *size)
{
	if (strcmp(path, "-") == 0)
		return NULL;
	LISTENER_CALL(listener, saved_file, totals, path, size);
	return strcmp(path, wanted_path) == 0 ? NULL
	                                      : error_new("the recording is in %s, and not in %s", path, wanted_path);
}
