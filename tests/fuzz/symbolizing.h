/* For the fuzz targets whose input is an ELF file: chooses addresses in the file's code, and symbolizes them. */
#pragma once

#include "binary/elf/elf.h"
#include "binary/symbols.h"
#include "tests/fuzz/fuzz.h"

#define PICKED_ADDRESS_LIMIT 128
#define ADDRESSES_PER_RANGE 32

static inline void pick_in_range(ARRAY(uint64_t) *addresses, uint64_t start, uint64_t size_bytes)
{
	uint64_t step = MAX(size_bytes / ADDRESSES_PER_RANGE, 5);
	for (uint64_t i = 0; i <= size_bytes / step && arrlen(*addresses) < PICKED_ADDRESS_LIMIT; i++)
		arrput(*addresses, start + i * step);
}

/* Addresses that are spread over the executable sections, and some at the entry point. The caller frees the array. */
static inline ARRAY(uint64_t) pick_code_addresses(const struct binary *binary)
{
	ARRAY(uint64_t) addresses = NULL;
	pick_in_range(&addresses, binary_entry_address(binary), 16);
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			pick_in_range(&addresses, header.sh_addr, header.sh_size);
	return addresses;
}

/* Whatever the file holds, each address must get at least one frame, and each string must be readable. */
static inline void check_symbolizing(struct binary *binary, const char *path, ARRAY(const uint64_t) addresses)
{
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, path, NULL);
	FOR_EACH(address, addresses) {
		struct source_chain chain = symbols_resolve(symbols, *address);
		FUZZ_CHECK(chain.count && chain.frames[0].function[0]);
		for (const struct source_frame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
			FUZZ_CHECK(frame->function);
			free(format_string("%s%s%s", frame->function, frame->file ?: "", frame->function_file ?: ""));
		}
	}
	FUZZ_CHECK(symbols_quality(symbols) <= QUALITY_LINES && symbols_memory_bytes(symbols) > 0);
	strings_free(debug_search_take_notices(search));
}
