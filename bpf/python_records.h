/*
 * What the recorder tells the BPF programs about a CPython process, and the record that they send for its threads. This
 * header is compiled both for BPF and for user space.
 */
#pragma once

#include "bpf/records.h"
#include "src/model/python_frames.h"

/* The capacity of the map `python_processes`. */
#define PYTHON_PROCESS_LIMIT 8192

struct python_process {
	/* The address of _PyRuntime. */
	__u64 runtime;
	struct python_layout layout;
};

/* A thread has a state in each interpreter that it has entered. This many of them are copied. */
#define PYTHON_STATE_LIMIT 2

/*
 * The variables of the code that copies frames. They are part of the record, because the programs have no BPF stack to
 * spare. Nor does the verifier track values there, so it needs few passes over the loop.
 */
struct python_workspace {
	/* The states that are left. */
	__u64 states[PYTHON_STATE_LIMIT];
	/* The next frame, and in 3.11 its _PyCFrame and the innermost frame of the _PyCFrame before that. */
	__u64 frame;
	__u64 cframe;
	__u64 outer_frame;
	/* The last code object and file name that were hashed, which the next frame often has too. */
	__u64 code;
	__u64 file;
	__u64 file_hash;
	__u64 name_hash;
	__u64 fingerprint;
	struct python_string_head string;
	uint64_t tail[PYTHON_TAIL_WORDS];
	/* The extra word lets the verifier see that a word at any offset below the limit is inside. */
	__u8 object[PYTHON_OBJECT_LIMIT_BYTES + 8];
};

/*
 * RECORD_PYTHON_FRAMES starts with this, and goes on with a struct python_frames. It precedes a stack record in the
 * same ring, and its header has only the type, and that record's time and thread id.
 */
struct python_record {
	struct record_header header;
	struct python_workspace workspace;
};
