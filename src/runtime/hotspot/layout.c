#include "runtime/hotspot/layout.h"

#include "base/memory.h"

enum {
	/* The real tables have about a thousand rows each. */
	ROW_LIMIT = 8192,
	ROWS_PER_READ = 64,
	NAME_BYTES = 96,
	SMALLEST_PAGE_BYTES = 4096,
};

/* VMStructEntry and VMTypeEntry, which have been the same in all 64-bit versions. */
union table_row {
	struct {
		uint64_t type_name, name, type_text;
		int32_t is_static;
		uint64_t offset, address;
	} field;
	struct {
		uint64_t name, parent_name;
		int32_t is_oop, is_integer, is_unsigned;
		uint64_t size_bytes;
	} type;
};

static const struct member {
	size_t offset;
	unsigned first_version, last_version;
	const char *names[3];
} MEMBERS[] = {
#define DESCRIBE_MEMBER(member, first, last, ...) { offsetof(struct vm_layout, member), first, last, { __VA_ARGS__ } },
	VM_LAYOUT_MEMBERS(DESCRIBE_MEMBER)
};

void vm_read_text(struct runtime_host *host, uint64_t address, char *text, size_t size_bytes)
{
	/* The page after a short string may be unmapped. */
	size_t first_bytes = MIN(size_bytes, SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES);
	struct memory_range ranges[] = {
		{ .address = address, .to = text, .size_bytes = first_bytes },
		{ .address = address + first_bytes, .to = text + first_bytes, .size_bytes = size_bytes - first_bytes },
	};
	runtime_read_ranges(host, ranges, 1 + (first_bytes < size_bytes));
	text[size_bytes - 1] = '\0';
}

static uint64_t *member_in(struct vm_layout *layout, const struct member *member)
{
	return (uint64_t *)((char *)layout + member->offset);
}

static void set_member(struct vm_layout *layout, const char *name, uint64_t value)
{
	for (const struct member *member = MEMBERS; member < MEMBERS + COUNT_OF(MEMBERS); member++)
		for (size_t i = 0; i < COUNT_OF(member->names) && member->names[i]; i++)
			if (!strcmp(name, member->names[i]))
				*member_in(layout, member) = value;
}

/* Reads some rows and the two names that each begins with. Returns false at the end of the table. */
static bool read_rows(struct runtime_host *host, uint64_t address, bool has_fields, struct vm_layout *layout)
{
	union table_row rows[ROWS_PER_READ] = { 0 };
	size_t row_bytes = has_fields ? sizeof(rows->field) : sizeof(rows->type);
	struct memory_range ranges[2 * ROWS_PER_READ];
	for (size_t i = 0; i < ROWS_PER_READ; i++)
		ranges[i] = (struct memory_range){ address + i * row_bytes, &rows[i], row_bytes, false };
	runtime_read_ranges(host, ranges, ROWS_PER_READ);

	char names[ROWS_PER_READ][2][NAME_BYTES] = { 0 };
	size_t count = 0, range_count = 0;
	for (; count < ROWS_PER_READ && rows[count].field.type_name; count++) {
		const uint64_t addresses[] = { rows[count].field.type_name, rows[count].field.name };
		for (size_t part = 0; part < 1u + has_fields; part++)
			ranges[range_count++] =
				(struct memory_range){ addresses[part], names[count][part], NAME_BYTES - 1, false };
	}
	runtime_read_ranges(host, ranges, range_count);
	for (size_t i = 0; i < count; i++) {
		const union table_row *row = &rows[i];
		if (has_fields) {
			AUTO_FREE char *name = format_string("%s::%s", names[i][0], names[i][1]);
			set_member(layout, name, row->field.is_static ? row->field.address : row->field.offset);
		} else {
			set_member(layout, names[i][0], row->type.size_bytes);
		}
	}
	return count == ROWS_PER_READ;
}

static void read_table(struct runtime_host *host, uint64_t variable, bool has_fields, struct vm_layout *layout)
{
	union table_row row;
	size_t row_bytes = has_fields ? sizeof(row.field) : sizeof(row.type);
	uint64_t table = runtime_read_word(host, variable);
	for (size_t i = 0; table && i < ROW_LIMIT; i += ROWS_PER_READ)
		if (!read_rows(host, table + i * row_bytes, has_fields, layout))
			break;
}

