#include "binary/elf/elf.h"

/* libelf allocates for every section at once, and in the extended form a sparse file can claim billions. */
static bool has_extended_section_count(const void *bytes)
{
	const Elf32_Ehdr *narrow = bytes;
	const Elf64_Ehdr *wide = bytes;
	if (wide->e_ident[EI_CLASS] == ELFCLASS32)
		return narrow->e_shoff && !narrow->e_shnum;
	return wide->e_shoff && !wide->e_shnum;
}

Elf *binary_elf(const struct binary *binary)
{
	struct cursor file = binary_bytes(binary);
	if (!binary_is_intact(binary) || has_extended_section_count(file.at))
		return NULL;
	elf_version(EV_CURRENT);
	AUTO(elf_end) Elf *elf = elf_memory((char *)file.at, file.left);
	return elf_kind(elf) == ELF_K_ELF ? TAKE(elf) : NULL;
}

Elf_Scn *elf_find_section_header(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names;
	if (!elf || elf_getshdrstrndx(elf, &names) != 0)
		return NULL;
	/* Not by elf_strptr(), which would decompress a table of any size. */
	struct cursor table = elf_section_bytes(elf_getscn(elf, names));
	size_t size_bytes = strlen(name) + 1;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, header) || !header->sh_size)
			continue;
		if (header->sh_name + size_bytes <= table.left &&
		    memcmp(table.at + header->sh_name, name, size_bytes) == 0)
			return section;
	}
	return NULL;
}

Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = elf_find_section_header(elf, name, header);
	return section && header->sh_type != SHT_NOBITS ? section : NULL;
}

struct cursor elf_section_bytes(Elf_Scn *section)
{
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

Elf64_Ehdr elf_image_header(uint16_t machine, size_t section_count)
{
	return (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_shoff = sizeof(Elf64_Ehdr),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = section_count,
		.e_shstrndx = 1,
	};
}

static void point_at(Elf_Data *data, struct cursor bytes)
{
	if (data) {
		data->d_buf = (void *)bytes.at;
		data->d_size = bytes.left;
	}
}

void elf_image_point_at(Elf *image, size_t section_number, struct cursor bytes)
{
	Elf_Scn *section = elf_getscn(image, section_number);
	/* Which of the two libdw asks for depends on its version. */
	Elf_Data *raw = elf_rawdata(section, NULL), *converted = elf_getdata(section, NULL);
	point_at(raw, bytes);
	point_at(converted, bytes);
}

struct cursor binary_cursor_at(const struct binary *binary, uint64_t address)
{
	size_t size_bytes = 0;
	const uint8_t *bytes = address ? binary_bytes_at(binary, address, &size_bytes) : NULL;
	return cursor_over(bytes, size_bytes);
}

bool binary_has_section(const struct binary *binary, const char *name)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Shdr header;
	return elf_find_section(elf, name, &header);
}
