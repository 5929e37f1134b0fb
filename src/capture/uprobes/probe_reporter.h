/* Tells the user what went wrong with one event source's probes. Each message starts with that source's option. */
#pragma once

#include "base/error.h"

struct sink;

/* Starts as all zeros, except for the first two members. */
struct probe_reporter {
	struct sink *sink;
	/* Such as "--alloc". */
	const char *option;
	/* These two are private. */
	bool has_started;
	struct error *first_failure;
};

/*
 * Takes over an error that leaves something unprobed, and accepts NULL. Before probe_reporter_start(), the first such
 * error is kept, and prevents the recording. Afterwards each one becomes a notice, and the recording goes on.
 */
void probe_report_failure(struct probe_reporter *reporter, struct error *error);

/* Takes over an error that slows other processes but loses no events, and makes it a notice. Accepts NULL. */
void probe_report_overhead(struct probe_reporter *reporter, struct error *error);

/* A notice which says that events are missing. */
PRINTF_LIKE(2) void probe_report_loss(struct probe_reporter *reporter, const char *format, ...);

/* Call it when the first probes are attached. Returns the first failure until now, or NULL. */
struct error *probe_reporter_start(struct probe_reporter *reporter);

void probe_reporter_deinit(struct probe_reporter *reporter);

/*
 * Whether the recorder cannot open another descriptor; errno then says why. It tells a failure that must be reported
 * from one that only means that a process or a file is gone.
 */
bool lacks_descriptors(void);
