/* Builds a struct object_record in this CPU's ring. */
#pragma once

#include "bpf/wait_state.h"

/* The most steps that a walk towards the root of a path takes. */
#define PATH_STEP_LIMIT 64

/* Returns the address of the struct that has `pointer` as its `field`. */
#define CONTAINER_OF(pointer, type, field) ((type *)((void *)(pointer)-bpf_core_field_offset(type, field)))

/*
 * Returns NULL if the ring is full. That is not counted as a loss, because the record of the wait is larger, and is
 * counted when it does not fit either.
 */
static __always_inline struct object_record *reserve_object(const struct record_header *wait, __u32 type)
{
	void *ring = current_ring();
	struct object_record *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : 0;
	if (!record)
		return 0;
	record->header = *wait;
	record->header.type = type;
	record->kind = OBJECT_PATH_END;
	record->length = 0;
	return record;
}

/* Appends a string from the kernel's memory to `names`. Returns false if there is no room, or it cannot be read. */
static __always_inline bool append_name(struct object_record *record, const void *name)
{
	__u64 length = record->length;
	barrier_var(length);
	if (length >= PATH_LIMIT_BYTES)
		return false;
	long size_bytes = bpf_probe_read_kernel_str(record->names + length, NAME_LIMIT_BYTES, name);
	if (size_bytes <= 0)
		return false;
	record->length = length + size_bytes;
	return true;
}
