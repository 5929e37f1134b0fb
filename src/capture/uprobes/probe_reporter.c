#include "capture/uprobes/probe_reporter.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "ingest/sink.h"

void probe_report_failure(struct probe_reporter *reporter, struct error *error)
{
	if (!error)
		return;
	bool needs_remedy = error_errno(error) == EMFILE && !strstr(error_message(error), "ulimit");
	AUTO_FREE char *text = format_string("%s: %s%s", reporter->option, error_message(error),
	                                     needs_remedy ? " (raise the limit with ulimit -n)" : "");
	error_free(error);
	if (reporter->has_started)
		sink_notice_loss(reporter->sink, "%s", text);
	else
		reporter->first_failure = error_first(reporter->first_failure, error_new("%s", text));
}

void probe_report_overhead(struct probe_reporter *reporter, struct error *error)
{
	if (error)
		sink_notice(reporter->sink, "%s: processes that are not recorded may be slowed by the probes: %s",
		            reporter->option, error_message(error));
	error_free(error);
}

void probe_report_loss(struct probe_reporter *reporter, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	sink_notice_loss(reporter->sink, "%s: %s", reporter->option, text);
}

struct error *probe_reporter_start(struct probe_reporter *reporter)
{
	reporter->has_started = true;
	return TAKE(reporter->first_failure);
}

void probe_reporter_deinit(struct probe_reporter *reporter)
{
	error_free(TAKE(reporter->first_failure));
}

bool lacks_descriptors(void)
{
	AUTO_CLOSE int fd = open("/", O_PATH | O_CLOEXEC);
	return fd < 0;
}