static void read_tables(struct runtime_host *host, struct vm_tables tables, struct vm_layout *layout)
{
	for (size_t i = 0; i < COUNT_OF(MEMBERS); i++)
		*member_in(layout, &MEMBERS[i]) = ABSENT;
	read_table(host, tables.fields, true, layout);
	read_table(host, tables.types, false, layout);
}

static const char *find_missing_member(struct vm_layout *layout)
{
	for (const struct member *member = MEMBERS; member < MEMBERS + COUNT_OF(MEMBERS); member++)
		if (layout->version >= member->first_version && layout->version <= member->last_version &&
		    *member_in(layout, member) == ABSENT)
			return member->names[0];
	return NULL;
}

enum layout_status vm_layout_read(struct runtime_host *host, struct vm_tables tables, struct vm_layout *layout)
{
	read_tables(host, tables, layout);
	if (!runtime_read_word(host, layout->collected_heap))
		return LAYOUT_NOT_YET;
	/* Constructors fill in the tables, so only a reading that begins after the heap exists is surely complete. */
	layout->version = (unsigned)runtime_read_number(host, layout->major_version, sizeof(uint32_t));
	if (find_missing_member(layout))
		read_tables(host, tables, layout);
	if (!runtime_read_word(host, layout->collected_heap))
		return LAYOUT_NOT_YET;

	if (layout->version < HOTSPOT_OLDEST_VERSION || layout->version > HOTSPOT_NEWEST_VERSION) {
		runtime_notice(host,
		               "this version of HotSpot (%u) is not supported, so its stacks have only native frames "
		               "(spperf reads versions %d to %d)",
		               layout->version, HOTSPOT_OLDEST_VERSION, HOTSPOT_NEWEST_VERSION);
		return LAYOUT_UNSUPPORTED;
	}
	const char *missing = find_missing_member(layout);
	if (missing)
		runtime_notice(host,
		               "this build of HotSpot %u does not describe %s, so its stacks have only native frames",
		               layout->version, missing);
	return missing ? LAYOUT_UNSUPPORTED : LAYOUT_READY;
}

struct vm_flags vm_flags_read(struct runtime_host *host, const struct vm_layout *layout)
{
	struct vm_flags flags = { 0 };
	bool uses_zgc = false, is_generational = layout->version >= 24;
	const struct {
		const char *name;
		bool *value;
	} wanted[] = {
		{ "UseCompressedOops", &flags.has_compressed_oops },
		{ "UseCompressedClassPointers", &flags.has_compressed_classes },
		{ "UseCompactObjectHeaders", &flags.has_compact_headers },
		{ "UseZGC", &uses_zgc },
		{ "ZGenerational", &is_generational },
	};
	size_t count = MIN(runtime_read_word(host, layout->flag_count), ROW_LIMIT);
	size_t row_bytes = MIN(layout->flag_size, NAME_BYTES), size_bytes = count * row_bytes;
	AUTO_FREE uint8_t *rows = NEW_ARRAY(uint8_t, size_bytes + 1);
	AUTO_FREE char *names = NEW_ARRAY(char, (count + 1) * NAME_BYTES);
	AUTO_FREE struct memory_range *ranges = NEW_ARRAY(struct memory_range, count + 1);
	runtime_read(host, runtime_read_word(host, layout->flags), rows, size_bytes);
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct memory_range){ copied_field(rows + i * row_bytes, row_bytes, layout->flag_name, 8),
			                           names + i * NAME_BYTES, NAME_BYTES - 1, false };
	runtime_read_ranges(host, ranges, count);
	for (size_t i = 0; i < count; i++) {
		uint64_t address = copied_field(rows + i * row_bytes, row_bytes, layout->flag_address, 8);
		for (size_t j = 0; j < COUNT_OF(wanted); j++)
			if (!strcmp(names + i * NAME_BYTES, wanted[j].name))
				*wanted[j].value = runtime_read_number(host, address, 1);
	}
	flags.has_shifted_oops = uses_zgc && is_generational;
	return flags;
}
