/*
 * The pipeline from raw events to the bytes of a recording. It unwinds stacks against the targets' address spaces,
 * merges in the frames of runtimes, interns them, symbolizes them, and writes them out in segments.
 *
 * It knows nothing of BPF or perf_event, and reaches processes only through its settings. Its producers add stacks with
 * ingest_add_stack(), and all other events through the sink. Unless a function says otherwise, it is for the main
 * thread, and the functions are called in the order in which they appear here.
 */
#pragma once

#include "ingest/sink.h"
#include "ingest/stack_processor.h"

struct ingest_settings {
	struct sink_output output;
	struct memory_plan memory;

	/* For the process table: see process/process_settings.h. */
	const struct system_access *system;
	struct change_source changes;
	struct process_listener listener;
	bool ignores_children;

	/* These three are for symbolization, and what they point to must outlive the pipeline. */
	ARRAY(const char *const) debug_directories;
	const char *kallsyms_path;
	/* Ends in NULL. */
	const struct runtime *const *runtimes;
};

struct ingest;

struct ingest *ingest_create(const struct ingest_settings *settings);

/* The pipeline owns its sink and its process table. */
struct sink *ingest_sink(const struct ingest *ingest);
struct processes *ingest_processes(const struct ingest *ingest);

/* Each thread that adds stacks needs a processor of its own. Free it with stack_processor_free(). */
struct stack_processor *ingest_create_processor(struct ingest *ingest);

/* Starts the threads that open and read files. See processes_start() for `reports_unreadable_files`. */
struct error *ingest_start(struct ingest *ingest, bool reports_unreadable_files);

/*
 * Unwinds the stack, and adds the event to the sink. If the stack needs a file that is not ready, a copy of it is
 * unwound later on another thread. Any thread may call this, with no lock held.
 */
void ingest_add_stack(struct ingest *ingest, struct stack_processor *processor, const struct stack_event *event);

/* After sink_start(): starts symbolizing, and writing to the output. Calling it again does nothing. */
struct error *ingest_open_output(struct ingest *ingest);

/*
 * Promises that no more stacks from before `time_ns` will be added, so that older mappings can be dropped. It also
 * calls processes_announce().
 */
void ingest_forget(struct ingest *ingest, uint64_t time_ns);

/* Ends the current segment and starts the next, as sink_rotate() does, once the deferred stacks are in it. */
void ingest_rotate(struct ingest *ingest, bool ends_file);

/* Closes the last segment, once the deferred stacks are in it. The output is completed in the background. */
void ingest_close(struct ingest *ingest);

/* Waits up to `timeout_ns` for the output. Returns the share of locations that are symbolized, or 1 once it is done. */
double ingest_await_output(struct ingest *ingest, uint64_t timeout_ns);

/*
 * Lets the output be completed without waiting for symbolization. ingest_free() still waits for the symbolization
 * thread, and so may block for a long time.
 */
void ingest_skip_symbolization(struct ingest *ingest);

/* Returns a new error that says why the output failed, or NULL. */
struct error *ingest_output_error(struct ingest *ingest);

/*
 * Closes the last segment if ingest_close() has not, and waits for the output. Stacks that are still deferred are
 * dropped. Accepts NULL.
 */
void ingest_free(struct ingest *ingest);
DEFINE_CLEANUP(struct ingest *, ingest_free)
