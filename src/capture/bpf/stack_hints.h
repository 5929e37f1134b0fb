/*
 * Tells the BPF programs where a stack ends, for the stacks whose top they would otherwise have to guess: those of
 * coroutines, and those of threads with much thread-local data. Later samples then copy just what the unwinder needs.
 */
#pragma once

#include "bpf/snapshot_format.h"
#include "unwind/unwinder.h"

/*
 * Updates the programs' table `hints` from the result of unwinding a snapshot that was copied up to `guessed_top`. Any
 * number of threads may do this at once.
 */
void stack_hints_learn(struct stack_hint *hints, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
                       const struct unwound_stack *unwound);

/*
 * The `learn` function of a struct unwind_feedback, whose context is the programs' struct stack_hints. It updates every
 * kind of hint. The snapshot must have a SECTION_HINT_KEYS.
 */
void stack_hints_update(void *context, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
                        const struct unwound_stack *unwound);
