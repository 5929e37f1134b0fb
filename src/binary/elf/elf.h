/*
 * Makes the libelf handles through which binary/ and unwind/ read a binary, with libelf or with libdw. Those libraries'
 * handles are not thread-safe, so each user makes its own, and all of them share the binary's one mapping.
 */
#pragma once

#include <elfutils/libdw.h>

#include "binary/binary.h"
#include "binary/elf/sections.h"

/*
 * A new libelf handle, which the binary must outlive. Free it with elf_end(). NULL if the file is no longer intact.
 *
 * Never pass the handle to elf_compress() or dwarf_begin_elf(): they write to the file's mapping when they decompress a
 * section, and the mapping is read-only. dwarf_getcfi_elf() is safe.
 */
Elf *binary_elf(const struct binary *binary);

/*
 * An image is a small ELF file that we build in memory, to show libdw only chosen sections of a real file. This returns
 * an image's ELF header. The section headers must follow it directly, and section 1 must hold the sections' names.
 */
Elf64_Ehdr elf_image_header(uint16_t machine, size_t section_count);

/* Makes a section of an image refer to `bytes`, which lie outside the image and are not copied. */
void elf_image_point_at(Elf *image, size_t section_number, struct cursor bytes);
