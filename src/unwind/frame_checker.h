/*
 * Tells from a binary's .eh_frame whether a function has a stack frame at a given instruction. It is for code outside
 * unwind/, which may not use libdw. Not thread-safe.
 */
#pragma once

#include "binary/binary.h"

struct frame_checker;

/* Never NULL. `binary` must outlive the result. */
struct frame_checker *frame_checker_create(const struct binary *binary);
void frame_checker_free(struct frame_checker *checker);

/*
 * Whether, just before the instruction at this ELF address runs, the stack differs from how it was on entry to the
 * function. False if .eh_frame does not cover the address.
 */
bool frame_checker_has_frame(const struct frame_checker *checker, uint64_t address);
