/*
 * Recognizes operator new by its code, in a file that has the C++ library linked in and its symbols stripped. Without a
 * name, that function would get the blame for all the allocations of its callers.
 */
#pragma once

#include "binary/elf/stubs.h"
#include "binary/range_index.h"

/* The name to show for such a function. */
#define RECOGNIZED_OPERATOR_NEW "operator new [recognized by its code]"

/*
 * Whether the function is short, calls malloc() or one of its aligned forms, and calls a function pointer that another
 * function has just returned, as operator new does with the result of std::get_new_handler().
 */
bool looks_like_operator_new(const struct binary *binary, struct plt *plt, struct range function);
