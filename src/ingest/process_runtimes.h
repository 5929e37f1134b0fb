/*
 * The language runtimes of one process. This module keeps them open in step with the process's mappings, lets them
 * unwind their frames, and collects what they add to a stack. Not thread-safe, and its calls may block.
 */
#pragma once

#include "ingest/language_modules.h"
#include "ingest/stack_interner.h"
#include "process/address_space.h"
#include "runtime/runtime.h"

struct open_runtime {
	/* NULL unless the process has mapped a runtime of this language. */
	const struct runtime *runtime;
	/* NULL if the runtime's version is not supported. */
	void *state;
	struct runtime_host host;
	const struct memory_reader *reader;
	/* Both files are retained. */
	struct mapping mapping;
	struct code_file *module;
};

/* The owner sets the first four members, and leaves the others zero. */
struct process_runtimes {
	uint32_t pid;
	/* Ends in NULL. */
	const struct runtime *const *supported;
	struct language_modules *modules;
	struct memory_reader reader;

	struct open_runtime open[LANGUAGE_END];
	/* The frames of the current stack, as the runtimes see them, and the frames that they have added. */
	ARRAY(struct native_frame) native_frames;
	ARRAY(struct placed_frame) added;
};

/* Closes all runtimes. They are opened again when they are needed. */
void process_runtimes_close(struct process_runtimes *runtimes);

size_t process_runtimes_memory_bytes(const struct process_runtimes *runtimes);

/*
 * Prepares for a stack. `mappings` has a mapping of each language's runtime at the time of the sample, with a `file` of
 * NULL where there is none.
 */
void process_runtimes_start_stack(struct process_runtimes *runtimes, const struct mapping mappings[LANGUAGE_END],
                                  const struct runtime_sample *sample);

/* Offers a step to each runtime. */
enum step_outcome process_runtimes_step(struct process_runtimes *runtimes, struct runtime_step *step);

/* The outcome of process_runtimes_merge(). Its strings are valid until the next stack. */
struct merge_outcome {
	bool is_truncated;
	/* The language of a frame that has no name, if there is one. */
	enum language unknown_language;
	const char *thread_name;
	/* See runtime_note_lock_wait(). */
	bool waits_for_lock;
	const char *lock_name;
};

/*
 * Appends the stack's frames to `*merged`, innermost first. `native` has the frames that the unwinder found, and
 * `addresses` has the same frames as they are interned.
 */
struct merge_outcome process_runtimes_merge(struct process_runtimes *runtimes, const struct runtime_sample *sample,
                                            const struct unwound_stack *native, const struct code_address *addresses,
                                            ARRAY(struct code_address) *merged);

/* Moves the runtimes' messages for the user to `notices`. */
void process_runtimes_take_notices(struct process_runtimes *runtimes, struct notices *notices);
