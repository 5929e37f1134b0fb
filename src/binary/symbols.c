#include "binary/symbols.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "binary/demangle.h"
#include "binary/dwarf/debug_info.h"
#include "binary/dwarf/dwarf_view.h"
#include "binary/elf/go_table.h"
#include "binary/elf/stubs.h"
#include "binary/elf/symbol_table.h"
#include "binary/elf/unwind_ranges.h"

/* Crafted DWARF or names can make each look-up slow. Real binaries stay far below this much CPU time. */
#define BUDGET_NS (20 * NS_PER_SECOND)
#define BUDGET_PER_ADDRESS_NS (2 * NS_PER_MS)

/* Estimates: the handles of libelf, libdw and the smaller tables, and one demangled name. */
#define FIXED_BYTES (16u << 10)
#define DEMANGLED_BYTES 160

struct symbols {
	struct debug_search *search;
	struct located_binary file;
	bool loaded, said_changed;
	uint64_t thread_time_ns, spent_ns, address_count;
	bool is_over_budget;
	enum symbol_quality quality;

	/* Any of these may be missing. */
	struct located_binary debug_file;
	struct binary *embedded;
	struct go_table *go;
	struct debug_info *debug_info;
	struct symbol_table table;
	struct plt *plt;
	struct unwind_ranges *unwind_ranges;
	bool has_read_go_dwarf;

	/* By the address of the symbol's name. */
	struct {
		const void *key;
		char *value;
	} * demangled;
	/* The last result. */
	ARRAY(struct source_frame) frames;
	char *name;
};

struct symbols *symbols_create(struct debug_search *search, struct binary *binary, const char *path,
                               struct target_root *root)
{
	struct symbols *symbols = NEW(struct symbols);
	symbols->search = search;
	symbols->file = (struct located_binary){ binary_retain(binary), copy_string(path), target_root_retain(root) };
	return symbols;
}

struct symbols *symbols_from_build_id(struct debug_search *search, const char *build_id, const char *path)
{
	struct located_binary found = debug_search_directories(search, build_id, path);
	if (!found.binary)
		return NULL;
	struct symbols *symbols = symbols_create(search, found.binary, path, NULL);
	symbols->debug_file = found;
	return symbols;
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	for (ptrdiff_t i = 0; i < arrlen(symbols->demangled); i++)
		free(symbols->demangled[i].value);
	map_free(symbols->demangled);
	arrfree(symbols->frames);
	free(symbols->name);
	unwind_ranges_free(symbols->unwind_ranges);
	plt_free(symbols->plt);
	symbol_table_deinit(&symbols->table);
	debug_info_free(symbols->debug_info);
	go_table_free(symbols->go);
	binary_free(symbols->embedded);
	located_binary_release(&symbols->debug_file);
	located_binary_release(&symbols->file);
	free(symbols);
}

size_t symbols_memory_bytes(const struct symbols *symbols)
{
	const struct symbol_table *table = &symbols->table;
	return FIXED_BYTES + arrlenu(table->names) * sizeof(*table->names) +
	       (arrlenu(table->sized) + arrlenu(table->unsized)) * sizeof(struct range) +
	       arrlenu(symbols->demangled) * DEMANGLED_BYTES +
	       (symbols->embedded ? binary_bytes(symbols->embedded).left : 0) +
	       (symbols->debug_info ? debug_info_memory_bytes(symbols->debug_info) : 0);
}

static void append_functions(const struct binary *binary, ARRAY(struct function_symbol) *functions)
{
	AUTO_ARRAY(struct function_symbol) more = binary ? binary_functions(binary) : NULL;
	FOR_EACH(function, more)
		arrput(*functions, *function);
}

/*
 * The vDSO is stripped, and an exported function is often only a jump to the code that does its work. That code gets
 * its name, and as a local symbol gives way to any real one. `clock_gettime` is left to libc, which calls the vDSO's.
 */
