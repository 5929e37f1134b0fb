#include "binary/dwarf/dwarf_view.h"

#include <endian.h>
#include <zlib.h>
#include <zstd.h>

#include "base/array.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* A section that claims to expand by more than this is refused. Real DWARF expands about tenfold. */
#define COMPRESSION_RATIO_LIMIT 1024

static const char *const section_names[SECTION_COUNT] = {
	[SECTION_INFO] = "info",         [SECTION_ABBREV] = "abbrev",
	[SECTION_STR] = "str",           [SECTION_STR_OFFSETS] = "str_offsets",
	[SECTION_LINE] = "line",         [SECTION_LINE_STR] = "line_str",
	[SECTION_ADDR] = "addr",         [SECTION_RANGES] = "ranges",
	[SECTION_RNGLISTS] = "rnglists", [SECTION_FRAME] = "frame",
	[SECTION_CU_INDEX] = "cu_index",
};

/*
 * The ELF file that libdw sees. Section 0 is the null section, and section 1 has the section names. Each DWARF section
 * covers `placeholder`, which passes libelf's bounds check, until it is pointed at its real bytes.
 */
struct dwarf_image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[2 + SECTION_COUNT];
	char names[(1 + SECTION_COUNT) * sizeof(".debug_str_offsets.dwo")];
	char placeholder;
};

struct dwarf_view {
	struct binary *binary;
	enum dwarf_purpose purpose;
	uint16_t machine;
	struct cursor sections[SECTION_COUNT];
	/* The memory of the sections that were decompressed. */
	ARRAY(char *) buffers;
	uint64_t decompressed_bytes;
	struct dwarf_image image;
	Elf *elf;
	Dwarf *dwarf;
	struct dwarf_view *shared;
};

static const char *suffix_for(enum dwarf_section section, enum dwarf_purpose purpose)
{
	return purpose == DWARF_FOR_SPLIT_UNITS && section != SECTION_CU_INDEX ? ".dwo" : "";
}

static Elf_Scn *find_section(Elf *elf, const char *prefix, enum dwarf_section section, enum dwarf_purpose purpose,
                             GElf_Shdr *header)
{
	AUTO_FREE char *name = format_string("%s%s%s", prefix, section_names[section], suffix_for(section, purpose));
	return elf_find_section(elf, name, header);
}

bool binary_has_dwarf(const struct binary *binary, enum dwarf_purpose purpose)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	enum dwarf_section section = purpose == DWARF_FOR_FRAMES ? SECTION_FRAME : SECTION_INFO;
	GElf_Shdr header;
	return find_section(elf, ".debug_", section, purpose, &header) ||
	       find_section(elf, ".zdebug_", section, purpose, &header);
}

static struct cursor decompress(struct dwarf_view *view, uint64_t method, struct cursor compressed, uint64_t size_bytes)
{
	if (size_bytes > DECOMPRESSED_LIMIT_BYTES - view->decompressed_bytes ||
	    size_bytes / COMPRESSION_RATIO_LIMIT > compressed.left)
		return cursor_over(NULL, 0);
	/* Zeros follow the section, as they follow a mapped file, so that a string at its very end is terminated. */
	AUTO_FREE char *buffer = calloc(size_bytes + 16, 1);
	uLongf length = size_bytes;
	bool is_complete = false;
	if (buffer && method == ELFCOMPRESS_ZLIB)
		is_complete = uncompress((Bytef *)buffer, &length, compressed.at, compressed.left) == Z_OK &&
		              length == size_bytes;
	else if (buffer && method == ELFCOMPRESS_ZSTD)
		is_complete = ZSTD_decompress(buffer, size_bytes, compressed.at, compressed.left) == size_bytes;
	if (!is_complete)
		return cursor_over(NULL, 0);
	view->decompressed_bytes += size_bytes;
	arrput(view->buffers, buffer);
	return cursor_over(TAKE(buffer), size_bytes);
}

static struct cursor load_section(struct dwarf_view *view, Elf *elf, enum dwarf_section section)
{
	GElf_Shdr header;
	struct cursor bytes = elf_section_bytes(find_section(elf, ".debug_", section, view->purpose, &header));
	if (bytes.left && header.sh_flags & SHF_COMPRESSED) {
		Elf64_Chdr compression;
		const void *start = cursor_bytes(&bytes, sizeof(compression));
		if (!start)
			return bytes;
		memcpy(&compression, start, sizeof(compression));
		return decompress(view, compression.ch_type, bytes, compression.ch_size);
	}
	if (bytes.left)
		return bytes;

	/* A .zdebug_ section is the older form of compression: "ZLIB", the size as 8 big-endian bytes, and the data. */
	bytes = elf_section_bytes(find_section(elf, ".zdebug_", section, view->purpose, &header));
	cursor_bytes(&bytes, 4);
	uint64_t size_bytes = be64toh(cursor_fixed(&bytes, 8));
	return bytes.failed ? bytes : decompress(view, ELFCOMPRESS_ZLIB, bytes, size_bytes);
}

