/*
 * Processes one raw stack: unwinds it against the mappings that its process had at the event's time, merges in the
 * frames of language runtimes, and interns it in the sink. A processor holds caches, and so belongs to one thread.
 */
#pragma once

#include "ingest/process_runtimes.h"
#include "ingest/table_loader.h"
#include "process/processes.h"

/* Counts the stacks of processes that have a language runtime, by language. */
struct runtime_counts {
	_Atomic uint64_t stacks[LANGUAGE_END];
	/* The stacks that were processed without their runtime, and those in which it could not name a frame. */
	_Atomic uint64_t native_only[LANGUAGE_END];
	_Atomic uint64_t with_unknown_frame[LANGUAGE_END];
};

struct processor_settings {
	struct processes *processes;
	struct table_loader *loader;
	struct sink *sink;
	size_t perf_maps_limit_bytes;
	struct runtime_counts *counts;
	/*
	 * Is offered each event of a process that has a language runtime, with no lock held. Returns whether it has
	 * taken a copy, to pass to stack_processor_try_with_runtimes() on a thread that may block. May be NULL.
	 */
	bool (*hand_over)(void *context, const struct stack_event *event);
	void *context;
};

struct stack_processor;

struct stack_processor *stack_processor_create(const struct processor_settings *settings);

/* Accepts NULL. */
void stack_processor_free(struct stack_processor *processor);

/*
 * Adds the event to the sink, or hands it over, and returns NULL. But if the stack passes through a file that is not
 * ready, it adds nothing, and returns a new reference to that file. With `is_last_try` it truncates the stack at such a
 * file instead, and tells the user. Call it with no lock held.
 */
struct code_file *stack_processor_try(struct stack_processor *processor, const struct stack_event *event,
                                      bool is_last_try);

/*
 * Like stack_processor_try(), with the frames of the process's runtimes. It holds no lock while they read memory. If
 * `*is_cancelled` is set during such a read, it uses nothing that the settings point to afterwards, and returns NULL.
 */
struct code_file *stack_processor_try_with_runtimes(struct stack_processor *processor, const struct stack_event *event,
                                                    struct process_runtimes *runtimes, const bool *is_cancelled,
                                                    bool is_last_try);
