/* Works out what lies at a pc in the code cache, and names it. The results are cached with the blob. */
#pragma once

#include "runtime/hotspot/routines.h"

/* A JVM with the caches that unwinding needs. */
struct vm_code {
	struct vm vm;
	struct methods methods;
	struct blobs blobs;
	struct routines routines;
};

struct located_pc {
	uint64_t pc;
	bool is_return_address;
	/* NULL if it is not known what code was there at the time of the sample. */
	struct blob *blob;
	struct code_site site;
};

struct located_pc locate_pc(struct vm_code *code, uint64_t pc, bool is_return_address);

/*
 * Names a pc in any blob but the interpreter, with the methods that are inlined there, and completes its `site`.
 * Returns 0 if it cannot.
 */
named_frame name_located_pc(struct vm_code *code, struct located_pc *located);

static inline bool is_deoptimization_handler(const struct blob *blob, uint64_t pc)
{
	return pc == blob->deoptimization_handlers[0] || pc == blob->deoptimization_handlers[1];
}

/* A virtual thread's oldest frame on the stack returns to this stub if its callers are still in the heap. */
bool is_return_barrier(const struct located_pc *located);
