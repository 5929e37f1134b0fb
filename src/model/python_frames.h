/*
 * What the BPF programs and the recorder share about CPython: where an interpreter keeps its frames, and the copy of
 * them that a snapshot carries as SECTION_PYTHON_FRAMES. This header is compiled both for BPF and for user space.
 */
#pragma once

#include <stdint.h>

/* The most bytes of a frame, and of a code object from `code_first_line` on, that a layout may refer to. */
#define PYTHON_OBJECT_LIMIT_BYTES 128

/*
 * The offsets of members in the structures of one build of CPython. The first word of a name is the structure. A
 * member that not every version has is 0 in the others.
 */
struct python_layout {
	uint16_t minor_version;

	/* _PyRuntimeState. It contains the GIL up to 3.11. From 3.12, each interpreter points to its GIL. */
	uint16_t runtime_interpreters;
	uint16_t runtime_gil;

	/* PyInterpreterState. A free-threaded build has no lists of generations. */
	uint16_t interpreter_next;
	uint16_t interpreter_threads;
	uint16_t interpreter_gil;
	uint16_t interpreter_is_collecting;
	uint16_t interpreter_generations;

	/* PyThreadState. In 3.11 and 3.12, `thread_frame` points to a _PyCFrame, and otherwise to the frame itself. */
	uint16_t thread_next;
	uint16_t thread_id;
	uint16_t thread_frame;

	/* _PyCFrame. Each call of the interpreter loop has one on the native stack. */
	uint16_t cframe_frame;
	uint16_t cframe_previous;

	/*
	 * PyFrameObject up to 3.10, where the position is an int, and later _PyInterpreterFrame, where it is a pointer.
	 * From 3.14, a free-threaded build has several copies of the bytecode, and each frame has the index of one.
	 */
	uint16_t frame_previous;
	uint16_t frame_code;
	uint16_t frame_position;
	uint16_t frame_owner;
	uint16_t frame_copy_index;
	/* Only up to 3.10. */
	uint16_t frame_globals;
	/* How many bytes hold all of these. */
	uint16_t frame_bytes;

	/* PyCodeObject. The first line comes before the three pointers, of which the line table is the last. */
	uint16_t code_first_line;
	uint16_t code_file;
	uint16_t code_name;
	uint16_t code_line_table;
	uint16_t code_instructions;
	uint16_t code_copies;

	/* PyFunctionObject, only up to 3.10. The name is the qualified one. */
	uint16_t function_code;
	uint16_t function_name;

	/* PyObject and PyTypeObject. */
	uint16_t object_type;
	uint16_t type_name;

	/* str and bytes. Both have their length at the same offset. `string_kind_shift` counts bits in the state. */
	uint16_t string_length;
	uint16_t string_kind_shift;
	uint16_t string_ascii_data;
	uint16_t string_other_data;
	uint16_t bytes_data;
};

/* These are the same in every version. */
enum {
	/* The offset of `last_holder` in the GIL of a build that is not free-threaded. */
	PYTHON_GIL_HOLDER = 8,
	/* An upper bound on the size of the GIL, which depends on the C library. Its futexes are all inside it. */
	PYTHON_GIL_LIMIT_BYTES = 232,
	PYTHON_GENERATION_COUNT = 3,
	PYTHON_GENERATION_BYTES = 24,
	/* The offset of `_gc_prev` in a PyGC_Head, and its bit for an object that the collector is examining. */
	PYTHON_GC_PREVIOUS = 8,
	PYTHON_GC_IS_EXAMINED = 2,
	/* A frame with this owner or a higher one runs no code, and marks a call of the interpreter loop. */
	PYTHON_FIRST_ENTRY_OWNER = 3,
	/* The offset of the pointers in a _PyCodeArray. */
	PYTHON_CODE_COPIES_START = 8,
	/* The low bits of a frame's pointer to its code, which hold a tag from 3.14 on. */
	PYTHON_POINTER_TAG_MASK = 3,
};

/* Offsets in PyTypeObject and PyDictObject, and a bit of a type's flags, in 3.9 and 3.10. */
enum {
	PYTHON_TYPE_FLAGS = 168,
	PYTHON_TYPE_DICTIONARY = 264,
	PYTHON_DICTIONARY_USED = 16,
	PYTHON_DICTIONARY_KEYS = 32,
};
#define PYTHON_TYPE_IS_METACLASS (1UL << 31)

/* A str object from its length on. A bytes object has only the length. */
struct python_string_head {
	uint64_t length;
	uint64_t hash;
	uint32_t state;
	uint32_t unused;
};

/* The bits of a string's state, after a shift by `string_kind_shift`. The kind is the size of a character. */
enum {
	PYTHON_STRING_KIND_MASK = 7,
	PYTHON_STRING_IS_COMPACT = 8,
	PYTHON_STRING_IS_ASCII = 16,
};

/*
 * A code object may be freed, and another one created at its address, before the recorder reads its name. The new
 * object's strings then often get the old addresses too. So BPF notes a fingerprint of the contents: the first line,
 * and the size and the last bytes of the name, the file name and the line table. The recorder uses what it reads only
 * if that has the same fingerprint.
 */
#define PYTHON_TAIL_WORDS 8

static inline uint64_t python_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* `tail` has as many of the last bytes as fit, followed by zeros. */
static inline uint64_t python_hash_tail(uint64_t size_bytes, const uint64_t tail[PYTHON_TAIL_WORDS])
{
	uint64_t hash = python_mix(1, size_bytes);
	for (int i = 0; i < PYTHON_TAIL_WORDS; i++)
		hash = python_mix(hash, tail[i]);
	return hash;
}

static inline uint32_t python_fingerprint(uint32_t first_line, uint64_t name_hash, uint64_t file_hash,
                                          uint64_t line_table_hash)
{
	return (uint32_t)python_mix(python_mix(python_mix(name_hash, first_line), file_hash), line_table_hash);
}

/*
 * BPF could not read the code's contents. It cannot read a page that is swapped out, that the kernel is moving, or that
 * NUMA balancing has protected until the process next touches it.
 */
#define PYTHON_NO_FINGERPRINT 0

/* The most frames that are copied. A function that was called from C takes two, and the recursion limit is 1000. */
#define PYTHON_FRAME_LIMIT 2048

/* The positions of entries that are not frames. */
enum python_mark {
	/* The frames since the last mark belong to the call of the interpreter loop whose native frame has `address`.
	 */
	PYTHON_MARK_ENTRY = INT32_MIN,
	/* The frames so far are those of a sub-interpreter, and those of the interpreter that called it follow. */
	PYTHON_MARK_INTERPRETER,
	/* Up to 3.10, one follows each frame. `address` is that of the frame's global variables. */
	PYTHON_MARK_GLOBALS,
	PYTHON_LAST_MARK = PYTHON_MARK_GLOBALS
};

struct python_frame {
	/* Of the code object. */
	uint64_t address;
	uint32_t fingerprint;
	/* The current instruction's offset in bytes, which is negative before the first. Or an enum python_mark. */
	int32_t position;
};

struct python_frames {
	/* The address of the GIL that the thread uses. */
	uint64_t gil;
	uint32_t count;
	/* The outermost frames are missing. */
	uint16_t is_truncated;
	/* The thread is in the cyclic collector, which is searching for unreachable objects. */
	uint16_t is_collecting;
	/* Innermost first. */
	struct python_frame frames[];
};
