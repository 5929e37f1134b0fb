#include "binary/elf/elf.h"

Elf *binary_elf(const struct binary *binary)
{
	return binary_is_intact(binary) ? elf_from_bytes(binary_bytes(binary)) : NULL;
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
	/* Depending on its version, libdw asks for a section's raw data or for its converted data. */
	Elf_Data *raw = elf_rawdata(section, NULL), *converted = elf_getdata(section, NULL);
	point_at(raw, bytes);
	point_at(converted, bytes);
}
