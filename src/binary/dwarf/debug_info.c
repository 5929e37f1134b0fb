#include "binary/dwarf/debug_info.h"

#include <dwarf.h>

#include "base/map.h"
#include "binary/dwarf/defined_functions.h"
#include "binary/dwarf/die.h"
#include "binary/dwarf/function_name.h"
#include "binary/dwarf/line_table.h"
#include "binary/dwarf/split_unit.h"

/* libdw caches everything that it parses. We reset it after about this many line rows, of some 60 bytes each. */
#define RESET_AFTER_ROWS 200000
/* What libdw caches for each unit besides its lines (abbreviations, files, and the pages read), as a number of rows. */
#define ROWS_PER_UNIT 2000

/*
 * For debug_info_memory_bytes(): what libdw uses for a line row and for a unit, what we use for a line row, and what a
 * name or a path uses together with its map entry.
 */
#define LIBDW_ROW_BYTES 60
#define LIBDW_UNIT_BYTES 1024
#define ROW_BYTES 16
#define NAME_BYTES 160

/* The most ranges in one index. Many DIEs can share one range list, so the file's size does not bound their number. */
#define RANGE_LIMIT (1 << 22)

/* A function, or a call that was inlined into it. */
struct inline_scope {
	Dwarf_Off die;
	/* The index of the scope into which this one was inlined. The function itself is scope 0. */
	uint32_t parent;
	uint32_t call_file, call_line;
	/* The index of the scope's function in `known`, plus 1. It is 0 until the function has been looked up. */
	uint32_t known;
};

struct dwarf_function {
	Dwarf_Off die;
	/* The function's scopes, and their address ranges, whose values index `scopes`. NULL until load_function(). */
	ARRAY(struct inline_scope) scopes;
	ARRAY(struct range) inlined;
};

struct dwarf_unit {
	Dwarf_Off die;
	bool loaded;
	struct split_unit *split;
	struct line_table lines;
	ARRAY(struct dwarf_function) functions;
	ARRAY(struct range) function_ranges;
	/*
	 * When a linker discards a function, it sets that function's address in the DWARF to 0. The function's line
	 * rows then overlap those of real code at low addresses. No line is trusted up to this address, the end of the
	 * longest such function.
	 */
	uint64_t dropped_code_end;
};

/*
 * The cached names and defining file of a function. The key is the address in memory of the function's abstract DIE,
 * which all inlined calls of that function refer to.
 */
struct known_function {
	void *key;
	struct dwarf_names names;
	const char *file;
};

struct debug_info {
	struct dwarf_view *view;
	struct split_dwarf split_dwarf;
	ARRAY(struct dwarf_unit) units;
	ARRAY(struct range) unit_ranges;
	MAP(struct interned_path) paths;
	MAP(struct known_function) known;
	struct die_index dies;
	struct defined_functions defined;
	/* How much libdw has cached since it was last reset, counted in line rows. */
	size_t cached_rows;
	/* The memory used by the units and functions that have been loaded. */
	size_t loaded_bytes;
};

/* The unit or function that a die_walk() visitor fills in. */
struct die_walk_context {
	struct dwarf_unit *unit;
	struct dwarf_function *function;
	bool is_rust;
};

/*
 * Appends a DIE's address ranges, each with `value`. Leaves out those that start at 0 or 1, which is how linkers mark
 * discarded code, and returns the highest end of any such range, or 0.
 */
