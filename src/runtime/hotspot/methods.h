/* The names and lines of Java methods, by the address of their Method object. */
#pragma once

#include "base/map.h"
#include "runtime/frame_cache.h"
#include "runtime/hotspot/vm.h"

#define METHOD_HEADER_LIMIT_BYTES 64

/* What a thread is doing when this native method, or a stub, has called into the JVM. */
enum vm_activity {
	ACTIVITY_OTHER,
	ACTIVITY_LOCKING,
	/* The entry of a synchronized native method, which may itself be a function of the JVM. */
	ACTIVITY_MAYBE_LOCKING,
	/* Allocating, or asking for a collection. */
	ACTIVITY_ALLOCATING,
	ACTIVITY_SAFEPOINT,
};

struct method {
	/* The address of the bytecodes. A native method has none. */
	uint64_t code;
	uint32_t code_size;
	enum vm_activity activity;
	/* Its class cannot be unloaded. */
	bool is_permanent;
	char *name;
	char *long_name;
	/* May be NULL. */
	char *file;
	ARRAY(uint8_t) line_table;

	/* The address and a copy of the ConstMethod's fixed part. */
	uint64_t header_address;
	uint8_t header[METHOD_HEADER_LIMIT_BYTES];
	/* Any frame that had the method's address from the first time to the second belonged to this method. */
	uint64_t since_ns;
	uint64_t checked_ns;
	/*
	 * The time of the sample for which the method was last checked. The memory of an unloaded class stays intact
	 * until it is reused, so only a sample shows that the class was alive.
	 */
	uint64_t alive_ns;
	/* The frames that are not inlined, by bytecode index. */
	ARRAY(struct cached_frame) frames;
};

/* Starts as zeros. */
struct methods {
	MAP(struct {
		uint64_t key;
		struct method *value;
	}) by_address;
};

void methods_deinit(struct methods *methods);

/* The method that was at the address at the time of the sample, or NULL if in doubt. Valid until the next call. */
struct method *methods_find(struct methods *methods, struct vm *vm, uint64_t address);

/* A negative `bytecode_index` stands for the method's entry. */
named_frame method_name_frame(struct method *method, struct vm *vm, int32_t bytecode_index, named_frame inlined_into);