static void name_vdso_bodies(struct symbols *symbols, ARRAY(struct function_symbol) *functions)
{
	for (size_t i = 0, count = arrlenu(*functions); i < count; i++) {
		(*functions)[i].local |= (*functions)[i].weak;
		struct function_symbol body = (*functions)[i];
		body.address = jump_destination(symbols->file.binary, &body);
		struct range range = unwind_ranges_find_before(symbols->unwind_ranges, body.address);
		if (body.weak || !range.end || range.start != body.address)
			continue;
		body.size_bytes = range.end - range.start;
		body.local = true;
		arrput(*functions, body);
	}
}

static void load_symbol_table(struct symbols *symbols)
{
	const struct binary *binary = symbols->file.binary, *debug = symbols->debug_file.binary;
	const struct binary *full = debug && binary_has_section(debug, ".symtab") ? debug : binary;
	bool is_stripped = !binary_has_section(full, ".symtab");
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(full);
	if (is_stripped)
		symbols->embedded = embedded_symbols_open(binary);
	append_functions(symbols->embedded, &functions);
	if (is_stripped && strcmp(symbols->file.path, "[vdso]") == 0)
		name_vdso_bodies(symbols, &functions);
	symbol_table_init(&symbols->table, functions);
	binary_release_pages(full);
	if (functions)
		symbols->quality = is_stripped && !symbols->embedded ? QUALITY_EXPORTED : QUALITY_FUNCTIONS;
}

static void load_debug_info(struct symbols *symbols)
{
	const struct located_binary *file = symbols->debug_file.binary ? &symbols->debug_file : &symbols->file;
	if (!binary_has_dwarf(file->binary, DWARF_FOR_NAMES))
		return;
	symbols->debug_info = debug_info_open(symbols->search, file);
	if (symbols->debug_info)
		symbols->quality = QUALITY_LINES;
}

static void load(struct symbols *symbols)
{
	if (symbols->loaded)
		return;
	symbols->loaded = true;
	struct binary *binary = symbols->file.binary;
	if (binary_is_go(binary))
		symbols->go = go_table_open(binary);
	if (!symbols->debug_file.binary && !symbols->go && !binary_has_dwarf(binary, DWARF_FOR_NAMES))
		symbols->debug_file = debug_search_for(symbols->search, &symbols->file);
	symbols->unwind_ranges = unwind_ranges_create(binary);
	load_symbol_table(symbols);
	symbols->plt = plt_create(binary);
	if (symbols->go)
		symbols->quality = QUALITY_LINES;
	else
		load_debug_info(symbols);
}

/* Ask after reading: the result is to be trusted only if the files were still whole then. */
static bool is_intact(struct symbols *symbols)
{
	const struct located_binary *files[] = { &symbols->file, &symbols->debug_file };
	for (size_t i = 0; i < COUNT_OF(files) && !symbols->said_changed; i++) {
		if (!files[i]->binary || binary_is_intact(files[i]->binary))
			continue;
		debug_search_add_notice(
			symbols->search,
			"%s was overwritten or truncated during the recording, so some of its code has no "
			"names (give the old build to --debug-dir)",
			files[i]->path);
		symbols->said_changed = true;
	}
	return !symbols->said_changed;
}

enum symbol_quality symbols_quality(struct symbols *symbols)
{
	load(symbols);
	return symbols->said_changed ? QUALITY_NONE : symbols->quality;
}

/* A symbol without a size is believed as far as unwind data agrees, or else if no unnamed function can lie between. */
static const char *find_symbol(struct symbols *symbols, uint64_t address)
{
	const struct range *symbol = ranges_find(symbols->table.sized, address);
	if (symbol)
		return symbols->table.names[symbol->value];
	symbol = ranges_find(symbols->table.unsized, address);
	if (!symbol)
		return NULL;
	struct range function = unwind_ranges_find_before(symbols->unwind_ranges, address);
	bool believed = function.end > symbol->start
	                        ? function.start <= symbol->start && address < function.end
	                        : symbols->quality >= QUALITY_FUNCTIONS && symbol->end != UINT64_MAX;
	return believed || address == symbol->start ? symbols->table.names[symbol->value] : NULL;
}

