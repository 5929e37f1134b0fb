#include "binary/elf/dynamic.h"

#include "base/memory.h"

uint64_t dynamic_value(const struct binary *binary, Elf *elf, uint64_t tag)
{
	GElf_Phdr header;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &header); i++) {
		struct cursor entries = binary_cursor_at(binary, header.p_type == PT_DYNAMIC ? header.p_vaddr : 0);
		for (uint64_t found; (found = cursor_fixed(&entries, 8)) != DT_NULL;) {
			uint64_t value = cursor_fixed(&entries, 8);
			if (found == tag)
				return value;
		}
		if (header.p_type == PT_DYNAMIC)
			break;
	}
	return 0;
}

struct relocation_reader relocation_reader_start(const struct binary *binary, Elf *elf)
{
	struct relocation_reader reader = { binary_cursor_at(binary, dynamic_value(binary, elf, DT_RELA)),
		                            binary_cursor_at(binary, dynamic_value(binary, elf, DT_SYMTAB)) };
	uint64_t size_bytes = dynamic_value(binary, elf, DT_RELASZ);
	reader.entries.left = MIN(reader.entries.left, size_bytes);
	return reader;
}

/* The address of a dynamic symbol, or 0 if the file does not define it. */
static uint64_t symbol_address(struct cursor symbols, uint64_t index)
{
	cursor_bytes(&symbols, index * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_value));
	return cursor_fixed(&symbols, 8);
}

bool relocation_reader_next(struct relocation_reader *reader, struct relocated_pointer *pointer)
{
	while (reader->entries.left >= sizeof(Elf64_Rela)) {
		uint64_t address = cursor_fixed(&reader->entries, 8), info = cursor_fixed(&reader->entries, 8);
		uint64_t addend = cursor_fixed(&reader->entries, 8), type = ELF64_R_TYPE(info);
		bool uses_symbol = type == R_X86_64_64 || type == R_AARCH64_ABS64;
		uint64_t base = uses_symbol ? symbol_address(reader->symbols, ELF64_R_SYM(info)) : 0;
		if (base || type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE) {
			*pointer = (struct relocated_pointer){ address, base + addend };
			return true;
		}
	}
	return false;
}
