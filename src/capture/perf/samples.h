/* perf_event's own samples, with a copy of the user stack, and the records that name their threads. */
#pragma once

#include "system/perf/perf_event.h"
#include "unwind/unwinder.h"

/* What every record says about itself. */
struct record_origin {
	uint32_t pid;
	uint32_t tid;
	uint64_t time_ns;
	/* Of the event that we opened, even if the thread has inherited it. */
	uint64_t event_id;
	uint32_t cpu;
	uint32_t reserved;
};

struct perf_sample {
	uint64_t period;
	bool in_kernel;
	/* Leaf first. */
	const uint64_t *kernel_frames;
	size_t kernel_frame_count;
	bool has_user_stack;
	bool is_32_bit;
	/* Its one piece is the field below. */
	struct snapshot snapshot;
	struct stack_piece piece;
};

/* Adds what the samples need to an event's attributes. They have kernel frames unless the event excludes the kernel. */
struct perf_event_attr perf_sample_attributes(struct perf_event_attr attributes);

/* An event that takes no samples, but can own their buffer, and tells of the threads that it covers. */
struct perf_event_attr perf_sample_owner_attributes(void);

const struct record_origin *perf_record_origin(const struct perf_event_header *record);

/* `attributes` are those of its event. The sample points into the record. */
void perf_sample_parse(const struct perf_event_header *record, const struct perf_event_attr *attributes,
                       struct perf_sample *sample);
