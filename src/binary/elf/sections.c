#include "binary/elf/sections.h"

/*
 * Whether the file states its section count in section header 0, where a sparse file can claim billions of sections.
 * libelf would allocate memory for all of them at once.
 */
static bool has_extended_section_count(const void *bytes)
{
	const Elf32_Ehdr *narrow = bytes;
	const Elf64_Ehdr *wide = bytes;
	if (wide->e_ident[EI_CLASS] == ELFCLASS32)
		return narrow->e_shoff && !narrow->e_shnum;
	return wide->e_shoff && !wide->e_shnum;
}

Elf *elf_from_bytes(struct cursor file)
{
	if (file.left < sizeof(Elf64_Ehdr) || has_extended_section_count(file.at))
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
	/* Avoid elf_strptr(), which would decompress a compressed string table however large it claims to be. */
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
