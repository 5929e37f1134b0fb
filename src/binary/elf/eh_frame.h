/* libdw's reader of a binary's .eh_frame, for binary/ and unwind/. It is not thread-safe. */
#pragma once

#include "binary/dwarf/debug_frame.h"
#include "binary/elf/elf.h"

struct eh_frame;

/* Never NULL. The binary must outlive it. */
struct eh_frame *eh_frame_open(const struct binary *binary);
void eh_frame_free(struct eh_frame *frames);

/* NULL if the binary has none. */
Dwarf_CFI *eh_frame_handle(const struct eh_frame *frames);
