/* What all parts of the HotSpot support know about one JVM. */
#pragma once

#include "runtime/hotspot/counters.h"
#include "runtime/hotspot/layout.h"

/* Far longer than a stack normally waits to be handled. */
#define RECENT_NS UINT64_C(1000000000)

struct vm {
	struct runtime_host *host;
	struct vm_layout layout;
	struct vm_flags flags;
	struct vm_counters counters;
	/* The part of libjvm.so that holds its code and its constants. */
	uint64_t library_start;
	uint64_t library_end;
	/* The time of the stack that is being handled. */
	uint64_t sample_ns;
	/* The size of the copies and names that the caches hold. */
	size_t cached_bytes;
};

static inline bool vm_library_holds(const struct vm *vm, uint64_t address)
{
	return address >= vm->library_start && address < vm->library_end;
}

/* Whether methods or code may have been freed since `time_ns`, so that their addresses now mean something else. */
static inline bool vm_may_have_freed_since(const struct vm *vm, uint64_t time_ns)
{
	return time_ns < vm->counters.nothing_freed_since_ns;
}

/* The last stacks of a process are handled after it has ended, with what was cached shortly before. */
static inline bool vm_has_just_ended(const struct vm *vm)
{
	return vm->counters.is_unreadable && vm->sample_ns < vm_counters_time_ns(&vm->counters) + RECENT_NS;
}
