/* The named pieces of code that the JVM generates at start-up: the interpreter's codelets, and the stub routines. */
#pragma once

#include "runtime/hotspot/blobs.h"

struct routine {
	uint64_t start;
	uint64_t end;
	char name[64];
	/* For a codelet that methods are entered through. */
	bool is_method_entry;
	/* For such a codelet: the first address at which the frame pointer is that of the new frame, or 0. */
	uint64_t frame_start;
};

/* Starts as zeros. */
struct routines {
	ARRAY(struct routine) codelets;
	ARRAY(struct routine) stubs;
	uint64_t stubs_read_ns;
	uint64_t call_stub_return;
};

void routines_deinit(struct routines *routines);

/* These return NULL if the address lies in none. A result is valid until the next call. */
const struct routine *routines_find_codelet(struct routines *routines, struct vm *vm, uint64_t address);
const struct routine *routines_find_stub(struct routines *routines, struct vm *vm, const struct blobs *blobs,
                                         uint64_t address);

/* Whether this is the return address in the stub through which the JVM calls Java code. */
bool routines_is_call_stub_return(struct routines *routines, struct vm *vm, uint64_t pc);

/* What a thread is doing that has called into the JVM from the blob or codelet of this name. */
enum vm_activity routine_activity(const char *name);

/* The name of a frame in the stub or blob of this name, such as `[stub: new_array]`. The caller frees it. */
char *routine_frame_name(const char *name);
