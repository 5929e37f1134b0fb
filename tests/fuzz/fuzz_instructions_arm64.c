/*
 * fuzz_instructions.c for arm64 code, on any host. The sources that read machine code choose their processor with the
 * compiler's macros, so this file changes the macros and includes those sources. The system's headers must come first,
 * since they need to see the real processor.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "tests/fuzz/fuzz.h"

/* NOLINTBEGIN(bugprone-suspicious-include,bugprone-reserved-identifier) */
#if !defined(__aarch64__)
#undef __x86_64__
#define __aarch64__ 1
#endif

#include "capture/uprobes/probe_instruction.c"
#include "tests/fuzz/fuzz_instructions.c"
#include "unwind/inference.c"
#include "unwind/inferred_rule.c"
#include "unwind/instruction_arm64.c"
#include "unwind/path_search.c"
#include "unwind/symbolic.c"
/* NOLINTEND(bugprone-suspicious-include,bugprone-reserved-identifier) */