static uint64_t add_ranges(const struct split_unit *split, Dwarf_Die *die, uint32_t value, ARRAY(struct range) *ranges)
{
	size_t first = arrlenu(*ranges), kept = first;
	if (first >= RANGE_LIMIT)
		return 0;
	Dwarf_Addr base, start, end;
	if (split)
		split_unit_ranges(split, die, value, ranges);
	for (ptrdiff_t at = 0;
	     !split && arrlen(*ranges) < RANGE_LIMIT && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		ranges_add(ranges, start, end, value);

	uint64_t dropped_end = 0;
	for (size_t i = first; i < arrlenu(*ranges); i++) {
		if ((*ranges)[i].start > 1)
			(*ranges)[kept++] = (*ranges)[i];
		else
			dropped_end = MAX(dropped_end, (*ranges)[i].end);
	}
	if (*ranges)
		arrsetlen(*ranges, kept);
	return dropped_end;
}

static void index_units(struct debug_info *info)
{
	Dwarf *dwarf = dwarf_view_handle(info->view);
	size_t header_bytes;
	for (Dwarf_Off at = 0, next; dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0; at = next) {
		Dwarf_Die die;
		size_t range_count = arrlenu(info->unit_ranges);
		if (dwarf_offdie(dwarf, at + header_bytes, &die))
			add_ranges(NULL, &die, arrlenu(info->units), &info->unit_ranges);
		if (arrlenu(info->unit_ranges) > range_count)
			arrput(info->units, ((struct dwarf_unit){ .die = at + header_bytes }));
	}
	ranges_sort(info->unit_ranges);
	binary_release_pages(dwarf_view_binary(info->view));
}

struct debug_info *debug_info_open(struct debug_search *search, const struct located_binary *file)
{
	struct dwarf_view *view = dwarf_view_open(file->binary, DWARF_FOR_NAMES);
	if (!view && !binary_is_32_bit(file->binary))
		debug_search_add_notice(search, "the DWARF in %s cannot be read, so its code has no source lines",
		                        file->path);
	if (!view)
		return NULL;
	AUTO(binary_free) struct binary *shared = debug_search_for_shared(search, file);
	if (shared)
		dwarf_view_set_shared(view, dwarf_view_open(shared, DWARF_FOR_NAMES));

	struct debug_info *info = NEW(struct debug_info);
	info->view = view;
	info->split_dwarf = (struct split_dwarf){ .search = search, .owner = file, .skeletons = view };
	index_units(info);
	if (info->units)
		return info;
	debug_info_free(info);
	return NULL;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	FOR_EACH(unit, info->units) {
		FOR_EACH(function, unit->functions) {
			arrfree(function->scopes);
			arrfree(function->inlined);
		}
		arrfree(unit->functions);
		arrfree(unit->function_ranges);
		line_table_deinit(&unit->lines);
		split_unit_free(unit->split);
	}
	FOR_EACH(known, info->known)
		dwarf_names_deinit(&known->names);
	map_free(info->known);
	die_index_clear(&info->dies);
	defined_functions_deinit(&info->defined);
	map_free_with_keys(info->paths);
	arrfree(info->units);
	arrfree(info->unit_ranges);
	split_dwarf_deinit(&info->split_dwarf);
	dwarf_view_free(info->view);
	free(info);
}

size_t debug_info_memory_bytes(const struct debug_info *info)
{
	return dwarf_view_memory_bytes(info->view) + info->loaded_bytes + info->cached_rows * LIBDW_ROW_BYTES +
	       arrlenu(info->units) * (sizeof(struct dwarf_unit) + LIBDW_UNIT_BYTES) +
	       arrlenu(info->unit_ranges) * sizeof(struct range) + info->dies.child_count * sizeof(void *) +
	       (2 * arrlenu(info->known) + arrlenu(info->paths)) * NAME_BYTES;
}

static Dwarf_Die *die_at(const struct debug_info *info, const struct dwarf_unit *unit, Dwarf_Off offset, Dwarf_Die *die)
{
	return dwarf_offdie(dwarf_view_handle(unit->split ? split_unit_view(unit->split) : info->view), offset, die);
}

/*
 * Collects a unit's functions. Types are usually not entered, because a class only declares its methods and the
 * definitions lie outside it. The exceptions are types inside a function, and all types in Rust.
 */
static bool visit_for_functions(void *context, Dwarf_Die *die, uint32_t *inside_function)
{
	struct die_walk_context *walk = context;
	struct dwarf_unit *unit = walk->unit;
	int tag = dwarf_tag(die);
	if (tag != DW_TAG_subprogram)
		return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block ||
		       ((*inside_function || walk->is_rust) &&
		        (tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
		         tag == DW_TAG_enumeration_type));

	size_t range_count = arrlenu(unit->function_ranges);
	uint64_t dropped_end = add_ranges(unit->split, die, arrlenu(unit->functions), &unit->function_ranges);
	unit->dropped_code_end = MAX(unit->dropped_code_end, dropped_end);
	if (arrlenu(unit->function_ranges) > range_count)
		arrput(unit->functions, ((struct dwarf_function){ .die = dwarf_dieoffset(die) }));
	*inside_function = true;
	return true;
}

/*
 * How many lines lie between a function's declaration and the latest line at either end of its code. UINT32_MAX if
 * those lines cannot be the function's.
 */
static uint32_t distance_to_lines(struct debug_info *info, const struct dwarf_unit *unit, const struct range *range)
{
	Dwarf_Die die;
	int declared = 0;
	if (!die_at(info, unit, unit->functions[range->value].die, &die) || dwarf_decl_line(&die, &declared) != 0)
		return UINT32_MAX;
	const char *file = NULL;
	uint32_t first = 0, last = 0;
	line_table_find(&unit->lines, range->start, &file, &first);
	line_table_find(&unit->lines, range->end - 1, &file, &last);
	return MAX(first, last) >= (uint32_t)declared ? MAX(first, last) - (uint32_t)declared : UINT32_MAX;
}

/*
 * When a linker folds identical functions, the DWARF may describe each of them at the same addresses. The line table
 * keeps the rows of only one, so this gives the addresses to the function that those rows belong to.
 */
static void choose_among_folded(struct debug_info *info, struct dwarf_unit *unit)
{
	ARRAY(struct range) ranges = unit->function_ranges;
	for (size_t i = 1; i < arrlenu(ranges); i++)
		if (ranges[i - 1].start == ranges[i].start && ranges[i - 1].end == ranges[i].end &&
		    distance_to_lines(info, unit, &ranges[i - 1]) < distance_to_lines(info, unit, &ranges[i]))
			ranges[i].value = ranges[i - 1].value;
}

static void load_unit(struct debug_info *info, struct dwarf_unit *unit)
{
	unit->loaded = true;
	Dwarf_Die root;
	if (!die_at(info, unit, unit->die, &root))
		return;
	size_t row_count = line_table_init(&unit->lines, &root, &info->paths);
	info->cached_rows += ROWS_PER_UNIT + row_count;
	info->loaded_bytes += row_count * ROW_BYTES;
	unit->split = split_unit_open(&info->split_dwarf, &root);
	if (unit->split && !die_at(info, unit, split_unit_root(unit->split), &root))
		return;
	struct die_walk_context walk = { .unit = unit, .is_rust = dwarf_srclang(&root) == DW_LANG_Rust };
	die_walk(&root, false, visit_for_functions, &walk);
	ranges_sort(unit->function_ranges);
	choose_among_folded(info, unit);
	info->loaded_bytes += arrlenu(unit->function_ranges) * (sizeof(struct range) + sizeof(struct dwarf_function));
	if (unit->split)
		binary_release_pages(dwarf_view_binary(split_unit_view(unit->split)));
}

static bool visit_for_calls(void *context, Dwarf_Die *die, uint32_t *parent)
{
	struct die_walk_context *walk = context;
	struct dwarf_function *function = walk->function;
	int tag = dwarf_tag(die);
	if (tag != DW_TAG_inlined_subroutine)
		return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
	struct inline_scope scope = { .die = dwarf_dieoffset(die),
		                      .parent = *parent,
		                      .call_file = die_number(die, DW_AT_call_file),
		                      .call_line = die_number(die, DW_AT_call_line) };
	*parent = arrlenu(function->scopes);
	arrput(function->scopes, scope);
	add_ranges(walk->unit->split, die, *parent, &function->inlined);
	return true;
}

static void load_function(struct debug_info *info, struct dwarf_unit *unit, struct dwarf_function *function)
{
	arrput(function->scopes, ((struct inline_scope){ .die = function->die }));
	struct die_walk_context walk = { .unit = unit, .function = function };
	Dwarf_Die die;
	if (die_at(info, unit, function->die, &die))
		die_walk(&die, 0, visit_for_calls, &walk);
	ranges_sort(function->inlined);
	info->loaded_bytes += arrcap(function->scopes) * sizeof(struct inline_scope) +
	                      arrcap(function->inlined) * sizeof(struct range);
}

/*
 * The file that defines a function. After link-time optimization or dwz, the DIE with DW_AT_decl_file can be in another
 * unit, and its file number then refers to that unit's file table.
 */
static const char *defining_file(struct debug_info *info, const struct dwarf_unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	Dwarf_Die other_unit;
	if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &found), &number) != 0)
		return NULL;
	if (found.cu == die->cu)
		return line_table_file(&unit->lines, number);
	if (!dwarf_cu_die(found.cu, &other_unit, NULL, NULL, NULL, NULL, NULL, NULL))
		return NULL;
	return unit_file(&other_unit, number, &info->paths);
}

