#include "binary/functions.h"

#include <ctype.h>

#include "base/map.h"
#include "binary/demangle.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/elf.h"

#define SYMBOL_LIMIT (1 << 24)
#define STEM_LIMIT_BYTES 1024

struct seen_address {
	uint64_t key;
};

/*
 * Whether a symbol without a type labels code. Hand-written assembly often gives its functions no type. Names such as
 * `$x` and `.L1` are the assembler's own mapping symbols and local labels, and are not functions.
 */
static bool is_code_label(Elf *elf, const GElf_Sym *symbol, const char *name)
{
	GElf_Shdr header;
	return name[0] != '$' && name[0] != '.' && symbol->st_shndx < SHN_LORESERVE &&
	       gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) && header.sh_flags & SHF_EXECINSTR &&
	       symbol->st_value - header.sh_addr < header.sh_size;
}

static void add_functions(Elf *elf, Elf_Data *table, struct cursor names, ARRAY(struct function_symbol) *functions)
{
	GElf_Sym symbol;
	/* A symbol of type STT_FILE comes before the local symbols of each source file. */
	const char *file = NULL;
	for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
		const char *name =
			symbol.st_name && symbol.st_name < names.left ? (const char *)names.at + symbol.st_name : NULL;
		int type = GELF_ST_TYPE(symbol.st_info);
		if (type == STT_FILE)
			file = name && *name && *name != '<' ? name : NULL;
		if (symbol.st_shndx == SHN_UNDEF || !name)
			continue;
		if (type != STT_FUNC && type != STT_GNU_IFUNC &&
		    !(type == STT_NOTYPE && is_code_label(elf, &symbol, name)))
			continue;
		struct function_symbol function = { .name = name,
			                            .address = symbol.st_value,
			                            .size_bytes = symbol.st_size,
			                            .indirect = type == STT_GNU_IFUNC,
			                            .local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
			                            .weak = GELF_ST_BIND(symbol.st_info) == STB_WEAK };
		function.is_label = function.local && type == STT_NOTYPE && !symbol.st_size;
		function.file = function.local && GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT ? file : NULL;
		arrput(*functions, function);
	}
}

static void add_from_section(Elf *elf, const char *name, ARRAY(struct function_symbol) *functions)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, name, &header);
	if (section && header.sh_size <= SYMBOL_LIMIT * sizeof(GElf_Sym))
		add_functions(elf, elf_getdata(section, NULL), elf_section_bytes(elf_getscn(elf, header.sh_link)),
		              functions);
}

/*
 * The number of dynamic symbols according to a DT_GNU_HASH table, or 0 if the table is damaged. The last symbol ends
 * the chain that starts at the highest bucket value, and the last entry of a chain has its lowest bit set.
 */
static uint64_t count_by_gnu_hash(struct cursor table)
{
	uint64_t bucket_count = cursor_fixed(&table, 4), first_hashed = cursor_fixed(&table, 4);
	uint64_t filter_words = cursor_fixed(&table, 4), last = 0;
	cursor_bytes(&table, 4 + 8 * filter_words);
	for (uint64_t i = 0; i < MIN(bucket_count, SYMBOL_LIMIT) && !table.failed; i++) {
		uint64_t bucket = cursor_fixed(&table, 4);
		last = MAX(last, bucket);
	}
	cursor_bytes(&table, 4 * (last - first_hashed));
	while (!table.failed && last < SYMBOL_LIMIT && !(cursor_fixed(&table, 4) & 1))
		last++;
	return table.failed ? 0 : last + 1;
}

/*
 * Reads the exported functions through the dynamic segment, as the dynamic linker does, for a file that has no section
 * headers.
 */
static void add_from_dynamic_segment(const struct binary *binary, Elf *elf, ARRAY(struct function_symbol) *functions)
{
	struct cursor hash = binary_cursor_at(binary, dynamic_value(binary, elf, DT_HASH));
	uint64_t count = cursor_bytes(&hash, 4)
	                         ? cursor_fixed(&hash, 4)
	                         : count_by_gnu_hash(binary_cursor_at(binary, dynamic_value(binary, elf, DT_GNU_HASH)));
	uint64_t offset;
	if (count && count <= SYMBOL_LIMIT &&
	    binary_file_offset(binary, dynamic_value(binary, elf, DT_SYMTAB), &offset))
		add_functions(elf, elf_getdata_rawchunk(elf, offset, count * sizeof(Elf64_Sym), ELF_T_SYM),
		              binary_cursor_at(binary, dynamic_value(binary, elf, DT_STRTAB)), functions);
}

