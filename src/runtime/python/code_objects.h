/*
 * Names the Python frames of one process. A code object is read when a frame first refers to it, and is then known by
 * its address and fingerprint (model/python_frames.h), so later frames need no read.
 */
#pragma once

#include "base/map.h"
#include "model/python_frames.h"
#include "runtime/python/method_names.h"
#include "runtime/runtime.h"

/* Set the first four members, and leave the others zero. */
struct code_objects {
	struct runtime_host *host;
	const struct python_layout *layout;
	struct runtime_file file;
	struct method_names methods;

	/* The address of the type `code`, once an object of it has been seen. */
	uint64_t code_type;
	MAP(struct code_object) by_identity;
	MAP(struct known_frame) frames;
	MAP(struct code_at_address) by_address;
	size_t contents_bytes;
};

/* For a frame that the interpreter adds for its own purposes, and leaves out of tracebacks. */
#define HIDDEN_FRAME UINT32_MAX

/*
 * Returns the frame's name, HIDDEN_FRAME, or 0 if its code object is no longer there. `globals` comes from
 * PYTHON_MARK_GLOBALS, or is 0. `time_ns` is that of the sample.
 */
named_frame code_objects_name(struct code_objects *objects, struct python_frame frame, uint64_t globals,
                              uint64_t time_ns);

size_t code_objects_memory_bytes(const struct code_objects *objects);
void code_objects_deinit(struct code_objects *objects);
