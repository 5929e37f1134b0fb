/*
 * Support for language runtimes, whose frames the unwinder alone cannot name. A runtime is one directory beside this
 * file that defines a `struct runtime`, and is listed in runtimes.c.
 *
 * A runtime attaches to a file: the library or program of an interpreter, or the JIT code of one process. Whenever a
 * stack has a native frame in that file, the runtime may add frames of its own, or replace the native one. It is also
 * the symbolizer that names those frames, later and on another thread.
 */
#pragma once

#include "symbolize/symbolizer.h"
#include "unwind/unwinder.h"

/* A frame that the unwinder found in the file that the runtime is attached to. */
struct native_frame {
	uint32_t pid;
	uint64_t time_ns;
	/* The registers and stack of the sample, and the sections that BPF added for the runtime. */
	const struct snapshot *snapshot;
	/* The ELF address, or the process's own address for JIT code. */
	uint64_t address;
	/* The frame occupies the stack from `sp` up to `caller_sp`, which is UINT64_MAX for the outermost frame. */
	uint64_t sp;
	uint64_t caller_sp;
};

/*
 * A frame that a runtime adds. The runtime chooses what the two numbers mean, and gets them back in a `struct
 * symbol_query`.
 */
struct runtime_frame {
	uint64_t address;
	uint32_t generation;
};

struct runtime {
	/* The module that the frames are listed under if the runtime attached to an ELF file, such as "[python]". */
	const char *module_name;

	/*
	 * Returns the runtime's state for the file, or NULL if the file is not this runtime's. The state is a struct
	 * that starts with a `struct symbolizer`, which names the runtime's frames and frees the state. The state must
	 * not keep a reference to the file. For an ELF file this may read and block. For JIT code it is called while a
	 * ring is being drained, and must be quick. All states of all runtimes together may take `limit_bytes`.
	 */
	struct symbolizer *(*attach)(const struct code_file *file, size_t limit_bytes);

	/*
	 * Appends the runtime's frames for one native frame, innermost first, and returns whether the native frame is
	 * kept as their caller. It runs on several threads at once, and also while the state symbolizes on another.
	 */
	bool (*merge_frame)(struct symbolizer *state, const struct native_frame *native,
	                    ARRAY(struct runtime_frame) *frames);
};

/* The supported runtimes, ending in NULL. A file belongs to the first one that attaches to it. */
extern const struct runtime *const supported_runtimes[];
