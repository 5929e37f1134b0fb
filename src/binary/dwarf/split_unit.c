#include "binary/dwarf/split_unit.h"

#include <dwarf.h>

#include "base/array.h"

/* The size of the header of .debug_rnglists in 32-bit DWARF. The table of offsets follows it. */
#define RANGE_LISTS_HEADER_BYTES 12

struct split_unit {
	uint64_t id;
	struct dwarf_view *view;
	Dwarf_Off root;
	Dwarf_Half version;
	uint64_t base_address;
	/* The skeleton file's .debug_addr and, before DWARF 5, its .debug_ranges, each starting at this unit's base. */
	struct cursor addresses, ranges;
};

void split_dwarf_deinit(struct split_dwarf *files)
{
	dwarf_view_free(files->package);
}

/*
 * Takes ownership of `view`, which may be NULL. Keeps it if it has a unit with the wanted id, and frees it otherwise.
 */
static bool use_view_if_it_has_unit(struct split_unit *unit, struct dwarf_view *view)
{
	Dwarf_Die root;
	uint64_t id;
	for (Dwarf_CU *at = NULL;
	     view && dwarf_get_units(dwarf_view_handle(view), at, &at, NULL, NULL, &root, NULL) == 0;) {
		if (dwarf_cu_info(at, &unit->version, NULL, NULL, NULL, &id, NULL, NULL) == 0 && id == unit->id) {
			unit->view = view;
			unit->root = dwarf_dieoffset(&root);
			return true;
		}
	}
	dwarf_view_free(view);
	return false;
}

static bool accept_object(void *unit, struct binary *candidate)
{
	return use_view_if_it_has_unit(unit, dwarf_view_open(candidate, DWARF_FOR_SPLIT_UNITS));
}

static bool accept_package(void *context, struct binary *candidate)
{
	struct split_dwarf *files = context;
	files->package = dwarf_view_open(candidate, DWARF_FOR_SPLIT_UNITS);
	return files->package;
}

/*
 * Looks up a unit's id in a package's hash table, and moves `*index` past the table. Returns the unit's row, counted
 * from 1, or 0 if the package does not have the unit.
 */
static uint64_t find_row(struct cursor *index, uint64_t slot_count, uint64_t id)
{
	struct cursor ids = cursor_over(cursor_bytes(index, 8 * slot_count), 8 * slot_count);
	struct cursor rows = cursor_over(cursor_bytes(index, 4 * slot_count), 4 * slot_count);
	for (uint64_t tried = 0, slot = id; !index->failed && tried < slot_count; tried++, slot += id >> 32 | 1) {
		struct cursor id_at = ids, row_at = rows;
		cursor_bytes(&id_at, 8 * (slot & (slot_count - 1)));
		cursor_bytes(&row_at, 4 * (slot & (slot_count - 1)));
		uint64_t row = cursor_fixed(&row_at, 4);
		if (!row || cursor_fixed(&id_at, 8) == id)
			return row;
	}
	return 0;
}

static int section_of_column(uint32_t version, uint32_t column)
{
	switch (column) {
	case DW_SECT_INFO:
		return SECTION_INFO;
	case DW_SECT_ABBREV:
		return SECTION_ABBREV;
	case DW_SECT_STR_OFFSETS:
		return SECTION_STR_OFFSETS;
	case DW_SECT_RNGLISTS:
		return version == 5 ? SECTION_RNGLISTS : -1;
	default:
		return -1;
	}
}

/*
 * A view of one unit's contributions to the sections of a package, or NULL. The package's .debug_cu_index has a header,
 * a hash table of unit ids, a row that says which section each column is for, a row of offsets for each unit, and then
 * a row of sizes for each unit.
 */
static struct dwarf_view *view_in_package(const struct dwarf_view *package, uint64_t id)
{
	struct cursor index = dwarf_view_section(package, SECTION_CU_INDEX);
	uint32_t version = cursor_fixed(&index, 4);
	uint64_t column_count = cursor_fixed(&index, 4), row_count = cursor_fixed(&index, 4);
	uint64_t row = find_row(&index, cursor_fixed(&index, 4), id);
	if (!row || column_count > 16)
		return NULL;
	struct cursor offsets = index, sizes = index;
	cursor_bytes(&offsets, 4 * column_count * row);
	cursor_bytes(&sizes, 4 * column_count * (row_count + row));

	struct cursor slices[SECTION_COUNT] = { [SECTION_STR] = dwarf_view_section(package, SECTION_STR) };
	for (uint64_t i = 0; i < column_count; i++) {
		int section = section_of_column(version, cursor_fixed(&index, 4));
		uint64_t offset = cursor_fixed(&offsets, 4), size_bytes = cursor_fixed(&sizes, 4);
		if (section < 0)
			continue;
		struct cursor whole = dwarf_view_section(package, section);
		cursor_bytes(&whole, offset);
		if (size_bytes <= whole.left)
			slices[section] = cursor_over(whole.at, size_bytes);
	}
	return dwarf_view_of_slices(package, slices);
}

static bool find_in_package(struct split_dwarf *files, struct split_unit *unit)
{
	if (!files->has_searched_for_package) {
		AUTO_FREE char *path = format_string("%s.dwp", files->owner->path);
		debug_search_for_split(files->search, files->owner, path, accept_package, files);
		files->has_searched_for_package = true;
	}
	return files->package && use_view_if_it_has_unit(unit, view_in_package(files->package, unit->id));
}

/*
 * Reads an attribute that is an offset into another section, or gives 0. dwarf_formudata() would reject
 * DW_FORM_sec_offset, because it checks the offset against a section that this view does not have.
 */