/* The result is valid until the next call. It has no names if the DWARF cannot be read. */
static const struct known_function *look_up_function(struct debug_info *info, const struct dwarf_unit *unit,
                                                     struct inline_scope *scope)
{
	static const struct known_function unknown;
	if (scope->known)
		return &info->known[scope->known - 1];
	Dwarf_Die die, origin, definition;
	if (!die_at(info, unit, scope->die, &die))
		return &unknown;
	Dwarf_Attribute found;
	void *key =
		dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &found), &origin) ? origin.addr : die.addr;
	if (!map_contains(info->known, key)) {
		struct dwarf_names names = dwarf_names_of(&info->dies, &die, &definition);
		map_put_entry(info->known,
		              (struct known_function){ key, names, defining_file(info, unit, &definition) });
	}
	scope->known = (uint32_t)map_position(info->known, key) + 1;
	return &info->known[scope->known - 1];
}

static void name_frame(struct source_frame *frame, const struct known_function *function)
{
	frame->function = function->names.name;
	frame->long_name = function->names.long_name;
	frame->function_file = function->file;
	frame->is_static = function->names.is_static;
}

static struct dwarf_function *find_function(struct debug_info *info, struct dwarf_unit *unit, uint64_t address)
{
	const struct range *range = ranges_find(unit->function_ranges, address);
	struct dwarf_function *function = range ? &unit->functions[range->value] : NULL;
	if (function && !function->scopes)
		load_function(info, unit, function);
	return function;
}

