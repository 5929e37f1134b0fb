#include "binary/elf/stubs.h"

#include "base/map.h"
#include "binary/elf/code_layout.h"
#include "binary/elf/elf.h"
#include "binary/range_index.h"

#define RELOCATION_LIMIT (1 << 24)

#define X86_ENDBR64 0xfa1e0ff3
#define X86_JUMP_THROUGH_SLOT 0x25ff
#define X86_JUMP 0xe9
#define X86_SHORT_JUMP 0xeb
#define ARM_BTI_C 0xd503245f
/* The longest entry has six instructions: bti, adrp, ldr, add, autia and br. */
#define ARM_LONGEST_ENTRY_BYTES 24

/* What the relocation of the GOT slot at address `key` refers to. */
struct got_slot {
	uint64_t key;
	struct plt_entry value;
};

struct plt {
	const struct binary *binary;
	Elf *elf;
	uint16_t machine;
	/* The PLT sections. Each range's value is the size in bytes of one entry in that section. */
	ARRAY(struct range) sections;
	MAP(struct got_slot) slots;
	/* How many of relocation_tables[] have been read into `slots`. */
	size_t tables_read;
};

/* The tables are read in this order, and only as far as needed: .rela.dyn is large, and only .plt.got needs it. */
static const char *const relocation_tables[] = { ".rela.plt", ".rela.iplt", ".rela.dyn" };

static uint16_t machine_of(Elf *elf)
{
	GElf_Ehdr header;
	return gelf_getehdr(elf, &header) && header.e_ident[EI_CLASS] == ELFCLASS64 ? header.e_machine : EM_NONE;
}

/* Reads a number at an ELF address. Gives 0 if the file has no bytes there. */
static uint64_t read_at(const struct binary *binary, uint64_t address, size_t size_bytes)
{
	struct cursor bytes = binary_cursor_at(binary, address);
	return cursor_fixed(&bytes, size_bytes);
}

