/*
 * libelf and libdw over a binary, for binary/ and unwind/. Their handles are not thread-safe, so each user makes its
 * own over the one mapping. The binary must outlive them.
 */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/cursor.h"
#include "binary/binary.h"

DEFINE_CLEANUP(Elf *, elf_end)

/*
 * End it with elf_end(). NULL if the file has been damaged. The mapping is read-only, and libelf writes to it when it
 * decompresses: never pass the handle to elf_compress() or dwarf_begin_elf(). dwarf_getcfi_elf() is fine.
 */
Elf *binary_elf(const struct binary *binary);

/* The first section of that name that has bytes in the file, or NULL. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header);

/* The same, but it need have no bytes: a debug file keeps only the headers of the sections with code. */
Elf_Scn *elf_find_section_header(Elf *elf, const char *name, GElf_Shdr *header);

/* A section's bytes as they are in the file. Empty for NULL. */
struct cursor elf_section_bytes(Elf_Scn *section);

/* For an image of our own making: the section headers follow this one, and section 1 holds their names. */
Elf64_Ehdr elf_image_header(uint16_t machine, size_t section_count);

/* Makes a section of such an image hold bytes that lie elsewhere. */
void elf_image_point_at(Elf *image, size_t section_number, struct cursor bytes);

bool binary_has_section(const struct binary *binary, const char *name);

/* binary_bytes_at() as a cursor, which is empty for address 0. */
struct cursor binary_cursor_at(const struct binary *binary, uint64_t address);

/* The whole file. */
struct cursor binary_bytes(const struct binary *binary);

/* A new string. */
char *build_id_to_hex(const uint8_t *bytes, size_t size_bytes);

/* Some of a file's DWARF sections, decompressed and opened with libdw, which never opens another file for them. */
struct dwarf_view;

/*
 * Only .debug_frame, for dwarf_getcfi(): the binary's own or else that of its separate debug file in this machine's
 * build-id folder. NULL if there is none.
 */
struct dwarf_view *dwarf_view_of_frames(struct binary *binary);

Dwarf *dwarf_view_handle(const struct dwarf_view *view);
void dwarf_view_free(struct dwarf_view *view);
