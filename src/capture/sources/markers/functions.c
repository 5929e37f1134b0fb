#include "capture/sources/markers/functions.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "binary/demangle.h"

void function_names_deinit(struct function_names *names)
{
	for (ptrdiff_t i = 0; i < arrlen(names->by_file); i++) {
		code_file_release(names->by_file[i].key);
		arrfree(names->by_file[i].value);
	}
	map_free(names->by_file);
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(((const struct function_symbol *)left)->address,
	               ((const struct function_symbol *)right)->address);
}

static const struct function_symbol *find_symbol(struct function_names *names, struct code_file *file, uint64_t address)
{
	if (!map_contains(names->by_file, file)) {
		ARRAY(struct function_symbol) symbols = file->binary ? binary_functions(file->binary) : NULL;
		ARRAY_SORT(symbols, compare_addresses);
		code_file_retain(file);
		map_put(names->by_file, file, symbols);
	}
	struct function_symbol *symbols = map_get(names->by_file, file), wanted = { .address = address };
	return symbols ? bsearch(&wanted, symbols, arrlenu(symbols), sizeof(wanted), compare_addresses) : NULL;
}

char *function_names_find(struct function_names *names, struct processes *processes, uint32_t pid, uint64_t address,
                          uint64_t time_ns)
{
	const struct mapping *mapping = address_space_find(processes_lock(processes, pid), address, time_ns);
	AUTO(code_file_release) struct code_file *file = mapping ? code_file_retain(mapping->file) : NULL;
	uint64_t elf_address = mapping ? address - mapping->region.bias : 0;
	processes_unlock(processes);
	if (!file)
		return copy_string("[unknown]");

	const struct function_symbol *symbol = find_symbol(names, file, elf_address);
	char *name = symbol ? demangle(symbol->name) : NULL;
	if (name && binary_is_intact(file->binary))
		return name;
	free(name);
	return format_string("%s+0x%" PRIx64, path_basename(file->path), elf_address);
}
