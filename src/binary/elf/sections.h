/* Opens untrusted ELF bytes with libelf, and finds their sections. A libelf handle is not thread-safe. */
#pragma once

#include <gelf.h>

#include "base/cleanup.h"
#include "base/cursor.h"

DEFINE_CLEANUP(Elf *, elf_end)

/*
 * A libelf handle for `file`, whose bytes must outlive the handle. Free it with elf_end(). NULL if the bytes are not an
 * ELF file, or if they use the extended section numbering that only files with 65,280 sections or more need.
 */
Elf *elf_from_bytes(struct cursor file);

/* The first non-empty section of that name, or NULL. Also NULL if that section has no bytes in the file (NOBITS). */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header);

/* Like elf_find_section(), but also returns a NOBITS section. In a debug file, all sections with code are NOBITS. */
Elf_Scn *elf_find_section_header(Elf *elf, const char *name, GElf_Shdr *header);

/* A section's bytes as they are in the file, without decompression. The cursor is empty if `section` is NULL. */
struct cursor elf_section_bytes(Elf_Scn *section);
