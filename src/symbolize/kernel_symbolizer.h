/* The symbolizer for the kernel, its modules and BPF programs. */
#pragma once

#include "symbolize/symbolizer.h"

/* `kallsyms_path` is "/proc/kallsyms", or a file in the same format. It is not read before the first query. */
struct symbolizer *kernel_symbolizer_create(const char *kallsyms_path);
