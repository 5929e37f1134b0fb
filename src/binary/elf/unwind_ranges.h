/* Where functions begin and end according to .eh_frame, which a stripped binary still has. */
#pragma once

#include "binary/binary.h"
#include "binary/range_index.h"

struct unwind_ranges;

/* Reads only headers. `binary` must outlive the result. */
struct unwind_ranges *unwind_ranges_create(const struct binary *binary);
void unwind_ranges_free(struct unwind_ranges *ranges);

/* The last function that starts at or before the address, whether or not it reaches it. Zeros if there is none. */
struct range unwind_ranges_find_before(struct unwind_ranges *ranges, uint64_t address);
