/* What a recording says about itself: how it was made, and what it lost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SESSION_SOURCE_LIMIT 16

/* One sampled perf event. */
struct sample_source {
	/* As `-e` takes it: "cycles", "cpu-clock", "page-faults". */
	char name[64];
	/* Events between two samples, or 0 if it was sampled at the session's frequency. */
	uint64_t period;
	/* Its samples carry CPU time, and make the `cpu` profile. At most one source does. */
	bool measures_cpu_time;
	/* It shared a hardware counter, so its weights are scaled up from the time that it had one. */
	bool multiplexed;
};

/* Stored in recordings: the numbers never change. */
enum session_feature {
	FEATURE_OFF_CPU = 1 << 0,
	FEATURE_ALLOCATIONS = 1 << 1,
	FEATURE_FRAME_POINTERS = 1 << 2,
	/* Made without privileges: no kernel frames, waits or spans. */
	FEATURE_UNPRIVILEGED = 1 << 3,
	/* Sampled through perf_event alone: no waits or spans, and stacks of up to 64 KiB. The notices say why. */
	FEATURE_NO_BPF = 1 << 4,
	/* Time in the kernel was not sampled. FEATURE_UNPRIVILEGED implies this and the one before. */
	FEATURE_USER_ONLY = 1 << 5,
};

/* Stored in recordings: the numbers never change. */
enum loss_kind {
	LOSS_SAMPLES = 0,
	LOSS_SPAN_EVENTS = 1,
	LOSS_WAITS = 2,
	LOSS_ALLOCATIONS = 3,
	/* Notices of mmap, fork, exec or exit. */
	LOSS_MAPPINGS = 4,
	/* Times that the kernel paused sampling. */
	LOSS_THROTTLES = 5,
	/* Processes past the limit on how many are followed at once. */
	LOSS_PROCESSES = 6,
	/* Notices which say that something is missing, in an amount that cannot be counted. */
	LOSS_UNCOUNTED = 7,
	LOSS_KIND_END
};

/* Why events were lost, which decides the advice. Stored in recordings: the numbers never change. */
enum loss_cause {
	/* A ring or a perf buffer was full. */
	CAUSE_FULL_RING = 0,
	/* The output did not take the events as fast as they came. */
	CAUSE_SLOW_OUTPUT = 1,
	/* The kernel did not run a BPF program, or refused it a map, because another program was running on the CPU. */
	CAUSE_KERNEL_BUSY = 2,
	/* The kernel could not allocate memory for a BPF program. */
	CAUSE_KERNEL_MEMORY = 3,
	/* A stated limit was reached. */
	CAUSE_LIMIT = 4,
	/* The target had no room in a span buffer of its own, or that buffer could not be read. */
	CAUSE_TARGET_BUFFER = 5,
	/* The loss's kind, or a notice, names the cause. */
	CAUSE_STATED = 6,
	CAUSE_END
};

struct session {
	/* Random, and the same in every segment and file of one run of the recorder. */
	uint64_t id;
	/* The time covered, on the events' clock. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* `start_ns` as nanoseconds since 1970. */
	uint64_t start_unix_ns;
	uint32_t frequency_hz;
	uint32_t features;
	/* What was recorded, for people: a command line, or "pid 4182 (redis-server)". */
	char target[256];
	char architecture[16];
	char kernel[72];
	uint32_t source_count;
	struct sample_source sources[SESSION_SOURCE_LIMIT];
	uint64_t losses[LOSS_KIND_END];
	/* For each kind, a bit for each enum loss_cause. Recordings that do not store causes have none. */
	uint32_t loss_causes[LOSS_KIND_END];
	bool ended_cleanly;
};

static inline void session_count_loss(struct session *session, enum loss_kind kind, enum loss_cause cause,
                                      uint64_t count)
{
	session->losses[kind] += count;
	if (count)
		session->loss_causes[kind] |= 1u << cause;
}

static inline void session_clear_losses(struct session *session)
{
	memset(session->losses, 0, sizeof(session->losses));
	memset(session->loss_causes, 0, sizeof(session->loss_causes));
}

/* The source that measures CPU time, or NULL. */
static inline const struct sample_source *session_cpu_source(const struct session *session)
{
	for (uint32_t i = 0; i < session->source_count; i++) {
		if (session->sources[i].measures_cpu_time)
			return &session->sources[i];
	}
	return NULL;
}

/* That one, or else the first. */
static inline const struct sample_source *session_main_source(const struct session *session)
{
	return session_cpu_source(session) ?: session->sources;
}
