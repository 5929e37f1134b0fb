/*
 * Makes the stack of an allocation end in the function that asked for the memory. A recorded stack ends in the caller
 * of the probed function, and that caller may be part of the allocator itself, as `operator new` is when it calls
 * malloc().
 */
#pragma once

#include "model/catalog.h"

/*
 * Returns an array that is indexed by the stack ids that exist before the call. Each element is that stack without the
 * allocator's frames at its inner end, inlined ones included. This may add stacks and locations to the catalog. The
 * caller frees the array.
 */
stack_id *trim_allocation_stacks(struct catalog *catalog);
