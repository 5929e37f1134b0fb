/*
 * The inside of the sink, which its three parts share: sink.c adds to the newest segment, symbolizer.c names the
 * locations of the oldest, and flusher.c writes that one out.
 */
#pragma once

#include "base/array.h"
#include "capture/options.h"
#include "ingest/totals.h"
#include "process/code_file.h"
#include "recording/writer.h"

struct unnamed_location {
	location_id location;
	struct code_file *file;
};

struct segment {
	struct segment *next;
	/* Counts up from 1. */
	uint64_t number;
	struct catalog *catalog;
	struct writer *writer;
	struct session session;
	/* An array with a reference to each file that it has a location in. */
	ARRAY(struct code_file *) files;
	/* An array that the symbolizer takes. */
	ARRAY(struct unnamed_location) unnamed;
	/* An array by thread id: whether the application gave the thread its name. */
	ARRAY(bool) has_chosen_name;
	/* While there is no room for events: the set of threads that have been given a gap. */
	struct thread_entry {
		thread_id key;
	} * gapped_threads;
	/* The flusher's: an array of what it has compressed while this was not the oldest segment. */
	ARRAY(uint8_t) packed;
	size_t packed_bytes;
	/* Nothing more is added. */
	bool is_closed;
	/* It is closed, and the symbolizer is done with it. */
	bool is_named;
};

struct thread_key {
	uint64_t start_time;
	uint64_t tid;
};

struct sink {
	struct sink_output output;
	const struct capture_options *options;
	/* These belong to the main thread. */
	void (*settle)(void *context, bool is_last);
	void *settle_context;
	bool is_output_open;
	/* Where the symbolizer begins. No segment is freed before it is named. */
	struct segment *first_unnamed;
	pthread_t symbolizer;
	pthread_t flusher;
	bool has_symbolizer;
	bool has_flusher;

	/* Guards all below, and every segment. */
	pthread_mutex_t lock;
	/* Signalled when a segment is closed, named or written, or has much to write. */
	pthread_cond_t changed;
	struct segment *oldest;
	struct segment *newest;
	/* Its session's end is UINT64_MAX while recording. */
	struct totals totals;
	/* The memory of all segments but the newest, and of the batch that the flusher has taken. */
	size_t older_bytes;
	size_t batch_bytes;
	/* The segments have used up their share of memory, and since when. Events then wait a while, or are lost. */
	bool is_full;
	uint64_t filled_ns;
	uint64_t location_count;
	uint64_t named_location_count;
	/* Names that threads chose with a marker. They outlast segments. */
	struct {
		struct thread_key key;
		char *value;
	} * chosen_names;
	ARRAY(char *) notices;
	/* The last segment has been closed. */
	bool is_closed;
	/* The flusher no longer waits for the symbolizer. */
	bool skips_names;
	/* The flusher has written the last segment, or has failed. */
	bool is_written;
	struct error *output_error;
};

/* The flusher is woken early for this much. */
#define FLUSH_BYTES (1u << 20)

void segment_free(struct segment *segment);

/* With the lock held: waits until `changed` is signalled, or until `deadline_ns`. */
void sink_wait(struct sink *sink, uint64_t deadline_ns);

/* With the lock held, after the memory of any segment but the newest has changed. */
void sink_count_memory(struct sink *sink);

/* With the lock held: lists a module in the totals as one that lacks names. */
void sink_note_unnamed_module(struct sink *sink, const char *path);

/* Before the flusher runs: writes what there is, so that the output opens whatever happens next. False if it failed. */
bool flush_first_batch(struct sink *sink);

/* Each takes the sink, and runs until its work on the last segment is done. */
void *run_symbolizer(void *context);
void *run_flusher(void *context);
