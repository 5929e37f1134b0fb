/* libdw can list the entries of .eh_frame, but leaves their addresses encoded, so this file decodes them. */
#include "binary/elf/unwind_ranges.h"

#include <dwarf.h>

#include "base/array.h"
#include "binary/elf/elf.h"

#define FUNCTION_LIMIT (1 << 24)

/*
 * The first four bytes of .eh_frame_hdr as every linker writes them: the version, and the encodings of the pointer to
 * .eh_frame, of the entry count and of the search table.
 */
#define USUAL_HEADER                                                                                                   \
	(1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |                                         \
	 (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24)

struct unwind_ranges {
	const struct binary *binary;
	struct cursor frames;
	uint64_t frames_address;
	/*
	 * The search table in .eh_frame_hdr. Each row has the address of a function and the address of its FDE, both as
	 * 32-bit offsets from `header_address`. The rows are sorted by function.
	 */
	struct cursor table;
	uint64_t header_address;
	/* If there is no search table, as in a static program, the first look-up lists all FDEs here. */
	ARRAY(struct range) listed;
	bool has_listed;
};

/* Reads a pointer in a DW_EH_PE_ encoding. `address` is the ELF address of the cursor's next byte. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address)
{
	uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? address : 0;
	switch (encoding & 0x0f) {
	case DW_EH_PE_sdata4:
		return base + (int32_t)cursor_fixed(cursor, 4);
	case DW_EH_PE_udata4:
		return base + cursor_fixed(cursor, 4);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + cursor_fixed(cursor, 8);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* The encoding of the addresses in the FDEs that belong to this CIE. */
static uint8_t address_encoding(const Dwarf_CIE *cie)
{
	struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
	for (const char *letter = cie->augmentation; *letter && !data.failed; letter++) {
		if (*letter == 'R')
			return cursor_fixed(&data, 1);
		if (*letter == 'L')
			cursor_bytes(&data, 1);
		if (*letter == 'P')
			read_pointer(&data, cursor_fixed(&data, 1), 0);
	}
	return DW_EH_PE_absptr;
}

static void read_header(struct unwind_ranges *ranges, uint64_t address)
{
	struct cursor header = binary_cursor_at(ranges->binary, address);
	if (cursor_fixed(&header, 4) != USUAL_HEADER)
		return;
	ranges->header_address = address;
	ranges->frames_address = read_pointer(&header, DW_EH_PE_pcrel | DW_EH_PE_sdata4, address + 4);
	ranges->frames = binary_cursor_at(ranges->binary, ranges->frames_address);
	uint64_t table_bytes = 8 * cursor_fixed(&header, 4);
	ranges->table = cursor_over(header.at, MIN(header.left, table_bytes));
}

struct unwind_ranges *unwind_ranges_create(const struct binary *binary)
{
	struct unwind_ranges *ranges = NEW(struct unwind_ranges);
	ranges->binary = binary;
	AUTO(elf_end) Elf *elf = binary_is_32_bit(binary) ? NULL : binary_elf(binary);
	GElf_Phdr segment;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME)
			read_header(ranges, segment.p_vaddr);
	GElf_Shdr header;
	Elf_Scn *section = ranges->table.left ? NULL : elf_find_section(elf, ".eh_frame", &header);
	if (section) {
		ranges->frames = elf_section_bytes(section);
		ranges->frames_address = header.sh_addr;
	}
	return ranges;
}

void unwind_ranges_free(struct unwind_ranges *ranges)
{
	if (ranges)
		arrfree(ranges->listed);
	free(ranges);
}

/*
 * Reads the entry at `*offset`, and advances `*offset` to the next one. False at the end, or at damaged data. If the
 * entry is not a valid FDE, `*function` stays unchanged.
 */
static bool read_entry(const struct unwind_ranges *ranges, Dwarf_Off *offset, struct range *function)
{
	static const unsigned char identity[EI_NIDENT] = { [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB };
	Elf_Data data = { .d_buf = (void *)ranges->frames.at, .d_size = ranges->frames.left };
	Dwarf_CFI_Entry entry, cie_entry;
	Dwarf_Off ignored;
	if (*offset >= data.d_size || dwarf_next_cfi(identity, &data, true, *offset, offset, &entry) != 0)
		return false;
	if (dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= data.d_size ||
	    dwarf_next_cfi(identity, &data, true, entry.fde.CIE_pointer, &ignored, &cie_entry) != 0 ||
	    !dwarf_cfi_cie_p(&cie_entry))
		return true;
	uint8_t encoding = address_encoding(&cie_entry.cie);
	struct cursor fields = cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
	function->start =
		read_pointer(&fields, encoding, ranges->frames_address + (entry.fde.start - ranges->frames.at));
	function->end = function->start + read_pointer(&fields, encoding, 0);
	return true;
}

static void list_entries(struct unwind_ranges *ranges)
{
	ranges->has_listed = true;
	struct range function = { 0 };
	for (Dwarf_Off offset = 0, count = 0; count < FUNCTION_LIMIT && read_entry(ranges, &offset, &function);
	     count++) {
		ranges_add(&ranges->listed, function.start, function.end, 0);
		function.end = 0;
	}
	ranges_sort(ranges->listed);
}

static uint64_t table_address(const struct unwind_ranges *ranges, size_t row, int column)
{
	struct cursor table = ranges->table;
	cursor_bytes(&table, 8 * row + 4 * column);
	return ranges->header_address + (int32_t)cursor_fixed(&table, 4);
}

struct range unwind_ranges_find_before(struct unwind_ranges *ranges, uint64_t address)
{
	struct range function = { 0 };
	if (!ranges->table.left) {
		if (!ranges->has_listed)
			list_entries(ranges);
		return *(ranges_find_before(ranges->listed, address) ?: &function);
	}
	size_t row = 0;
	for (size_t count = ranges->table.left / 8; count > 1; count -= count / 2)
		if (table_address(ranges, row + count / 2, 0) <= address)
			row += count / 2;
	Dwarf_Off offset = table_address(ranges, row, 1) - ranges->frames_address;
	read_entry(ranges, &offset, &function);
	return function.start <= address ? function : (struct range){ 0 };
}