/*
 * A package's index is hidden from libdw. Its name has no .dwo suffix, and seeing such a section makes libdw ignore all
 * the sections that do have the suffix.
 */
static bool is_in_image(const struct dwarf_view *view, enum dwarf_section section)
{
	return view->sections[section].left && section != SECTION_CU_INDEX;
}

static void lay_out_image(struct dwarf_view *view)
{
	struct dwarf_image *image = &view->image;
	image->header = elf_image_header(view->machine, COUNT_OF(image->sections));
	image->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
		                           .sh_offset = offsetof(struct dwarf_image, names),
		                           .sh_size = sizeof(image->names) };
	size_t name_at = 1;
	for (int i = 0; i < SECTION_COUNT; i++) {
		if (!is_in_image(view, i))
			continue;
		image->sections[2 + i] = (Elf64_Shdr){ .sh_name = name_at,
			                               .sh_type = SHT_PROGBITS,
			                               .sh_offset = offsetof(struct dwarf_image, placeholder),
			                               .sh_size = 1 };
		name_at += 1 + snprintf(image->names + name_at, sizeof(image->names) - name_at, ".debug_%s%s",
		                        section_names[i], suffix_for(i, view->purpose));
	}
}

static bool open_with_libdw(struct dwarf_view *view)
{
	lay_out_image(view);
	view->elf = elf_memory((char *)&view->image, sizeof(view->image));
	for (int i = 0; i < SECTION_COUNT; i++)
		if (is_in_image(view, i))
			elf_image_point_at(view->elf, 2 + i, view->sections[i]);
	view->dwarf = view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
	return view->dwarf;
}

struct dwarf_view *dwarf_view_open(struct binary *binary, enum dwarf_purpose purpose)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || binary_is_32_bit(binary) || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return NULL;
	AUTO(dwarf_view_free) struct dwarf_view *view = NEW(struct dwarf_view);
	view->binary = binary_retain(binary);
	view->purpose = purpose;
	view->machine = header.e_machine;
	for (int i = 0; i < SECTION_COUNT; i++)
		if ((i == SECTION_FRAME) == (purpose == DWARF_FOR_FRAMES))
			view->sections[i] = load_section(view, elf, i);
	if (view->buffers)
		binary_release_pages(binary);

	/* A shared file of dwz may have only strings. libdw refuses a file without .debug_info, so fake one. */
	if (!binary_has_dwarf(binary, purpose) && view->sections[SECTION_STR].left)
		view->sections[SECTION_INFO] = cursor_over(&view->image.placeholder, 1);
	if (!view->sections[purpose == DWARF_FOR_FRAMES ? SECTION_FRAME : SECTION_INFO].left)
		return NULL;
	return open_with_libdw(view) ? TAKE(view) : NULL;
}

struct dwarf_view *dwarf_view_of_slices(const struct dwarf_view *whole, const struct cursor slices[SECTION_COUNT])
{
	AUTO(dwarf_view_free) struct dwarf_view *view = NEW(struct dwarf_view);
	view->binary = binary_retain(whole->binary);
	view->purpose = whole->purpose;
	view->machine = whole->machine;
	memcpy(view->sections, slices, sizeof(view->sections));
	return open_with_libdw(view) ? TAKE(view) : NULL;
}

void dwarf_view_free(struct dwarf_view *view)
{
	if (!view)
		return;
	dwarf_end(view->dwarf);
	elf_end(view->elf);
	dwarf_view_free(view->shared);
	strings_free(view->buffers);
	binary_free(view->binary);
	free(view);
}

Dwarf *dwarf_view_handle(const struct dwarf_view *view)
{
	return view->dwarf;
}

struct cursor dwarf_view_section(const struct dwarf_view *view, enum dwarf_section section)
{
	return view->sections[section];
}

struct binary *dwarf_view_binary(const struct dwarf_view *view)
{
	return view->binary;
}

size_t dwarf_view_memory_bytes(const struct dwarf_view *view)
{
	return view->decompressed_bytes + (view->shared ? dwarf_view_memory_bytes(view->shared) : 0);
}

void dwarf_view_set_shared(struct dwarf_view *view, struct dwarf_view *shared)
{
	view->shared = shared;
	if (view->dwarf && shared && shared->dwarf)
		dwarf_setalt(view->dwarf, shared->dwarf);
}

void dwarf_view_reset(struct dwarf_view *view)
{
	dwarf_end(view->dwarf);
	view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
	if (view->shared)
		dwarf_view_reset(view->shared);
	dwarf_view_set_shared(view, view->shared);
	binary_release_pages(view->binary);
}
