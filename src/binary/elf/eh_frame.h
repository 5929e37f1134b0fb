/* Opens a binary's .eh_frame, its call frame information, with libdw. For binary/ and unwind/. Not thread-safe. */
#pragma once

#include "binary/elf/elf.h"

struct eh_frame;

/* Never returns NULL. The binary must outlive the result. */
struct eh_frame *eh_frame_open(const struct binary *binary);
void eh_frame_free(struct eh_frame *frames);

/* libdw's handle, which `frames` owns. NULL if the binary has no .eh_frame that can be read. */
Dwarf_CFI *eh_frame_handle(const struct eh_frame *frames);
