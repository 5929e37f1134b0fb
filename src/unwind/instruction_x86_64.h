/* The control flow of an x86-64 instruction, for callers that have decoded it already and do not need its effects. */
#pragma once

#include "binary/x86_decoder.h"
#include "unwind/instruction.h"

#if defined(__x86_64__)

/* Sets only `size_bytes`, `flow` and `distance_bytes`. The operands need not have been decoded. */
struct instruction x86_control_flow(const struct x86_instruction *decoded);

#endif
