#include "binary/elf/interpreter.h"

#include "base/memory.h"
#include "binary/elf/elf.h"

static bool has_either_tag(const struct binary *binary, const GElf_Phdr *dynamic, uint64_t first, uint64_t second)
{
	struct cursor entries = binary_cursor_at(binary, dynamic->p_vaddr);
	for (uint64_t tag; (tag = cursor_fixed(&entries, 8)) != DT_NULL; cursor_bytes(&entries, 8))
		if (tag == first || tag == second)
			return true;
	return false;
}

char *binary_interpreter(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	AUTO_FREE char *path = NULL;
	GElf_Phdr segment;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_DYNAMIC && has_either_tag(binary, &segment, DT_AUDIT, DT_DEPAUDIT))
			return NULL;
		if (segment.p_type == PT_INTERP && !path) {
			struct cursor bytes = binary_bytes(binary);
			cursor_bytes(&bytes, segment.p_offset);
			path = copy_string(cursor_string(&bytes));
		}
	}
	return TAKE(path);
}

bool binary_is_static_program(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Phdr segment;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_DYNAMIC && has_either_tag(binary, &segment, DT_NEEDED, DT_SONAME))
			return false;
	return binary_entry_address(binary) != 0;
}
