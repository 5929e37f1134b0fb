/* Finds where functions begin and end from .eh_frame, which even a stripped binary has. Not thread-safe. */
#pragma once

#include "binary/binary.h"
#include "binary/range_index.h"

struct unwind_ranges;

/* Reads only headers. `binary` must outlive the result. No function is found in a 32-bit binary. */
struct unwind_ranges *unwind_ranges_create(const struct binary *binary);
void unwind_ranges_free(struct unwind_ranges *ranges);

/*
 * The last function that starts at or before an ELF address, even if it ends before the address. All zeros if there is
 * none.
 */
struct range unwind_ranges_find_before(struct unwind_ranges *ranges, uint64_t address);
