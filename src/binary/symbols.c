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
#include "binary/operator_new.h"
#include "binary/symbol_names.h"

/*
 * Crafted DWARF or names can make every look-up slow. So a binary has a budget of CPU time, which grows with each
 * address. Once it is used up, look-ups use only the symbol table, and do not demangle. Real binaries stay far below
 * it.
 */
#define BUDGET_NS (20 * NS_PER_SECOND)
#define BUDGET_PER_ADDRESS_NS (2 * NS_PER_MS)

/* For symbols_memory_bytes(): libelf's and libdw's handles with the smaller tables. */
#define FIXED_BYTES (16u << 10)

struct symbols {
	struct debug_search *search;
	struct located_binary file;
	bool skips_dwarf;
	bool loaded;
	/* The binary or its debug file was overwritten or truncated, and a notice has said so. */
	bool has_changed;
	/* For the budget: the thread's CPU clock at its last reading, the time of all look-ups, and their number. */
	uint64_t thread_time_ns, spent_ns, address_count;
	bool is_over_budget;
	enum symbol_quality quality;

	/* The sources of names and lines. A binary may lack any of them. */
	struct located_binary debug_file;
	struct binary *mini_debug_info;
	struct go_table *go;
	struct debug_info *debug_info;
	struct symbol_table table;
	struct plt *plt;
	struct unwind_ranges *unwind_ranges;
	bool has_loaded_dwarf_for_c;

	struct symbol_names names;
	/* Storage for the last result: its frames, and the function's name if we had to make one up. */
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

void symbols_skip_dwarf(struct symbols *symbols)
{
	symbols->skips_dwarf = true;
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
	symbol_names_deinit(&symbols->names);
	arrfree(symbols->frames);
	free(symbols->name);
	unwind_ranges_free(symbols->unwind_ranges);
	plt_free(symbols->plt);
	symbol_table_deinit(&symbols->table);
	debug_info_free(symbols->debug_info);
	go_table_free(symbols->go);
	binary_free(symbols->mini_debug_info);
	located_binary_release(&symbols->debug_file);
	located_binary_release(&symbols->file);
	free(symbols);
}

size_t symbols_memory_bytes(const struct symbols *symbols)
{
	const struct symbol_table *table = &symbols->table;
	return FIXED_BYTES + arrlenu(table->symbols) * sizeof(*table->symbols) +
	       (arrlenu(table->sized) + arrlenu(table->unsized)) * sizeof(struct range) +
	       symbol_names_memory_bytes(&symbols->names) +
	       (symbols->mini_debug_info ? binary_bytes(symbols->mini_debug_info).left : 0) +
	       (symbols->debug_info ? debug_info_memory_bytes(symbols->debug_info) : 0);
}

static void append_functions(const struct binary *binary, ARRAY(struct function_symbol) *functions)
{
	AUTO_ARRAY(struct function_symbol) more = binary ? binary_functions(binary) : NULL;
	FOR_EACH(function, more)
		arrput(*functions, *function);
}

/*
 * The vDSO is stripped, and its exported functions often only jump to the unnamed code that does the work. This adds a
 * symbol with the exported name for each such destination. The symbol is local, so that any real symbol at that address
 * wins. Weak aliases such as `clock_gettime` are made to lose too, so that this name means only libc's function, which
 * calls the vDSO's.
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
		symbols->mini_debug_info = mini_debug_info_open(binary);
	append_functions(symbols->mini_debug_info, &functions);
	if (is_stripped && strcmp(symbols->file.path, "[vdso]") == 0)
		name_vdso_bodies(symbols, &functions);
	symbol_table_init(&symbols->table, functions);
	binary_release_pages(full);
	if (functions)
		symbols->quality = is_stripped && !symbols->mini_debug_info ? QUALITY_EXPORTED : QUALITY_FUNCTIONS;
}

static void load_debug_info(struct symbols *symbols)
{
	const struct located_binary *file = symbols->debug_file.binary ? &symbols->debug_file : &symbols->file;
	if (symbols->skips_dwarf || !binary_has_dwarf(file->binary, DWARF_FOR_NAMES))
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
	bool has_enough = symbols->skips_dwarf ? binary_has_section(binary, ".symtab")
	                                       : binary_has_dwarf(binary, DWARF_FOR_NAMES);
	if (!symbols->debug_file.binary && !symbols->go && !has_enough)
		symbols->debug_file = debug_search_for(symbols->search, &symbols->file);
	symbols->unwind_ranges = unwind_ranges_create(binary);
	load_symbol_table(symbols);
	symbols->plt = plt_create(binary);
	if (symbols->go)
		symbols->quality = QUALITY_LINES;
	else
		load_debug_info(symbols);
}

/*
 * Whether the binary and its debug file are unchanged. Adds a notice the first time that they are not. Call it after
 * reading from them, since only that shows that what was read can be trusted.
 */
static bool is_intact(struct symbols *symbols)
{
	const struct located_binary *files[] = { &symbols->file, &symbols->debug_file };
	for (size_t i = 0; i < COUNT_OF(files) && !symbols->has_changed; i++) {
		if (!files[i]->binary || binary_is_intact(files[i]->binary))
			continue;
		debug_search_add_notice(
			symbols->search,
			"%s was overwritten or truncated during the recording, so some of its code has no "
			"names (give the old build to --debug-dir)",
			files[i]->path);
		symbols->has_changed = true;
	}
	return !symbols->has_changed;
}

enum symbol_quality symbols_quality(struct symbols *symbols)
{
	load(symbols);
	return symbols->has_changed ? QUALITY_NONE : symbols->quality;
}

/*
 * The best symbol of the function that contains the address, or NULL.
 *
 * A symbol without a size always covers its own address. If an .eh_frame entry reaches past the symbol's start, the
 * symbol covers the address only if that entry contains both. Otherwise it extends to the next symbol, but only in a
 * full symbol table, where no unnamed function can lie between the two. A symbol in the middle of an entry that starts
 * with a symbol is only a label in that function.
 */
static const struct table_symbol *find_symbol(struct symbols *symbols, uint64_t address)
{
	const struct symbol_table *table = &symbols->table;
	const struct range *symbol = ranges_find(table->sized, address);
	if (symbol)
		return &table->symbols[symbol->value];
	symbol = ranges_find(table->unsized, address);
	if (!symbol)
		return NULL;
	struct range function = unwind_ranges_find_before(symbols->unwind_ranges, address);
	const struct range *first = address < function.end ? ranges_find(table->unsized, function.start) : NULL;
	if (first && first->start == function.start && table->symbols[symbol->value].is_label)
		symbol = first;
	bool is_covered = function.end > symbol->start
	                          ? function.start <= symbol->start && address < function.end
	                          : symbols->quality >= QUALITY_FUNCTIONS && symbol->end != UINT64_MAX;
	return is_covered || address == symbol->start ? &table->symbols[symbol->value] : NULL;
}

/* Takes ownership of `name`, and keeps it until the next name is stored. */
static const char *store_name(struct symbols *symbols, char *name)
{
	free(symbols->name);
	symbols->name = name;
	return name;
}

static struct source_chain chain_of(const struct symbols *symbols, bool named)
{
	return (struct source_chain){ .frames = symbols->frames, .count = arrlenu(symbols->frames), .named = named };
}

static struct source_chain unnamed_chain(struct symbols *symbols, uint64_t address)
{
	char *name = format_string("%s+0x%" PRIx64, path_basename(symbols->file.path), address);
	ARRAY_CLEAR(symbols->frames);
	arrput(symbols->frames, ((struct source_frame){ .function = store_name(symbols, name) }));
	return chain_of(symbols, false);
}

static struct source_chain resolve_plt(struct symbols *symbols, const struct plt_entry *entry)
{
	const struct table_symbol *resolver = entry->resolver ? find_symbol(symbols, entry->resolver) : NULL;
	const char *symbol = resolver ? resolver->name : entry->name;
	if (!symbol)
		return unnamed_chain(symbols, entry->address);
	AUTO_FREE char *function = symbols->is_over_budget ? format_string("%.4096s", symbol) : demangle(symbol);
	const char *name = store_name(symbols, format_string("%s@plt", function));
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

