#include "binary/elf/symbol_table.h"

#include <lzma.h>

#include "base/array.h"
#include "binary/elf/elf.h"

#define MINI_DEBUG_INFO_LIMIT_BYTES (256 << 20)
/* The most names that are kept for one address. */
#define ALIAS_LIMIT 16

/*
 * Sorts by address. Among aliases, the name that a programmer would call comes first: `free` before `__libc_free`,
 * `__GI_free` and `cfree@GLIBC_2.2.5`.
 */
static int compare_best_first(const void *left_symbol, const void *right_symbol)
{
	const struct function_symbol *left = left_symbol, *right = right_symbol;
	if (left->address != right->address)
		return COMPARE(left->address, right->address);
	int order = COMPARE(!left->size_bytes, !right->size_bytes);
	order = order ?: COMPARE(left->local, right->local);
	order = order ?: COMPARE(strspn(left->name, "_"), strspn(right->name, "_"));
	order = order ?: COMPARE(strlen(left->name), strlen(right->name));
	/*
	 * gcc can give a C++ function an alias in an old mangling, which demangles wrongly. That alias has an I where
	 * the true name has a J, so among C++ names the later one wins.
	 */
	bool are_cpp = strncmp(left->name, "_Z", 2) == 0 && strncmp(right->name, "_Z", 2) == 0;
	return order ?: are_cpp ? strcmp(right->name, left->name) : strcmp(left->name, right->name);
}

/*
 * Whether the symbol is one of NASM's local labels in the function whose symbols start at `function`. NASM names the
 * label `.loop` in the function `f` as `f.loop`.
 */
static bool is_label_in(const struct function_symbol *symbol, const struct function_symbol *function)
{
	for (const struct function_symbol *alias = function;
	     !symbol->size_bytes && alias < MIN(symbol, function + ALIAS_LIMIT) && alias->address == function->address;
	     alias++) {
		size_t length = strlen(alias->name);
		if (strncmp(symbol->name, alias->name, length) == 0 && symbol->name[length] == '.')
			return true;
	}
	return false;
}

/* Removes local labels from sorted symbols, and returns the number of symbols that are left. */
static size_t remove_local_labels(ARRAY(struct function_symbol) functions)
{
	size_t kept = 0, function = 0;
	FOR_EACH(symbol, functions) {
		functions[kept] = *symbol;
		if (is_label_in(&functions[kept], &functions[function]))
			continue;
		function = functions[function].address == symbol->address ? function : kept;
		kept++;
	}
	return kept;
}

static void add_symbols(struct symbol_table *table, const struct function_symbol *best, size_t count)
{
	size_t kept = 1;
	while (kept < MIN(count, ALIAS_LIMIT) && best[kept].size_bytes)
		kept++;
	for (size_t i = 0; i < kept; i++)
		arrput(table->symbols, ((struct table_symbol){ best[i].name, best[i].file, (uint32_t)(kept - i - 1),
		                                               best[i].weak || best[i].indirect, best[i].is_label }));
}

void symbol_table_init(struct symbol_table *table, ARRAY(struct function_symbol) functions)
{
	*table = (struct symbol_table){ 0 };
	keep_files_of_static_functions(functions);
	ARRAY_SORT(functions, compare_best_first);
	uint64_t covered_to = 0;
	for (size_t i = 0, next, count = remove_local_labels(functions); i < count; i = next) {
		const struct function_symbol *best = &functions[i];
		for (next = i + 1; next < count && functions[next].address == best->address;)
			next++;
		/* A symbol without a size is left out if it lies inside a function that has one: it is only a label. */
		uint64_t end = best->address + best->size_bytes;
		if (best->size_bytes)
			ranges_add(&table->sized, best->address, end, arrlenu(table->symbols));
		else if (best->address >= covered_to)
			ranges_add(&table->unsized, best->address, next < count ? functions[next].address : UINT64_MAX,
			           arrlenu(table->symbols));
		covered_to = MAX(covered_to, end);
		add_symbols(table, best, next - i);
	}
	ranges_sort(table->sized);
}

void symbol_table_deinit(struct symbol_table *table)
{
	arrfree(table->symbols);
	arrfree(table->sized);
	arrfree(table->unsized);
}

struct binary *mini_debug_info_open(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Shdr header;
	struct cursor compressed = elf_section_bytes(elf_find_section(elf, ".gnu_debugdata", &header));
	lzma_stream stream = { .next_in = compressed.at,
		               .avail_in = MIN(compressed.left, MINI_DEBUG_INFO_LIMIT_BYTES) };
	if (!compressed.left || lzma_stream_decoder(&stream, MINI_DEBUG_INFO_LIMIT_BYTES, 0) != LZMA_OK)
		return NULL;

	AUTO_ARRAY(uint8_t) bytes = NULL;
	lzma_ret status = LZMA_OK;
	while (status == LZMA_OK && stream.total_out < MINI_DEBUG_INFO_LIMIT_BYTES) {
		arrsetlen(bytes, stream.total_out + (64 << 10));
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = arrlenu(bytes) - stream.total_out;
		status = lzma_code(&stream, LZMA_FINISH);
	}
	struct binary *embedded = NULL;
	if (status == LZMA_STREAM_END)
		error_free(binary_from_bytes(bytes, stream.total_out, &embedded));
	lzma_end(&stream);
	return embedded;
}
