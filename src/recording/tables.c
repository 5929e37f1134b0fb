#include "recording/tables.h"

#include "base/array.h"

#define COLUMN_LAYOUT(type, field, is_optional)                                                                        \
	{                                                                                                              \
		offsetof(struct type, field), sizeof(((struct type *)0)->field), is_optional                           \
	}
#define COLUMN(type, field) COLUMN_LAYOUT(type, field, false)
#define OPTIONAL_COLUMN(type, field) COLUMN_LAYOUT(type, field, true)

const struct table_layout table_layouts[TABLE_END] = {
	[TABLE_STRINGS] = { .record = DEFINITION_STRINGS },
	[TABLE_THREADS] = { DEFINITION_THREADS,
	                    sizeof(struct thread),
	                    5,
	                    { COLUMN(thread, pid), COLUMN(thread, tid), COLUMN(thread, start_time),
	                      COLUMN(thread, name), OPTIONAL_COLUMN(thread, command_line) } },
	[TABLE_MODULES] = { DEFINITION_MODULES,
	                    sizeof(struct module),
	                    6,
	                    { COLUMN(module, path), COLUMN(module, build_id), COLUMN(module, kind),
	                      COLUMN(module, symbols), OPTIONAL_COLUMN(module, problem),
	                      OPTIONAL_COLUMN(module, language) } },
	[TABLE_FUNCTIONS] = { DEFINITION_FUNCTIONS,
	                      sizeof(struct function),
	                      5,
	                      { COLUMN(function, name), COLUMN(function, file), COLUMN(function, module),
	                        OPTIONAL_COLUMN(function, details.long_name),
	                        OPTIONAL_COLUMN(function, details.flags) } },
	[TABLE_FRAMES] = { DEFINITION_FRAMES,
	                   sizeof(struct frame),
	                   4,
	                   { COLUMN(frame, function), COLUMN(frame, file), COLUMN(frame, line),
	                     COLUMN(frame, inlined_into) } },
	[TABLE_LOCATIONS] = { DEFINITION_LOCATIONS,
	                      sizeof(struct location),
	                      4,
	                      { COLUMN(location, address), COLUMN(location, module), COLUMN(location, generation),
	                        COLUMN(location, frame) } },
	[TABLE_STACKS] = { DEFINITION_STACKS,
	                   sizeof(struct stack),
	                   2,
	                   { COLUMN(stack, caller), COLUMN(stack, location) } },
	[TABLE_SITES] = { DEFINITION_SITES,
	                  sizeof(struct site),
	                  6,
	                  { COLUMN(site, name), COLUMN(site, file), COLUMN(site, line),
	                    OPTIONAL_COLUMN(site, details.long_name), OPTIONAL_COLUMN(site, details.flags),
	                    OPTIONAL_COLUMN(site, marker) } },
};

static const void *find_row(const struct catalog *catalog, enum catalog_table table, uint32_t id)
{
	switch (table) {
	case TABLE_THREADS:
		return catalog_thread(catalog, id);
	case TABLE_MODULES:
		return catalog_module(catalog, id);
	case TABLE_FUNCTIONS:
		return catalog_function(catalog, id);
	case TABLE_FRAMES:
		return catalog_frame(catalog, id);
	case TABLE_LOCATIONS:
		return catalog_location(catalog, id);
	case TABLE_STACKS:
		return catalog_stack(catalog, id);
	default:
		return catalog_site(catalog, id);
	}
}

/*
 * Kernel addresses are stored as 0, because they would reveal the kernel's randomized layout to whoever gets the file.
 */
static bool is_secret(const struct catalog *catalog, enum catalog_table table, uint32_t id, size_t offset)
{
	return table == TABLE_LOCATIONS && offset == offsetof(struct location, address) &&
	       catalog_module(catalog, catalog_location(catalog, id)->module)->kind == MODULE_KERNEL;
}

static void put_difference(ARRAY(uint8_t) *bytes, uint64_t *previous, uint64_t value)
{
	put_varint(bytes, zigzag(value - *previous));
	*previous = value;
}

static void put_column(ARRAY(uint8_t) *bytes, const struct catalog *catalog, enum catalog_table table,
                       struct column_layout column, const uint32_t *ids, size_t count)
{
	uint64_t previous = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;
		if (!is_secret(catalog, table, ids[i], column.offset))
			memcpy(&value, (const char *)find_row(catalog, table, ids[i]) + column.offset,
			       column.size_bytes);
		put_difference(bytes, &previous, value);
	}
}

void put_rows(ARRAY(uint8_t) *bytes, const struct catalog *catalog, enum catalog_table table, const uint32_t *ids,
              size_t count)
{
	const struct table_layout *layout = &table_layouts[table];
	AUTO_ARRAY(uint8_t) body = NULL;
	put_varint(&body, count);
	uint64_t previous = 0;
	for (size_t i = 0; i < count; i++)
		put_difference(&body, &previous, ids[i]);
	for (size_t i = 0; table == TABLE_STRINGS && i < count; i++)
		put_text(&body, catalog_string(catalog, ids[i]));
	for (size_t i = 0; i < layout->column_count; i++)
		put_column(&body, catalog, table, layout->columns[i], ids, count);

	put_varint(bytes, layout->record);
	put_varint(bytes, arrlenu(body));
	put_bytes(bytes, body, arrlenu(body));
}
