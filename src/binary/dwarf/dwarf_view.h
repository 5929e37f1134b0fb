/*
 * A view is a chosen set of one file's DWARF sections, decompressed by us and opened with libdw. Not thread-safe.
 *
 * Given the file itself, libdw would decompress every debug section in place, and would open any path that the DWARF
 * names, with our privileges. So libdw gets only an image (see elf/elf.h) whose sections point at the bytes that we
 * need and have checked. An image can also present a single unit's slices of a DWARF package as whole sections.
 */
#pragma once

#include "binary/elf/elf.h"

/* The most memory that the decompressed sections of one view may take together. */
#define DECOMPRESSED_LIMIT_BYTES (UINT64_C(4) << 30)

enum dwarf_section {
	SECTION_INFO,
	SECTION_ABBREV,
	SECTION_STR,
	SECTION_STR_OFFSETS,
	SECTION_LINE,
	SECTION_LINE_STR,
	SECTION_ADDR,
	SECTION_RANGES,
	SECTION_RNGLISTS,
	SECTION_FRAME,
	SECTION_CU_INDEX,
	SECTION_COUNT
};

enum dwarf_purpose {
	/* Only .debug_frame, for unwinding. */
	DWARF_FOR_FRAMES,
	/* The sections that give functions, lines and inlined calls. */
	DWARF_FOR_NAMES,
	/* The sections of a .dwo or .dwp file. */
	DWARF_FOR_SPLIT_UNITS,
};

struct dwarf_view;

/* Whether the file has the main section for that purpose, compressed or not. It does not check the contents. */
bool binary_has_dwarf(const struct binary *binary, enum dwarf_purpose purpose);

/* NULL if the file has no such DWARF, is not 64-bit little-endian, or is damaged. Keeps a reference to `binary`. */
struct dwarf_view *dwarf_view_open(struct binary *binary, enum dwarf_purpose purpose);

/* A view whose sections are slices of the sections of `whole`, which must outlive it. NULL if libdw refuses them. */
struct dwarf_view *dwarf_view_of_slices(const struct dwarf_view *whole, const struct cursor slices[SECTION_COUNT]);

void dwarf_view_free(struct dwarf_view *view);
DEFINE_CLEANUP(struct dwarf_view *, dwarf_view_free)

/* The view owns the handle. */
Dwarf *dwarf_view_handle(const struct dwarf_view *view);

/* A section's bytes after decompression. The cursor is empty if the view does not have the section. */
struct cursor dwarf_view_section(const struct dwarf_view *view, enum dwarf_section section);
struct binary *dwarf_view_binary(const struct dwarf_view *view);

/* The memory that the decompressed sections take, including those of the shared view. */
size_t dwarf_view_memory_bytes(const struct dwarf_view *view);

/* Supplies the DWARF that dwz moved out of this file into a shared one. `view` takes ownership of `shared`. */
void dwarf_view_set_shared(struct dwarf_view *view, struct dwarf_view *shared);

/*
 * Frees libdw's cache of everything that it has parsed, by opening a new handle. The old handle and every DIE from it
 * become invalid, but DIE offsets stay valid.
 */
void dwarf_view_reset(struct dwarf_view *view);