static const char *name_of_symbol(struct symbols *symbols, const char *symbol)
{
	const void *key = symbol;
	if (!map_contains(symbols->demangled, key)) {
		char *name = symbols->is_over_budget ? format_string("%.4096s", symbol) : demangle(symbol);
		map_put(symbols->demangled, key, name);
	}
	return map_get(symbols->demangled, key);
}

/* Takes over `name`. */
static const char *keep_name(struct symbols *symbols, char *name)
{
	free(symbols->name);
	symbols->name = name;
	return name;
}

static struct source_chain chain_of(const struct symbols *symbols, bool named)
{
	return (struct source_chain){ .frames = symbols->frames, .count = arrlenu(symbols->frames), .named = named };
}

static struct source_chain unnamed(struct symbols *symbols, uint64_t address)
{
	char *name = format_string("%s+0x%" PRIx64, path_basename(symbols->file.path), address);
	ARRAY_CLEAR(symbols->frames);
	arrput(symbols->frames, ((struct source_frame){ .function = keep_name(symbols, name) }));
	return chain_of(symbols, false);
}

static struct source_chain resolve_plt(struct symbols *symbols, const struct plt_entry *entry)
{
	const char *symbol = entry->resolver ? find_symbol(symbols, entry->resolver) : entry->name;
	if (!symbol)
		return unnamed(symbols, entry->address);
	const char *name = keep_name(symbols, format_string("%s@plt", name_of_symbol(symbols, symbol)));
	arrput(symbols->frames, ((struct source_frame){ .function = name }));
	return chain_of(symbols, true);
}

static struct source_chain resolve(struct symbols *symbols, uint64_t address)
{
	ARRAY_CLEAR(symbols->frames);
	if (symbols->go && !symbols->is_over_budget && go_table_resolve(symbols->go, address, &symbols->frames))
		return chain_of(symbols, true);
	struct plt_entry entry;
	if (plt_find(symbols->plt, address, &entry))
		return resolve_plt(symbols, &entry);

	const char *symbol = find_symbol(symbols, address);
	/* Only the C code in a Go program needs its DWARF. */
	if (symbols->go && symbol && !symbols->has_read_go_dwarf) {
		symbols->has_read_go_dwarf = true;
		load_debug_info(symbols);
	}
	if (symbols->debug_info && !symbols->is_over_budget)
		debug_info_resolve(symbols->debug_info, address, !symbol, &symbols->frames);
	if (!arrlen(symbols->frames))
		arrput(symbols->frames, ((struct source_frame){ 0 }));
	if (symbol)
		symbols->frames[0].function = name_of_symbol(symbols, symbol);
	if (symbols->frames[0].function && *symbols->frames[0].function)
		return chain_of(symbols, true);

	struct range function = unwind_ranges_find_before(symbols->unwind_ranges, address);
	return unnamed(symbols, address < function.end ? function.start : address);
}

static void charge(struct symbols *symbols, uint64_t elapsed_ns)
{
	/* The thread may have been kept waiting. Its own clock tells, but costs a system call. */
	if (elapsed_ns > BUDGET_PER_ADDRESS_NS) {
		uint64_t thread_time_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		elapsed_ns = MIN(elapsed_ns, thread_time_ns - symbols->thread_time_ns);
		symbols->thread_time_ns = thread_time_ns;
	}
	symbols->spent_ns += elapsed_ns;
	if (symbols->is_over_budget ||
	    symbols->spent_ns <= BUDGET_NS + ++symbols->address_count * BUDGET_PER_ADDRESS_NS)
		return;
	symbols->is_over_budget = true;
	debug_search_add_notice(symbols->search,
	                        "naming the code of %s took too long, so the rest has only raw symbols",
	                        symbols->file.path);
}

struct source_chain symbols_resolve(struct symbols *symbols, uint64_t address)
{
	if (!is_intact(symbols))
		return unnamed(symbols, address);
	load(symbols);
	uint64_t started_ns = monotonic_ns();
	struct source_chain chain = resolve(symbols, address);
	charge(symbols, monotonic_ns() - started_ns);
	return is_intact(symbols) ? chain : unnamed(symbols, address);
}
