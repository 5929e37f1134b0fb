/*
 * Decides whether what was read from the heap was already true when a stack was taken. The collector frees and moves
 * bytecode and machine code, and their addresses are soon reused.
 *
 * Each cached object has guards: a few words that no other object at its address would have. While the guards hold,
 * the object is the same. That settles all stacks between the object's first reading and the last check of its guards.
 * For an earlier stack, the frame's function must lead to the same object. The function alone would prove nothing, as
 * most closures move within milliseconds.
 */
#pragma once

#include "runtime/v8/heap.h"

enum {
	V8_GUARD_LIMIT = 3,
	V8_GUARD_LIMIT_BYTES = 48,
};

struct v8_guard {
	uint64_t address;
	size_t size_bytes;
	uint8_t bytes[V8_GUARD_LIMIT_BYTES];
};

struct v8_evidence {
	struct v8_guard guards[V8_GUARD_LIMIT];
	size_t guard_count;
	/* Tells the object from others at its address, and stays the same when objects that it refers to move. */
	uint64_t identity;
	/* The SharedFunctionInfo that the object belongs to. */
	uint64_t shared;
	/* The object is known to have been there between these times. */
	uint64_t since_ns, checked_ns;
	/* The object has quickly followed another one at its address, so the frame's function is no witness for it. */
	bool is_contested;
	/* Nor is it one in stacks from before this time. */
	uint64_t witnessed_from_ns;
	/* A guard has changed. */
	bool is_broken;
	/* At the last check, no guard could be read. The process has ended, or has freed its heap in order to end. */
	bool is_gone;
	/* The function in the last frame that the object was accepted for. */
	uint64_t last_function;
	/* The number of the last batch that included the guards. */
	uint64_t batch;
};

/* What a frame says about its function. Both may be 0. */
struct v8_witness {
	uint64_t function;
	/* What the function's address now holds as its SharedFunctionInfo. */
	uint64_t shared;
};

/* Checks the guards of all objects of a stack with one system call. Set `heap`, and leave the other members zero. */
struct v8_checker {
	struct v8_heap *heap;
	/* When the current stack was taken. */
	uint64_t time_ns;
	/* Until then addresses are reused so quickly that even a function and its code may be replaced together. */
	uint64_t distrusts_until_ns;
	uint64_t batch;
	ARRAY(struct v8_evidence *) due;
	ARRAY(struct v8_witness *) witnesses;
	ARRAY(struct memory_range) ranges;
	ARRAY(struct v8_guard) copies;
};

void v8_checker_deinit(struct v8_checker *checker);

/* Adds a guard for bytes that the caller has just read at that address. */
void v8_evidence_add_guard(struct v8_evidence *evidence, uint64_t address, const void *bytes, size_t size_bytes);

/* Call this when an object has been read. Returns false if its guards changed meanwhile. */
bool v8_evidence_seal(struct v8_checker *checker, struct v8_evidence *evidence);

/* Call this when a sealed object takes the place of a cached one. */
void v8_evidence_replace(struct v8_checker *checker, struct v8_evidence *evidence, const struct v8_evidence *old);

/* These add to the next batch. What they are given must stay in place until it has run. */
void v8_checker_add_evidence(struct v8_checker *checker, struct v8_evidence *evidence);
void v8_checker_add_witness(struct v8_checker *checker, struct v8_witness *witness);

void v8_checker_run(struct v8_checker *checker);

/* Whether the object was at its address when the current stack was taken. */
bool v8_checker_accepts(const struct v8_checker *checker, struct v8_evidence *evidence, struct v8_witness witness);
