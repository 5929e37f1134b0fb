/* Checks what a recording of a running process would show, by reading its files and without attaching to it. */
#pragma once

#include <stdint.h>

#include "doctor/findings.h"

/*
 * Appends findings about the process: whether it is a native 64-bit program, which language runtimes it has, which of
 * its mapped files have markers, other USDT probes and symbols, and whether its JIT-compiled code has a perf map. A
 * process that does not exist, or whose mappings cannot be read, gives one finding with VERDICT_BROKEN.
 */
void diagnose_process(uint32_t pid, ARRAY(struct finding) *findings);
