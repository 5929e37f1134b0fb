/*
 * libdw uses the search table in .eh_frame_hdr only if that section comes before .eh_frame. The gold linker puts it
 * after. libdw then parses and keeps every entry up to the one that it wants, which takes 50 ms and 10 MB for LLVM. For
 * such a file we give libdw an image (see elf.h) that has the two sections in the other order.
 */
#include "binary/elf/eh_frame.h"

#include "base/memory.h"

#define NAMES "\0.eh_frame_hdr\0.eh_frame"

enum image_section {
	IMAGE_NAMES = 1,
	IMAGE_INDEX,
	IMAGE_FRAMES,
	IMAGE_SECTION_COUNT
};

struct reordered_image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[IMAGE_SECTION_COUNT];
	char names[sizeof(NAMES)];
};

struct eh_frame {
	Elf *file;
	/* The handle of `image`, or NULL if the file's sections need no reordering. */
	Elf *reordered;
	struct reordered_image image;
	Dwarf_CFI *cfi;
};

/*
 * libelf checks that a section lies inside the image, so each one covers `names` until it is pointed at its real bytes.
 */
static Elf64_Shdr image_section(uint32_t type, size_t name_offset, uint64_t address)
{
	return (Elf64_Shdr){ .sh_name = name_offset,
		             .sh_type = type,
		             .sh_addr = address,
		             .sh_offset = offsetof(struct reordered_image, names),
		             .sh_size = sizeof(NAMES) };
}

static void reorder(struct eh_frame *frames)
{
	GElf_Ehdr header;
	GElf_Shdr index_header, entries_header;
	Elf_Scn *index = elf_find_section(frames->file, ".eh_frame_hdr", &index_header);
	Elf_Scn *entries = elf_find_section(frames->file, ".eh_frame", &entries_header);
	if (!index || !entries || elf_ndxscn(index) < elf_ndxscn(entries) || !gelf_getehdr(frames->file, &header))
		return;
	frames->image = (struct reordered_image){
		.header = elf_image_header(header.e_machine, IMAGE_SECTION_COUNT),
		.sections[IMAGE_NAMES] = image_section(SHT_STRTAB, 0, 0),
		.sections[IMAGE_INDEX] = image_section(SHT_PROGBITS, 1, index_header.sh_addr),
		.sections[IMAGE_FRAMES] =
			image_section(SHT_PROGBITS, 1 + sizeof(".eh_frame_hdr"), entries_header.sh_addr),
		.names = NAMES,
	};
	frames->reordered = elf_memory((char *)&frames->image, sizeof(frames->image));
	elf_image_point_at(frames->reordered, IMAGE_INDEX, elf_section_bytes(index));
	elf_image_point_at(frames->reordered, IMAGE_FRAMES, elf_section_bytes(entries));
}

struct eh_frame *eh_frame_open(const struct binary *binary)
{
	struct eh_frame *frames = NEW(struct eh_frame);
	frames->file = binary_elf(binary);
	if (binary_is_native(binary))
		reorder(frames);
	frames->cfi = dwarf_getcfi_elf(frames->reordered ?: frames->file);
	return frames;
}

void eh_frame_free(struct eh_frame *frames)
{
	if (!frames)
		return;
	dwarf_cfi_end(frames->cfi);
	elf_end(frames->reordered);
	elf_end(frames->file);
	free(frames);
}

Dwarf_CFI *eh_frame_handle(const struct eh_frame *frames)
{
	return frames->cfi;
}