	const struct table_symbol *symbol = find_symbol(symbols, address);
	/* Go's table does not cover this function, so it is C code. Only such code needs a Go program's DWARF. */
	if (symbols->go && symbol && !symbols->has_loaded_dwarf_for_c) {
		symbols->has_loaded_dwarf_for_c = true;
		load_debug_info(symbols);
	}
	struct debug_info_function described = { 0 };
	if (symbols->debug_info && !symbols->is_over_budget)
		described = debug_info_resolve(symbols->debug_info, address, &symbols->frames);
	if (!arrlen(symbols->frames))
		arrput(symbols->frames, ((struct source_frame){ 0 }));
	if (symbol && symbols->is_over_budget)
		symbols->frames[0].function = store_name(symbols, format_string("%.4096s", symbol->name));
	else if (symbol)
		symbol_names_apply(&symbols->names, symbol, symbols->debug_info, described, &symbols->frames[0]);
	if (symbols->frames[0].function && *symbols->frames[0].function)
		return chain_of(symbols, true);

	struct range function = unwind_ranges_find_before(symbols->unwind_ranges, address);
	if (address < function.end && looks_like_operator_new(symbols->file.binary, symbols->plt, function)) {
		symbols->frames[0].function = RECOGNIZED_OPERATOR_NEW;
		return chain_of(symbols, true);
	}
	return unnamed_chain(symbols, address < function.end ? function.start : address);
}

static void charge_to_budget(struct symbols *symbols, uint64_t elapsed_ns)
{
	/*
	 * The elapsed time includes any time for which the thread was preempted or blocked. Its CPU clock does not, but
	 * costs a system call, so it is read only after a slow look-up.
	 */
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
	                        "symbolizing %s took too long, so the rest of its code has mangled names and no lines",
	                        symbols->file.path);
}

struct source_chain symbols_resolve(struct symbols *symbols, uint64_t address)
{
	if (!is_intact(symbols))
		return unnamed_chain(symbols, address);
	load(symbols);
	uint64_t started_ns = monotonic_ns();
	struct source_chain chain = resolve(symbols, address);
	charge_to_budget(symbols, monotonic_ns() - started_ns);
	return is_intact(symbols) ? chain : unnamed_chain(symbols, address);
}

char *symbols_describe_folding(const struct symbols *symbols)
{
	if (!symbols->names.folded_example)
		return NULL;
	return format_string("in %s, different functions share their machine code, such as %s, so all their calls are "
	                     "shown under one of the names (identical code folding)",
	                     symbols->file.path, symbols->names.folded_example);
}
