#include "binary/elf/code_layout.h"

#include "binary/elf/elf.h"

ARRAY(struct range) list_code_segments(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	ARRAY(struct range) segments = NULL;
	GElf_Phdr segment;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			ranges_add(&segments, segment.p_vaddr, segment.p_vaddr + segment.p_filesz, 0);
	ranges_sort(segments);
	return segments;
}

ARRAY(struct range) list_plt_sections(const struct binary *binary)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	ARRAY(struct range) sections = NULL;
	GElf_Shdr section;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (elf_find_section_header(elf, names[i], &section))
			ranges_add(&sections, section.sh_addr, section.sh_addr + section.sh_size, 0);
	ranges_sort(sections);
	return sections;
}
