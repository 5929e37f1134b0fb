#include "binary/exports.h"

#include "binary/elf/dynamic.h"

/* A real chain has a few entries. */
#define CHAIN_LIMIT 4096

struct exports exports_of(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_is_native(binary) ? binary_elf(binary) : NULL;
	if (!elf)
		return (struct exports){ 0 };
	return (struct exports){
		.symbols = binary_cursor_at(binary, dynamic_value(binary, elf, DT_SYMTAB)),
		.names = binary_cursor_at(binary, dynamic_value(binary, elf, DT_STRTAB)),
		.gnu_hash = binary_cursor_at(binary, dynamic_value(binary, elf, DT_GNU_HASH)),
		.system_v_hash = binary_cursor_at(binary, dynamic_value(binary, elf, DT_HASH)),
	};
}

/* Returns 0 past the end of the table. */
static uint32_t word_at(struct cursor table, uint64_t index)
{
	cursor_bytes(&table, index * sizeof(uint32_t));
	return (uint32_t)cursor_fixed(&table, sizeof(uint32_t));
}

/* The address of the symbol with that index, if it is defined and has that name. Otherwise 0. */
static uint64_t address_if_named(const struct exports *exports, uint64_t index, const char *name)
{
	struct cursor symbols = exports->symbols, names = exports->names;
	Elf64_Sym symbol;
	cursor_bytes(&symbols, index * sizeof(symbol));
	const void *bytes = cursor_bytes(&symbols, sizeof(symbol));
	if (!bytes)
		return 0;
	memcpy(&symbol, bytes, sizeof(symbol));
	cursor_bytes(&names, symbol.st_name);
	const char *found = cursor_bytes(&names, strlen(name) + 1);
	return found && symbol.st_shndx != SHN_UNDEF && !memcmp(found, name, strlen(name) + 1) ? symbol.st_value : 0;
}

/* The table has four words of header, a Bloom filter, the buckets, and a hash for each symbol from `first_index` on. */
static uint64_t find_by_gnu_hash(const struct exports *exports, const char *name, uint32_t bucket_count)
{
	uint32_t hash = (uint32_t)elf_gnu_hash(name), first_index = word_at(exports->gnu_hash, 1);
	uint64_t buckets = 4 + 2 * (uint64_t)word_at(exports->gnu_hash, 2), hashes = buckets + bucket_count;
	uint64_t index = word_at(exports->gnu_hash, buckets + hash % bucket_count);
	for (uint64_t end = index + CHAIN_LIMIT; index && index >= first_index && index < end; index++) {
		/* The lowest bit marks the end of a chain. */
		uint32_t listed = word_at(exports->gnu_hash, hashes + index - first_index);
		uint64_t address = (listed | 1) == (hash | 1) ? address_if_named(exports, index, name) : 0;
		if (address || listed & 1)
			return address;
	}
	return 0;
}

/* The table has two words of header, the buckets, and for each symbol the index of the next one in its chain. */
static uint64_t find_by_system_v_hash(const struct exports *exports, const char *name, uint64_t bucket_count)
{
	uint64_t address = 0;
	uint32_t index = word_at(exports->system_v_hash, 2 + elf_hash(name) % bucket_count);
	for (int step = 0; index && !address && step < CHAIN_LIMIT; step++) {
		address = address_if_named(exports, index, name);
		index = word_at(exports->system_v_hash, 2 + bucket_count + index);
	}
	return address;
}

uint64_t exports_find(const struct exports *exports, const char *name)
{
	uint32_t bucket_count = word_at(exports->gnu_hash, 0);
	if (bucket_count)
		return find_by_gnu_hash(exports, name, bucket_count);
	bucket_count = word_at(exports->system_v_hash, 0);
	return bucket_count ? find_by_system_v_hash(exports, name, bucket_count) : 0;
}
