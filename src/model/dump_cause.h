/* Why the flight recorder wrote a dump. The dump stores it, for `spperf info`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The values are stored in recordings, so they must never change. */
enum dump_reason {
	/* A trigger found a slow span. */
	DUMP_TRIGGER = 1,
	/* The recorder received SIGUSR1. */
	DUMP_SIGNAL = 2,
	/* The recording ended. */
	DUMP_END = 3,
	DUMP_REASON_END
};

/* A span that took longer than the limit of its trigger. */
struct slow_span {
	char name[256];
	uint64_t limit_ns;
	/* The span had not ended by `end_ns`, or it began before the recording did, at `start_ns`. */
	bool is_open;
	bool began_earlier;
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t pid;
	/* 0 for an async span. */
	uint32_t tid;
};

struct dump_cause {
	enum dump_reason reason;
	/* For DUMP_TRIGGER: how many slow spans the dump was written for, and the longest of them. */
	uint64_t span_count;
	struct slow_span span;
};
