/*
 * Support for language runtimes, whose frames are named from the memory of their processes. A runtime is one directory
 * beside this file that defines a `struct runtime`, and is listed in runtimes.c.
 *
 * A runtime recognizes the ELF file that implements it, and is opened for each process that maps such a file. All
 * stacks of that process are then handled on a background thread, normally some 20 ms after they were taken. That
 * thread may block, so a runtime reads the process's memory whenever it needs to, through its host (host.h). The state
 * of one process is used by one thread at a time.
 *
 * The state is only a cache. It may be closed after any stack, as when it has grown too large, and is then opened again
 * for the next one. So a runtime need not evict anything.
 */
#pragma once

#include "binary/exports.h"
#include "model/event.h"
#include "model/thread_identity.h"
#include "runtime/host.h"
#include "unwind/runtime_step.h"

/* The ELF file of a runtime, as one process has mapped it. It stays valid until the state is closed. */
struct runtime_file {
	const struct code_file *file;
	/* Add this to an ELF address to get the address in the process. */
	uint64_t bias;
};

/* The sample, wait or allocation whose stack is being handled. Stacks come roughly in the order of their times. */
struct runtime_sample {
	/* It has no `stack`, `thread` or `peer` yet. */
	const struct event *event;
	/* The ids are those of the recorder's pid namespace. */
	const struct thread_identity *thread;
	/* The registers, the copy of the stack, and the sections that BPF added. */
	const struct snapshot *snapshot;
};

/* A frame that the unwinder found. */
struct native_frame {
	/* An address in the process. For a caller it lies inside the call instruction. */
	uint64_t address;
	/* The frame occupies the stack from `sp` up to `caller_sp`, which is UINT64_MAX for the outermost frame. */
	uint64_t sp;
	uint64_t caller_sp;
	/* The frame pointer, or 0 if it is not known. */
	uint64_t fp;
	/* What this runtime's step() noted for the frame, or 0. */
	uint64_t note;
	/* Its `kind` is MODULE_JIT for code in anonymous memory. */
	const struct code_file *file;
};

struct native_stack {
	/* Innermost first. There may be none. */
	const struct native_frame *frames;
	size_t count;
	/* Unwinding reached the thread's entry point. */
	bool is_complete;
};

struct runtime {
	enum language language;

	/*
	 * Whether the file implements this runtime, of whatever version. It is asked about every file that a target
	 * maps, so it must be quick.
	 */
	bool (*recognizes)(const struct binary *binary, const struct exports *exports);

	/*
	 * Returns the state for one process, which may still be starting up. If the version is not supported, it says
	 * so with runtime_notice() and returns NULL, and the process has only native frames. `host` outlives the state.
	 */
	void *(*open)(struct runtime_host *host, struct runtime_file file);

	/* Optional. Called before a stack is unwound. `sample` stays valid until the next call, or until merge() ends.
	 */
	void (*start_stack)(void *state, const struct runtime_sample *sample);

	/*
	 * Optional. Called for every frame, before the unwinder applies its own rules. A stack may be walked more than
	 * once.
	 */
	enum step_outcome (*step)(void *state, struct runtime_step *step);

	/* Adds the runtime's frames to the stack, with runtime_add_frame() and the functions near it in host.h. */
	void (*merge)(void *state, const struct runtime_sample *sample, const struct native_stack *stack);

	/* An estimate of the memory that the state uses. It is called often. */
	size_t (*memory_bytes)(const void *state);

	void (*close)(void *state);
};

/* The supported runtimes, ending in NULL. */
extern const struct runtime *const supported_runtimes[];

/* The language of the first of `runtimes` that recognizes the file, or LANGUAGE_NONE. The list ends in NULL. */
enum language runtimes_recognize(const void *runtimes, const struct binary *binary);
