/* Finds the blob at an address of the code cache: a compiled method, the interpreter, or a group of stubs. */
#pragma once

#include "runtime/hotspot/frame_shape.h"
#include "runtime/hotspot/methods.h"

enum blob_kind {
	BLOB_COMPILED,
	/* The compiled entry of a native method. */
	BLOB_NATIVE_WRAPPER,
	BLOB_INTERPRETER,
	/* Adapters, and the stubs that dispatch a call. They build no frame, and jump to the callee. */
	BLOB_DISPATCH,
	BLOB_STUBS,
};

/* An address at which the compiler has recorded the Java frames (PcDesc). */
struct described_pc {
	uint64_t pc;
	uint32_t scope_offset;
};

/* What has been worked out for one pc of a blob. */
struct code_site {
	/* Twice the pc, plus 1 for a return address. */
	uint64_t key;
	/* 0 until it has been named. */
	named_frame frame;
	/* An enum frame_shape, for an interrupted frame. */
	uint8_t shape;
	/* An enum vm_activity. */
	uint8_t activity;
	/* For a return address: a call can return here. */
	bool can_be_returned_to;
	/* For a return address: the JVM itself can unwind from here, so the frame has exactly its fixed size. */
	bool is_described;
	/* The frame pointer points to this frame's record. */
	bool has_frame_pointer;
	/* It is in one of the interpreter's method entries that builds a frame. */
	bool builds_frame;
};

/* These tell a blob from any other that has the same address later. */
struct blob_identity {
	uint64_t name_address;
	uint32_t size_bytes;
	uint32_t compile_id;
};

struct blob {
	uint64_t address;
	struct blob_identity identity;
	enum blob_kind kind;
	char name[64];
	uint64_t code;
	/* Includes the return address. It is 0 if the blob has no fixed frame. */
	uint32_t frame_bytes;

	/* The members of this group are for compiled methods and native wrappers. */
	uint64_t method;
	uint64_t entry;
	uint64_t stubs;
	/* A deoptimized frame returns to one of these, and keeps its real pc at `original_pc_offset`. */
	uint64_t deoptimization_handlers[2];
	uint32_t original_pc_offset;
	ARRAY(struct described_pc) pcs;
	ARRAY(uint8_t) scopes;
	ARRAY(uint64_t) metadata;

	/* The blob is known to have been at its address from the first time to the second. */
	uint64_t since_ns;
	uint64_t checked_ns;
	/* The time of the sample for which it was last checked. */
	uint64_t alive_ns;
	/* Other code is known to have been there before. */
	bool is_successor;
	/* No collection freed code between this time and `since_ns`. */
	uint64_t nothing_freed_since_ns;
	MAP(struct code_site) sites;
};

struct code_heap {
	uint64_t start;
	uint64_t end;
	uint64_t segment_map;
	unsigned segment_shift;
};

/* Starts as zeros. */
struct blobs {
	ARRAY(struct code_heap) heaps;
	/* Sorted by address. They do not overlap. */
	ARRAY(struct blob *) known;
	/* Blobs that are gone from the JVM, and are freed when the next stack starts. */
	ARRAY(struct blob *) retired;
	/* The highest compile id that has been seen, and what that was when code was last freed. */
	uint32_t newest_id;
	uint32_t settled_id;
};

/* Finds the parts of the code cache. Returns false if the JVM has none yet. */
bool blobs_init(struct blobs *blobs, struct vm *vm);
void blobs_deinit(struct blobs *blobs);
void blobs_start_stack(struct blobs *blobs, const struct vm *vm);

/* NULL unless the address lies in the code cache. */
const struct code_heap *blobs_find_heap(const struct blobs *blobs, uint64_t address);

/*
 * The blob at the address, or NULL if there is none or it is known to be younger than the sample. It is valid until the
 * next stack starts.
 */
struct blob *blobs_find(struct blobs *blobs, struct vm *vm, uint64_t address);

/* The first described pc that is not below `pc`, or NULL. */
const struct described_pc *blob_find_described_pc(const struct blob *blob, uint64_t pc);

static inline bool blob_is_method(const struct blob *blob)
{
	return blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_WRAPPER;
}