struct debug_info_function debug_info_resolve(struct debug_info *info, uint64_t address,
                                              ARRAY(struct source_frame) *frames)
{
	const struct range *range = ranges_find(info->unit_ranges, address);
	if (!range)
		return (struct debug_info_function){ 0 };
	if (info->cached_rows > RESET_AFTER_ROWS) {
		dwarf_view_reset(info->view);
		die_index_clear(&info->dies);
		info->cached_rows = 0;
	}
	struct dwarf_unit *unit = &info->units[range->value];
	if (!unit->loaded)
		load_unit(info, unit);

	struct source_frame frame = { 0 };
	if (address > unit->dropped_code_end)
		line_table_find(&unit->lines, address, &frame.file, &frame.line);
	struct dwarf_function *function = find_function(info, unit, address);
	size_t first = arrlenu(*frames);
	range = function ? ranges_find(function->inlined, address) : NULL;
	for (uint32_t index = range ? range->value : 0; index; index = function->scopes[index].parent) {
		struct inline_scope *scope = &function->scopes[index];
		name_frame(&frame, look_up_function(info, unit, scope));
		if (frame.function)
			arrins(*frames, first, frame);
		frame = (struct source_frame){ .file = line_table_file(&unit->lines, scope->call_file),
			                       .line = scope->call_line };
	}
	struct debug_info_function outermost = { 0 };
	if (function) {
		const struct known_function *known = look_up_function(info, unit, &function->scopes[0]);
		name_frame(&frame, known);
		outermost = (struct debug_info_function){ known->names.symbol, known->names.replaces_symbol };
	}
	arrins(*frames, first, frame);
	return outermost;
}

bool debug_info_may_define(struct debug_info *info, const char *name)
{
	/* libdw caches each unit that the first call reads, so the next look-up resets it. */
	if (!info->defined.is_read)
		info->cached_rows += RESET_AFTER_ROWS;
	return defined_functions_may_have(&info->defined, dwarf_view_handle(info->view), name);
}
