/*
 * libdw, given a file, decompresses every debug section in it, in place, and opens whatever paths the DWARF names with
 * our rights. So it never gets the file: it gets an ELF image of our making, whose sections point at the bytes that we
 * need and have checked. That image also serves for one unit's share of a DWARF package.
 */
#pragma once

#include "binary/elf/elf.h"

/* What all of a file's sections may take once they are decompressed. */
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
	DWARF_FOR_FRAMES,
	DWARF_FOR_NAMES,
	/* The sections of a .dwo or .dwp file. */
	DWARF_FOR_SPLIT_UNITS,
};

struct dwarf_view;

bool binary_has_dwarf(const struct binary *binary, enum dwarf_purpose purpose);

/* NULL if the file has no such DWARF, or it cannot be read. Keeps a reference to `binary`. */
struct dwarf_view *dwarf_view_open(struct binary *binary, enum dwarf_purpose purpose);

/* A view of parts of another's sections, which must outlive it. */
struct dwarf_view *dwarf_view_of_parts(const struct dwarf_view *whole, const struct cursor parts[SECTION_COUNT]);

void dwarf_view_free(struct dwarf_view *view);
DEFINE_CLEANUP(struct dwarf_view *, dwarf_view_free)

/* The view owns the handle. */
Dwarf *dwarf_view_handle(const struct dwarf_view *view);

struct cursor dwarf_view_section(const struct dwarf_view *view, enum dwarf_section section);
struct binary *dwarf_view_binary(const struct dwarf_view *view);

/* Of the sections that it has decompressed. */
size_t dwarf_view_memory_bytes(const struct dwarf_view *view);

/* The DWARF that dwz moved out of this file. The view takes it over. */
void dwarf_view_set_shared(struct dwarf_view *view, struct dwarf_view *shared);

/* libdw keeps all that it has ever parsed. This frees it, and makes the handle and everything from it invalid. */
void dwarf_view_forget(struct dwarf_view *view);
