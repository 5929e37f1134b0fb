/* Symbolizes kernel addresses from /proc/kallsyms, including those of modules and BPF programs. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct kallsyms;

/*
 * `path` is "/proc/kallsyms", or a file in that format. The first use reads it up to the end of the kernel's built-in
 * code. A look-up outside that code reads all of it, and reads it again from time to time if modules or BPF programs
 * have been loaded since. Instances with the same path share their first read, even if different threads use them.
 */
struct kallsyms *kallsyms_create(const char *path);
void kallsyms_free(struct kallsyms *kallsyms);
DEFINE_CLEANUP(struct kallsyms *, kallsyms_free)

/* The name of the function that contains a kernel address, or NULL. The name is valid until the next call. */
const char *kallsyms_find(struct kallsyms *kallsyms, uint64_t address);

/*
 * Finds the addresses from a built-in function or a section's boundary up to the next symbol, by a linear search.
 * Returns false if the kernel has no such symbol.
 */
bool kallsyms_find_extent(struct kallsyms *kallsyms, const char *name, uint64_t *start, uint64_t *end);

/* False if the file cannot be read, or if it shows us only zeros as addresses (see kernel.kptr_restrict). */
bool kallsyms_available(struct kallsyms *kallsyms);
