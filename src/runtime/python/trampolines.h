/*
 * With `-X perf`, CPython calls its interpreter loop through a small trampoline in anonymous memory, of which each
 * function has a copy. This module recognizes the trampolines by their instructions, and unwinds through them.
 */
#pragma once

#include "base/map.h"
#include "runtime/runtime.h"

/* The note that trampolines_step() gives a trampoline's frame. */
#define NOTE_TRAMPOLINE 1

/* Starts as all zeros. */
struct trampolines {
	MAP(struct known_instruction) by_address;
};

enum step_outcome trampolines_step(struct trampolines *trampolines, struct runtime_host *host,
                                   struct runtime_step *step);

size_t trampolines_memory_bytes(const struct trampolines *trampolines);
void trampolines_deinit(struct trampolines *trampolines);
