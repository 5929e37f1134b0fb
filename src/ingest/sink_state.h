/*
 * The private data of the sink, which the files of ingest/ share: sink.c adds events to the newest segment,
 * symbolization.c symbolizes the oldest one that is not symbolized yet, and flusher.c writes out the oldest.
 */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "base/notices.h"
#include "ingest/memory_plan.h"
#include "ingest/sink_output.h"
#include "ingest/totals.h"
#include "process/code_file.h"
#include "recording/writer.h"

/* The flusher is woken before its interval is over once a segment has this much to write. */
#define FLUSH_BYTES (1u << 20)

struct unsymbolized_location {
	location_id location;
	struct code_file *file;
};

struct gapped_thread {
	thread_id key;
};

struct segment {
	struct segment *next;
	/* Counts up from 1. */
	uint64_t number;
	struct catalog *catalog;
	struct writer *writer;
	struct session session;
	/* Holds a reference to each file that the segment has a location in. */
	ARRAY(struct code_file *) files;
	/* The new locations, until the symbolization thread takes them. */
	ARRAY(struct unsymbolized_location) unnamed;
	/* By thread id: whether the name stays, because a marker gave it or the thread has exited. */
	ARRAY(bool) has_final_name;
	/* While memory is full: the threads that have lost a span event, and so have been given a gap event. */
	MAP(struct gapped_thread) gapped_threads;
	/*
	 * The batches that were compressed while an older segment was still being written. Only the flusher uses the
	 * array, and other threads read its size from `packed_bytes`.
	 */
	ARRAY(uint8_t) packed;
	size_t packed_bytes;
	/* No more events will be added. */
	bool is_closed;
	/* The segment is closed, and its symbolization is finished. */
	bool is_symbolized;
};

struct thread_key {
	uint64_t start_time;
	uint64_t tid;
};

struct chosen_name {
	struct thread_key key;
	char *value;
};

struct sink {
	struct sink_output output;
	struct memory_plan memory;

	/* Guards the members below, and every segment. */
	pthread_mutex_t lock;
	/* Signalled when a segment is closed, symbolized or written, or has much to write. */
	pthread_cond_t changed;
	struct segment *oldest;
	struct segment *newest;
	/* `totals.session.end_ns` is UINT64_MAX while recording. */
	struct totals totals;
	/* The memory of all segments but the newest, and of the batch that the flusher is working on. */
	size_t older_bytes;
	size_t batch_bytes;
	/*
	 * The unwritten segments have used up their memory, since `filled_ns`. Events wait briefly, and are then lost.
	 */
	bool is_full;
	uint64_t filled_ns;
	uint64_t location_count;
	uint64_t symbolized_location_count;
	/* The names that threads gave themselves with a marker. They carry over from one segment to the next. */
	MAP(struct chosen_name) chosen_names;
	/* NULL unless command lines are recorded. */
	struct program_table *programs;
	struct notices notices;
	/* For sink_warn(): the warnings from after the end of the recording, and the number of the others. */
	struct notices final_warnings;
	uint64_t shown_warning_count;
	/* The paths of the sampled modules in which some code has no name for lack of symbols. */
	ARRAY(char *) unnamed_modules;
	/* The last segment has been closed. */
	bool is_closed;
	/* The flusher no longer waits for symbolization. */
	bool skips_symbolization;
	/* The flusher has written the last segment, or has failed with `output_error`. */
	bool is_written;
	struct error *output_error;
};

/* Adds a path to `unnamed_modules`, unless it is there or the list is full. The caller holds the lock. */
void sink_list_unnamed_module(struct sink *sink, const char *path);

void segment_free(struct segment *segment);

/* Waits until `changed` is signalled, or until `deadline_ns`. The caller holds the lock. */
void sink_wait(struct sink *sink, uint64_t deadline_ns);

/* Updates `is_full` after a change to the memory of any segment but the newest. The caller holds the lock. */
void sink_count_memory(struct sink *sink);