static uint64_t offset_of(Dwarf_Attribute *attribute)
{
	Dwarf_Word value = 0;
	if (attribute && dwarf_whatform(attribute) == DW_FORM_sec_offset)
		memcpy(&value, attribute->valp, 4);
	else
		dwarf_formudata(attribute, &value);
	return value;
}

static struct cursor skeleton_section_from(const struct split_dwarf *files, enum dwarf_section section,
                                           Dwarf_Attribute *base)
{
	struct cursor bytes = dwarf_view_section(files->skeletons, section);
	cursor_bytes(&bytes, offset_of(base));
	return bytes;
}

struct split_unit *split_unit_open(struct split_dwarf *files, Dwarf_Die *skeleton)
{
	Dwarf_Attribute found;
	const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &found)
	                                            ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &found));
	AUTO_FREE struct split_unit *unit = NEW(struct split_unit);
	if (!name || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &unit->id, NULL, NULL) != 0)
		return NULL;
	const char *directory = name[0] == '/' ? NULL : dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &found));
	AUTO_FREE char *path =
		directory ? format_string("%.4096s/%.4096s", directory, name) : format_string("%.4096s", name);
	if (!find_in_package(files, unit) &&
	    !debug_search_for_split(files->search, files->owner, path, accept_object, unit)) {
		if (!files->has_reported_missing)
			debug_search_add_notice(
				files->search,
				"%s is missing or from another build, so calls inlined in %s are not shown", path,
				files->owner->path);
		files->has_reported_missing = true;
		return NULL;
	}

	dwarf_lowpc(skeleton, &unit->base_address);
	unit->addresses = skeleton_section_from(files, SECTION_ADDR,
	                                        dwarf_attr(skeleton, DW_AT_addr_base, &found)
	                                                ?: dwarf_attr(skeleton, DW_AT_GNU_addr_base, &found));
	unit->ranges =
		skeleton_section_from(files, SECTION_RANGES, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &found));
	return TAKE(unit);
}

void split_unit_free(struct split_unit *unit)
{
	if (unit)
		dwarf_view_free(unit->view);
	free(unit);
}

struct dwarf_view *split_unit_view(const struct split_unit *unit)
{
	return unit->view;
}

Dwarf_Off split_unit_root(const struct split_unit *unit)
{
	return unit->root;
}

/* The address with that index in the unit's part of .debug_addr, or 0. */
static uint64_t address_at(const struct split_unit *unit, uint64_t index)
{
	struct cursor addresses = unit->addresses;
	cursor_bytes(&addresses, 8 * index);
	return cursor_fixed(&addresses, 8);
}

/*
 * A list in .debug_ranges has pairs of offsets from a base address. A pair that starts with -1 sets a new base, and a
 * pair of zeros ends the list.
 */
static void add_dwarf_4_ranges(const struct split_unit *unit, uint64_t offset, uint32_t value,
                               ARRAY(struct range) *ranges)
{
	struct cursor list = unit->ranges;
	cursor_bytes(&list, offset);
	for (uint64_t base = unit->base_address;;) {
		uint64_t start = cursor_fixed(&list, 8), end = cursor_fixed(&list, 8);
		if (!start && !end)
			return;
		if (start == UINT64_MAX)
			base = end;
		else
			ranges_add(ranges, base + start, base + end, value);
	}
}

static void add_dwarf_5_ranges(const struct split_unit *unit, Dwarf_Attribute *attribute, uint32_t value,
                               ARRAY(struct range) *ranges)
{
	struct cursor list = dwarf_view_section(unit->view, SECTION_RNGLISTS);
	uint64_t offset = offset_of(attribute);
	if (dwarf_whatform(attribute) == DW_FORM_rnglistx) {
		struct cursor offsets = list;
		cursor_bytes(&offsets, RANGE_LISTS_HEADER_BYTES + 4 * offset);
		offset = RANGE_LISTS_HEADER_BYTES + cursor_fixed(&offsets, 4);
	}
	cursor_bytes(&list, offset);

	/* A .dwo file has no relocations, so it never uses the kinds of entry that contain an address directly. */
	for (uint64_t base = unit->base_address, start;;) {
		switch (cursor_fixed(&list, 1)) {
		case DW_RLE_base_addressx:
			base = address_at(unit, cursor_varint(&list));
			break;
		case DW_RLE_startx_endx:
			start = address_at(unit, cursor_varint(&list));
			ranges_add(ranges, start, address_at(unit, cursor_varint(&list)), value);
			break;
		case DW_RLE_startx_length:
			start = address_at(unit, cursor_varint(&list));
			ranges_add(ranges, start, start + cursor_varint(&list), value);
			break;
		case DW_RLE_offset_pair:
			start = base + cursor_varint(&list);
			ranges_add(ranges, start, base + cursor_varint(&list), value);
			break;
		default:
			return;
		}
	}
}

void split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, uint32_t value, ARRAY(struct range) *ranges)
{
	Dwarf_Attribute found;
	Dwarf_Word index, size_bytes;
	if (dwarf_attr(die, DW_AT_ranges, &found)) {
		if (unit->version >= 5)
			add_dwarf_5_ranges(unit, &found, value, ranges);
		else
			add_dwarf_4_ranges(unit, offset_of(&found), value, ranges);
	} else if (dwarf_formudata(dwarf_attr(die, DW_AT_low_pc, &found), &index) == 0 &&
	           dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &found), &size_bytes) == 0) {
		ranges_add(ranges, address_at(unit, index), address_at(unit, index) + size_bytes, value);
	}
}