ARRAY(struct function_symbol) binary_functions(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	ARRAY(struct function_symbol) functions = NULL;
	add_from_section(elf, ".symtab", &functions);
	if (!functions)
		add_from_section(elf, ".dynsym", &functions);
	if (!functions && elf && !elf_nextscn(elf, NULL) && !binary_is_32_bit(binary))
		add_from_dynamic_segment(binary, elf, &functions);
	return functions;
}

/* Whether a mangled name shows internal linkage: an anonymous namespace, or an L before the length of an identifier. */
static bool has_internal_mangling(const char *symbol)
{
	for (const char *at = symbol; (at = strchr(at, 'L')); at++)
		if (isdigit((unsigned char)at[1]))
			return true;
	return strstr(symbol, "_GLOBAL__N_");
}

/* The name of a symbol such as `f.cold` before its first dot, and whether a global function has that name. */
struct symbol_stem {
	char *key;
	bool is_global;
};

static char *stem_of(const struct function_symbol *function)
{
	const char *dot = function->file ? strchr(function->name, '.') : NULL;
	return dot ? format_string("%.*s", (int)MIN(dot - function->name, STEM_LIMIT_BYTES), function->name) : NULL;
}

void keep_files_of_static_functions(ARRAY(struct function_symbol) functions)
{
	MAP(struct symbol_stem) stems = NULL;
	FOR_EACH(function, functions) {
		if (function->file && is_mangled(function->name) && !has_internal_mangling(function->name))
			function->file = NULL;
		AUTO_FREE char *stem = stem_of(function);
		if (stem && !map_contains(stems, stem))
			map_find_or_add(stems, TAKE(stem));
	}
	FOR_EACH(function, functions) {
		struct symbol_stem *known = stems && !function->file ? map_find(stems, function->name) : NULL;
		if (known)
			known->is_global = true;
	}
	FOR_EACH(function, functions) {
		AUTO_FREE char *stem = stem_of(function);
		const struct symbol_stem *known = stem ? map_find(stems, stem) : NULL;
		if (known && known->is_global)
			function->file = NULL;
	}
	map_free_with_keys(stems);
}

static bool equal_ignoring_spaces(const char *left, const char *right)
{
	for (;; left++, right++) {
		left += strspn(left, " ");
		right += strspn(right, " ");
		if (*left != *right || !*left)
			return *left == *right;
	}
}

/*
 * The word is the last identifier before any parameters or template arguments. Mangling abbreviates operators, and also
 * `std` and some of its classes, such as `std::basic_string` and `std::allocator`.
 */
char *function_filter_word(const char *name)
{
	size_t end = strcspn(name, "(<[ "), start = end;
	while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
		start--;
	bool appears_verbatim = !strstr(name, "operator") && !strstr(name, "std::");
	return format_string("%.*s", appears_verbatim ? (int)(end - start) : 0, name + start);
}

bool is_function_fragment(const char *symbol)
{
	return strstr(symbol, ".cold") || strstr(symbol, ".part.") || strstr(symbol, ".__part.");
}

static bool symbol_matches(const char *symbol, const char *name)
{
	if (strcmp(symbol, name) == 0)
		return true;
	if (is_function_fragment(symbol))
		return false;
	AUTO_FREE char *plain = demangle(symbol);
	if (equal_ignoring_spaces(plain, name))
		return true;
	AUTO_FREE char *in_ada = strchr(name, '.') && strstr(symbol, "__") ? demangle_ada(symbol) : NULL;
	if (in_ada && strcmp(in_ada, name) == 0)
		return true;
	AUTO_FREE char *full = strchr(name, '(') ? demangle_with_parameters(symbol) : NULL;
	return full && equal_ignoring_spaces(full, name);
}

ARRAY(struct function_symbol) binary_find_functions(const struct binary *binary, const char *name)
{
	AUTO_ARRAY(struct function_symbol) all = binary_functions(binary);
	AUTO_FREE char *word = function_filter_word(name);
	ARRAY(struct function_symbol) found = NULL;
	MAP(struct seen_address) seen = NULL;
	FOR_EACH(function, all) {
		if (!strstr(function->name, word) || !symbol_matches(function->name, name) ||
		    map_contains(seen, function->address))
			continue;
		map_find_or_add(seen, function->address);
		arrput(found, *function);
	}
	map_free(seen);
	keep_files_of_static_functions(found);
	return found;
}
