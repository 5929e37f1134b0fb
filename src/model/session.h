/*
 * A session is the metadata of a recording or of one segment: how it was made, what time it covers, and what it lost. A
 * segment is a part of a recording that can be read on its own: the events of one period, with their own catalog and
 * session.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SESSION_SOURCE_LIMIT 16

/* One sampled perf event. */
struct sample_source {
	/* The name in the form that `-e` takes, such as "cycles", "cpu-clock" or "page-faults". */
	char name[64];
	/*
	 * The number of occurrences between two samples, or 0 if the perf event was sampled at the session's frequency.
	 */
	uint64_t period;
	/*
	 * Whether its samples carry CPU time and make up the `cpu` profile. This is true of at most one perf event in a
	 * session.
	 */
	bool measures_cpu_time;
	/*
	 * The perf event shared a hardware counter with others, so its weights are scaled up to cover the time without
	 * one.
	 */
	bool multiplexed;
};

/* How the recording was made. The values are stored in recordings, so they must never change. */
enum session_feature {
	FEATURE_OFF_CPU = 1 << 0,
	FEATURE_ALLOCATIONS = 1 << 1,
	FEATURE_FRAME_POINTERS = 1 << 2,
	/* Recorded without privileges, so there are no kernel frames, waits or spans. */
	FEATURE_UNPRIVILEGED = 1 << 3,
	/*
	 * Sampled through perf_event without BPF, so there are no waits or spans, and at most 64 KiB of each stack was
	 * unwound. The recording's notices say why BPF was not used.
	 */
	FEATURE_NO_BPF = 1 << 4,
	/* Time in the kernel was not sampled. FEATURE_UNPRIVILEGED implies both this and FEATURE_NO_BPF. */
	FEATURE_USER_ONLY = 1 << 5,
	FEATURE_REQUESTS = 1 << 6,
	/* The recorder has seen an event for which event_needs_goroutine() holds. */
	FEATURE_GOROUTINES = 1 << 7,
};

/* What was lost. The values are stored in recordings, so they must never change. */
enum loss_kind {
	LOSS_SAMPLES = 0,
	LOSS_SPAN_EVENTS = 1,
	LOSS_WAITS = 2,
	LOSS_ALLOCATIONS = 3,
	/* The kernel's records of mmap, fork, exec or exit. */
	LOSS_MAPPINGS = 4,
	/* The number of times that the kernel throttled sampling. */
	LOSS_THROTTLES = 5,
	/* Processes that were not recorded, because the most that can be followed at once was reached. */
	LOSS_PROCESSES = 6,
	/* The number of notices which say that an unknown amount of data is missing. */
	LOSS_UNCOUNTED = 7,
	LOSS_KIND_END
};

/*
 * Why events were lost, which decides the advice that the user gets. The values are stored in recordings, so they must
 * never change.
 */
enum loss_cause {
	/* A ring or a perf buffer was full. */
	CAUSE_FULL_RING = 0,
	/* The output could not write the events as fast as they came. */
	CAUSE_SLOW_OUTPUT = 1,
	/*
	 * The kernel skipped a BPF program, or failed one of its map operations, because another BPF program or map
	 * operation was running on that CPU.
	 */
	CAUSE_KERNEL_BUSY = 2,
	/* The kernel could not allocate memory for a BPF program. */
	CAUSE_KERNEL_MEMORY = 3,
	/* One of spperf's documented limits was reached. */
	CAUSE_LIMIT = 4,
	/* A span buffer in the target process was full, or could not be read. */
	CAUSE_TARGET_BUFFER = 5,
	/* No further advice is needed, because the kind of the loss or a notice already gives the cause. */
	CAUSE_STATED = 6,
	CAUSE_END
};

struct session {
	/* A random number that is the same in every segment and file of one run of the recorder. */
	uint64_t id;
	/* The time that the session covers, on the same clock as the events. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* `start_ns` as nanoseconds since 1970. */
	uint64_t start_unix_ns;
	uint32_t frequency_hz;
	/* A set of `enum session_feature`. */
	uint32_t features;
	/* A description of the target for people to read: a command line, or for example "pid 4182 (redis-server)". */
	char target[256];
	char architecture[16];
	char kernel[72];
	uint32_t source_count;
	struct sample_source sources[SESSION_SOURCE_LIMIT];
	uint64_t losses[LOSS_KIND_END];
	/*
	 * For each kind of loss, a bit for each `enum loss_cause`. All are 0 in older recordings, which store no
	 * causes.
	 */
	uint32_t loss_causes[LOSS_KIND_END];
	/* The value of --alloc-interval. It is 0 without --alloc, and in recordings of spperf 0.1.0. */
	uint64_t allocation_interval_bytes;
	/* Whether the recorder finished the file. It is false if the recorder was killed or the file is truncated. */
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

/* The perf event that measures CPU time, or NULL if there is none. */
static inline const struct sample_source *session_cpu_source(const struct session *session)
{
	for (uint32_t i = 0; i < session->source_count; i++) {
		if (session->sources[i].measures_cpu_time)
			return &session->sources[i];
	}
	return NULL;
}

/* The perf event that measures CPU time, or the first perf event if none does. */
static inline const struct sample_source *session_main_source(const struct session *session)
{
	return session_cpu_source(session) ?: session->sources;
}
