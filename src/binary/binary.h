/*
 * A binary is one ELF file (a program, a shared library or a debug file) that is mapped into our memory. This module
 * tells what kind of file it is, and translates between its file offsets and its ELF addresses. An ELF address is a
 * virtual address as the file states it, before the loader adds the load bias.
 *
 * Opening a binary reads only its headers and notes, and keeps no descriptor. All functions are thread-safe. If another
 * process may truncate the file, call mapped_file_install_handler() first (binary/elf/mapped_file.h).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/error.h"

struct binary;

/* The caller still owns `fd`. Fails for anything but a regular ELF file; the message does not name the file. */
struct error *binary_open(int fd, struct binary **out);

/* Opens a copy of an ELF file that is already in memory. */
struct error *binary_from_bytes(const void *bytes, size_t size_bytes, struct binary **out);

/* Opens the vDSO of this process. The kernel gives the same vDSO to every other 64-bit process. */
struct error *binary_open_vdso(struct binary **out);

/* Binaries are reference-counted: binary_retain() adds a reference, and binary_free() drops one. Both accept NULL. */
struct binary *binary_retain(struct binary *binary);
void binary_free(struct binary *binary);
DEFINE_CLEANUP(struct binary *, binary_free)

/* The GNU build id in hexadecimal, or "" if the file has none. */
const char *binary_build_id(const struct binary *binary);

/* Formats the raw bytes of a build id as binary_build_id() does. The caller frees the result. */
char *build_id_to_hex(const uint8_t *bytes, size_t size_bytes);

bool binary_is_32_bit(const struct binary *binary);

/* Whether the file is 64-bit and was built for the architecture that spperf runs on. */
bool binary_is_native(const struct binary *binary);

/* Whether the file contains the Go runtime. */
bool binary_is_go(const struct binary *binary);

/* Whether a section of that name exists and has bytes in the file. */
bool binary_has_section(const struct binary *binary, const char *name);

/*
 * False if the file has been truncated or rewritten in place since it was opened. Reading such a file does not crash,
 * but gives zeros or the new contents. So call this after reading, and before trusting what was read. It compares only
 * a few excerpts of the file, and takes nanoseconds.
 */
bool binary_is_intact(const struct binary *binary);

/*
 * Finds the ELF address of the first byte of an executable mapping, given the mapping's file offset and size. The size
 * is needed because two segments can share a page of the file. False if the mapping overlaps no loadable segment.
 */
bool binary_mapping_address(const struct binary *binary, uint64_t file_offset, uint64_t size_bytes, uint64_t *address);

/* Translates an ELF address to a file offset. False if no byte of the file is loaded at that address. */
bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *file_offset);

/* Like binary_file_offset(), but looks only at the segments that have a permission, such as PF_X or PF_W. */
bool binary_file_offset_with_permission(const struct binary *binary, uint64_t address, uint32_t permission,
                                        uint64_t *file_offset);

/* The ELF address of the program's entry point. */
uint64_t binary_entry_address(const struct binary *binary);

/* All bytes of the file. They live as long as `binary`, and zeros follow them, so a string in the file always ends. */
struct cursor binary_bytes(const struct binary *binary);

/* The file's bytes from an ELF address to the end of their segment, or NULL if nothing is loaded at that address. */
const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *size_bytes);

/* binary_bytes_at() as a cursor. The cursor is also empty for address 0, which ELF structures use for "none". */
struct cursor binary_cursor_at(const struct binary *binary, uint64_t address);

/* Drops the file's pages from our resident memory. Pointers into the file stay valid, and fault the pages back in. */
void binary_release_pages(const struct binary *binary);
