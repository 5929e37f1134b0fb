/*
 * The format of the samples that perf_event itself writes, which spperf uses when BPF is not available. This module
 * sets the event attributes that request the user registers and a copy of the user stack, and parses the resulting
 * records.
 */
#pragma once

#include "system/perf/perf_event.h"
#include "unwind/unwinder.h"

/*
 * The fields that every record has: PERF_SAMPLE_TID, _TIME, _ID and _CPU. They are at the start of a sample, and at the
 * end of any other record.
 */
struct perf_record_origin {
	uint32_t pid;
	uint32_t tid;
	uint64_t time_ns;
	/*
	 * The id of the perf event that spperf opened, even if the record comes from an inherited copy of that event.
	 */
	uint64_t event_id;
	uint32_t cpu;
	uint32_t reserved;
};

struct perf_sample {
	/* The period that the kernel chose, if the event is in frequency mode, and otherwise 0. */
	uint64_t period;
	bool in_kernel;
	/* The addresses of the kernel frames, leaf first. */
	const uint64_t *kernel_frames;
	size_t kernel_frame_count;
	bool has_user_stack;
	bool is_32_bit;
	/* Valid if `has_user_stack` is set. The snapshot points to `piece`, so this struct must not be copied. */
	struct snapshot snapshot;
	struct stack_piece piece;
};

/*
 * Returns `attributes` with the sample format that perf_sample_parse() expects. The samples include kernel frames,
 * unless the attributes exclude the kernel.
 */
struct perf_event_attr perf_sample_attributes(struct perf_event_attr attributes);

/*
 * Returns the attributes of a dummy event that owns a perf buffer, into which sampling events redirect their output. It
 * takes no samples, but reports the forks, exits and name changes of the threads that it covers.
 */
struct perf_event_attr perf_sample_owner_attributes(void);

/* Returns a pointer into `record`, which must come from an event with attributes from one of the functions above. */
const struct perf_record_origin *perf_record_origin(const struct perf_event_header *record);

/* Parses a PERF_RECORD_SAMPLE of the event that has these `attributes`. The result points into `record`. */
void perf_sample_parse(const struct perf_event_header *record, const struct perf_event_attr *attributes,
                       struct perf_sample *sample);