static int64_t sign_extend(uint64_t value, int bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

struct plt *plt_create(const struct binary *binary)
{
	struct plt *plt = NEW(struct plt);
	plt->binary = binary;
	plt->elf = binary_elf(binary);
	plt->machine = machine_of(plt->elf);
	plt->sections = list_plt_sections(binary);
	FOR_EACH(section, plt->sections) {
		/* Not every linker states the entry size. An 8-byte entry is a jump followed by a two-byte nop. */
		bool is_short = read_at(binary, section->start, 2) == X86_JUMP_THROUGH_SLOT &&
		                read_at(binary, section->start + 6, 2) == 0x9066;
		section->value = is_short ? 8 : 16;
	}
	return plt;
}

void plt_free(struct plt *plt)
{
	if (!plt)
		return;
	elf_end(plt->elf);
	arrfree(plt->sections);
	map_free(plt->slots);
	free(plt);
}

static void read_relocations(struct plt *plt, const char *table_name)
{
	GElf_Shdr header, symbols_header;
	Elf_Scn *section = elf_find_section(plt->elf, table_name, &header);
	if (!section || header.sh_size > RELOCATION_LIMIT * sizeof(GElf_Rela))
		return;
	Elf_Data *table = elf_getdata(section, NULL);
	Elf_Scn *symbols_section = elf_find_section(plt->elf, ".dynsym", &symbols_header);
	struct cursor symbols = elf_section_bytes(symbols_section);
	struct cursor names = elf_section_bytes(symbols.left ? elf_getscn(plt->elf, symbols_header.sh_link) : NULL);
	bool is_x86 = plt->machine == EM_X86_64;

	GElf_Rela relocation;
	for (int i = 0; gelf_getrela(table, i, &relocation); i++) {
		uint32_t type = GELF_R_TYPE(relocation.r_info);
		struct plt_entry entry = { 0 };
		if (type == (is_x86 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE)) {
			entry.resolver = relocation.r_addend;
		} else if (type == (is_x86 ? R_X86_64_JUMP_SLOT : R_AARCH64_JUMP_SLOT) ||
		           type == (is_x86 ? R_X86_64_GLOB_DAT : R_AARCH64_GLOB_DAT)) {
			struct cursor symbol = symbols;
			cursor_bytes(&symbol, GELF_R_SYM(relocation.r_info) * sizeof(Elf64_Sym));
			uint32_t name = cursor_fixed(&symbol, 4);
			entry.name = name && name < names.left ? (const char *)names.at + name : NULL;
		}
		if (entry.name || entry.resolver)
			map_put(plt->slots, relocation.r_offset, entry);
	}
	binary_release_pages(plt->binary);
}

bool plt_name_by_slot(struct plt *plt, uint64_t slot, struct plt_entry *entry)
{
	while (!map_contains(plt->slots, slot) && plt->tables_read < COUNT_OF(relocation_tables))
		read_relocations(plt, relocation_tables[plt->tables_read++]);
	const struct got_slot *found = map_find(plt->slots, slot);
	if (found) {
		entry->name = found->value.name;
		entry->resolver = found->value.resolver;
	}
	return found;
}

/* An x86-64 entry contains `jmp *SLOT(%rip)`. Which instructions come before it depends on the linker. */
static void decode_x86(struct plt *plt, const struct range *section, uint64_t address, struct plt_entry *entry)
{
	entry->address = address - (address - section->start) % section->value;
	for (uint32_t offset = 0; offset + 6 <= section->value; offset++) {
		uint64_t at = entry->address + offset;
		if (read_at(plt->binary, at, 2) == X86_JUMP_THROUGH_SLOT &&
		    plt_name_by_slot(plt, at + 6 + sign_extend(read_at(plt->binary, at + 2, 4), 32), entry))
			return;
	}
}

/*
 * An arm64 entry starts with `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`, perhaps after a landing pad. Entries vary
 * in size, so this searches backwards from the address for that pair.
 */
static void decode_arm(struct plt *plt, const struct range *section, uint64_t address, struct plt_entry *entry)
{
	uint64_t last =
		(address & ~UINT64_C(3)) + (read_at(plt->binary, address & ~UINT64_C(3), 4) == ARM_BTI_C ? 4 : 0);
	entry->address = section->start;
	for (uint64_t at = last; at >= section->start && last - at < ARM_LONGEST_ENTRY_BYTES; at -= 4) {
		uint32_t page = read_at(plt->binary, at, 4), load = read_at(plt->binary, at + 4, 4);
		if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
			continue;
		uint64_t pages = sign_extend((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21);
		if (plt_name_by_slot(plt, (at & ~UINT64_C(0xfff)) + (pages << 12) + (load >> 10 & 0xfff) * 8, entry))
			entry->address = at;
		return;
	}
}

bool plt_find(struct plt *plt, uint64_t address, struct plt_entry *entry)
{
	const struct range *section = ranges_find(plt->sections, address);
	*entry = (struct plt_entry){ .address = address };
	if (section && plt->machine == EM_X86_64)
		decode_x86(plt, section, address, entry);
	else if (section && plt->machine == EM_AARCH64)
		decode_arm(plt, section, address, entry);
	return section;
}

uint64_t jump_destination(const struct binary *binary, const struct function_symbol *function)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	uint32_t first = read_at(binary, function->address, 4);
	uint64_t at = function->address + (first == X86_ENDBR64 || first == ARM_BTI_C ? 4 : 0);
	uint64_t end = function->address + function->size_bytes;
	if (machine_of(elf) == EM_AARCH64 && end - at == 4 && read_at(binary, at, 4) >> 26 == 5)
		return at + 4 * sign_extend(read_at(binary, at, 4), 26);
	if (machine_of(elf) != EM_X86_64)
		return 0;
	if (end - at == 5 && read_at(binary, at, 1) == X86_JUMP)
		return end + sign_extend(read_at(binary, at + 1, 4), 32);
	if (end - at == 2 && read_at(binary, at, 1) == X86_SHORT_JUMP)
		return end + sign_extend(read_at(binary, at + 1, 1), 8);
	return 0;
}
