#include "recording/definitions.h"

#include "base/map.h"
#include "base/text.h"
#include "model/marker_function.h"
#include "recording/tables.h"

/* In `ids`: the row has been parsed, but not yet imported. */
#define ID_STAGED UINT32_MAX

/*
 * The most notices that are read from one segment. It is more than a recorder writes, and bounds the time that a forged
 * file can cost.
 */
#define NOTICE_LIMIT 1000

/* The format allows a stack to be defined again, though no recorder does so. A segment with this many is malformed. */
#define REWRITTEN_STACK_LIMIT 65536

/* Marks a generation that is derived from a frame's id. The generations that a recorder assigns are all lower. */
#define GENERATION_FROM_FRAME (UINT32_C(1) << 31)

static uint64_t next_value(struct cursor *cursor, uint64_t *previous)
{
	return *previous += unzigzag(cursor_varint(cursor));
}

/*
 * Grows the table's arrays to hold `id`. Returns false if the id is invalid, or would skip more ids than are allowed.
 */
static bool reserve_id(struct definitions *definitions, enum catalog_table table, uint64_t id)
{
	size_t count = arrlenu(definitions->ids[table]);
	if (id < count)
		return id != 0;
	if (!id || id >= ID_STAGED || id - count > *definitions->spare_ids)
		return false;
	*definitions->spare_ids -= id - count;
	size_t added = id + 1 - count;
	memset(arraddnptr(definitions->ids[table], added), 0, added * sizeof(uint32_t));
	if (table != TABLE_STRINGS && table != TABLE_STACKS)
		arrsetlen(definitions->rows[table], (id + 1) * table_layouts[table].row_bytes);
	return true;
}

static bool parse_strings(struct definitions *definitions, ARRAY(const uint32_t) ids, struct cursor record)
{
	FOR_EACH(id, ids) {
		struct cursor text = cursor_block(&record);
		if (record.failed)
			return false;
		definitions->ids[TABLE_STRINGS][*id] =
			catalog_add_bytes(definitions->catalog, (const char *)text.at, text.left);
	}
	return true;
}

static bool parse_columns(struct definitions *definitions, enum catalog_table table, ARRAY(const uint32_t) ids,
                          struct cursor record)
{
	const struct table_layout *layout = &table_layouts[table];
	for (const struct column_layout *column = layout->columns; column < layout->columns + layout->column_count;
	     column++) {
		uint64_t value = 0;
		bool is_absent = column->is_optional && !record.left;
		FOR_EACH(id, ids) {
			if (!is_absent)
				next_value(&record, &value);
			if (column->size_bytes < sizeof(value) && value > UINT32_MAX)
				cursor_fail(&record);
			memcpy(definitions->rows[table] + *id * layout->row_bytes + column->offset, &value,
			       column->size_bytes);
		}
	}
	FOR_EACH(id, ids)
		definitions->ids[table][*id] = record.failed ? 0 : ID_STAGED;
	return !record.failed;
}

static size_t required_column_count(const struct table_layout *layout)
{
	size_t count = layout->column_count;
	while (count && layout->columns[count - 1].is_optional)
		count--;
	return count;
}

/* Parses the ids at the start of a record, and appends them to `*ids`. */
static bool parse_ids(struct definitions *definitions, enum catalog_table table, struct cursor *record,
                      ARRAY(uint32_t) *ids)
{
	uint64_t id = 0, count = cursor_varint(record);
	/*
	 * Each row takes at least a byte for its id and for each column. Checking that keeps a short record from
	 * causing a large allocation.
	 */
	if (count > record->left / (1 + MAX(required_column_count(&table_layouts[table]), 1)))
		return false;
	while (count--) {
		next_value(record, &id);
		if (record->failed || !reserve_id(definitions, table, id))
			return false;
		arrput(*ids, (uint32_t)id);
	}
	return true;
}

static bool visit_stack_rows(struct definitions *definitions, struct cursor record,
                             bool (*visit)(struct definitions *definitions, uint32_t id, struct stack stack))
{
	AUTO_ARRAY(uint32_t) ids = NULL;
	if (!parse_ids(definitions, TABLE_STACKS, &record, &ids))
		return false;
	struct cursor callers = record;
	for (size_t i = 0; i < arrlenu(ids); i++)
		cursor_varint(&record);
	uint64_t caller = 0, location = 0;
	FOR_EACH(id, ids) {
		next_value(&callers, &caller);
		next_value(&record, &location);
		if (record.failed || caller > UINT32_MAX || location > UINT32_MAX ||
		    !visit(definitions, *id,
		           (struct stack){ .caller = (stack_id)caller, .location = (location_id)location }))
			return false;
	}
	return true;
}

static bool keep_if_rewritten(struct definitions *definitions, uint32_t id, struct stack stack)
{
	if (id > definitions->highest_stack)
		definitions->highest_stack = id;
	else
		map_put(definitions->rewritten, id, stack);
	return arrlen(definitions->rewritten) < REWRITTEN_STACK_LIMIT;
}

static bool parse_rows(struct definitions *definitions, enum catalog_table table, struct cursor record)
{
	if (table == TABLE_STACKS)
		return visit_stack_rows(definitions, record, keep_if_rewritten);
	AUTO_ARRAY(uint32_t) ids = NULL;
	if (!parse_ids(definitions, table, &record, &ids))
		return false;
	return table == TABLE_STRINGS ? parse_strings(definitions, ids, record)
	                              : parse_columns(definitions, table, ids, record);
}

static void parse_notice(struct definitions *definitions, struct cursor record)
{
	if (!record.left || definitions->notice_count++ >= NOTICE_LIMIT)
		return;
	AUTO_FREE char *text = text_printable((const char *)record.at, MIN(record.left, CATALOG_STRING_LIMIT));
	notices_add(definitions->notices, "%s", text);
}

bool definitions_parse(struct definitions *definitions, struct cursor chunk)
{
	while (chunk.left) {
		uint64_t type = cursor_varint(&chunk);
		struct cursor record = cursor_block(&chunk);
		if (chunk.failed)
			return false;
		if (type == DEFINITION_NOTICE)
			parse_notice(definitions, record);
		for (enum catalog_table table = 0; table < TABLE_END; table++) {
			if (type == table_layouts[table].record && !parse_rows(definitions, table, record))
				return false;
		}
	}
	return true;
}

/*
 * Replaces one of the segment's ids with the merged catalog's. Returns false if the id was not 0 and its row is
 * missing.
 */
static bool translate(const struct definitions *definitions, enum catalog_table table, uint32_t *id)
{
	if (!*id)
		return true;
	uint32_t merged = merged_id(definitions->ids[table], arrlenu(definitions->ids[table]), *id);
	*id = merged == ID_STAGED ? 0 : merged;
	return *id != 0;
}

static thread_id import_thread(struct definitions *definitions, struct thread thread, uint64_t start_time_offset)
{
	translate(definitions, TABLE_STRINGS, &thread.name);
	translate(definitions, TABLE_STRINGS, &thread.command_line);
	thread.start_time += start_time_offset;
	thread_id id = catalog_add_thread(definitions->catalog, thread);
	if (thread.command_line)
		catalog_set_thread_command_line(definitions->catalog, id, thread.command_line);
	if (thread.name)
		catalog_set_thread_name(definitions->catalog, id, thread.name);
	else if (!catalog_thread(definitions->catalog, id)->name)
		catalog_set_thread_name(definitions->catalog, id,
		                        catalog_add_string(definitions->catalog, "[unnamed]"));
	return id;
}

static module_id import_module(struct definitions *definitions, struct module module)
{
	if (!translate(definitions, TABLE_STRINGS, &module.path))
		return 0;
	translate(definitions, TABLE_STRINGS, &module.build_id);
	translate(definitions, TABLE_STRINGS, &module.problem);
	module.kind = module.kind < MODULE_KIND_END ? module.kind : MODULE_FILE;
	module.language = module.language < LANGUAGE_END ? module.language : LANGUAGE_NONE;
	module.symbols = MIN(module.symbols, SYMBOLS_END - 1);
	module_id id = catalog_add_module(definitions->catalog, module);
	if (module.symbols > catalog_module(definitions->catalog, id)->symbols)
		catalog_set_module_symbols(definitions->catalog, id, module.symbols);
	if (module.problem)
		catalog_set_module_problem(definitions->catalog, id, module.problem);
	return id;
}

static function_id import_function(struct definitions *definitions, struct function function)
{
	translate(definitions, TABLE_STRINGS, &function.name);
	translate(definitions, TABLE_STRINGS, &function.file);
	translate(definitions, TABLE_MODULES, &function.module);
	translate(definitions, TABLE_STRINGS, &function.details.long_name);
	return function.name ? catalog_add_function(definitions->catalog, function) : 0;
}

static frame_id import_frame(struct definitions *definitions, struct frame frame)
{
	translate(definitions, TABLE_FUNCTIONS, &frame.function);
	if (!frame.function || !translate(definitions, TABLE_FRAMES, &frame.inlined_into))
		return 0;
	if (!translate(definitions, TABLE_STRINGS, &frame.file))
		frame.line = 0;
	size_t depth = 1;
	for (frame_id outer = frame.inlined_into; outer;
	     outer = catalog_frame(definitions->catalog, outer)->inlined_into)
		depth++;
	return depth <= INLINE_DEPTH_LIMIT ? catalog_add_frame(definitions->catalog, frame) : 0;
}

static location_id import_location(struct definitions *definitions, struct location location)
{
	struct catalog *catalog = definitions->catalog;
	bool has_module = translate(definitions, TABLE_MODULES, &location.module);
	translate(definitions, TABLE_FRAMES, &location.frame);
	if (!location.frame && !has_module)
		return 0;
	/* The recorder was killed before it symbolized this location, or the definition of its frame was lost. */
	if (!location.frame)
		location.frame = catalog_add_unknown_frame(catalog, location.module, location.address);

	/*
	 * Different code can have the same address: kernel addresses are all stored as 0, and JIT code may differ
	 * between segments. Such locations are kept distinct by their frames.
	 */
	location_id id = catalog_add_location(catalog, location);
	if (catalog_location(catalog, id)->frame == location.frame)
		return id;
	location.generation = GENERATION_FROM_FRAME | location.frame;
	id = catalog_add_location(catalog, location);
	return catalog_location(catalog, id)->frame == location.frame ? id : 0;
}

static stack_id import_stack(struct definitions *definitions, struct stack stack)
{
	translate(definitions, TABLE_LOCATIONS, &stack.location);
	if (!stack.location)
		return STACK_TRUNCATED;
	if (!translate(definitions, TABLE_STACKS, &stack.caller) ||
	    catalog_stack(definitions->catalog, stack.caller)->depth >= CATALOG_DEPTH_LIMIT)
		stack.caller = STACK_TRUNCATED;
	return catalog_add_stack(definitions->catalog, stack.caller, stack.location);
}

static site_id import_site(struct definitions *definitions, struct site site)
{
	translate(definitions, TABLE_STRINGS, &site.file);
	translate(definitions, TABLE_STRINGS, &site.details.long_name);
	translate(definitions, TABLE_LOCATIONS, &site.marker);
	if (!translate(definitions, TABLE_STRINGS, &site.name))
		return 0;
	return catalog_add_site(definitions->catalog, marker_function_apply(definitions->catalog, site));
}

static uint32_t import_row(struct definitions *definitions, enum catalog_table table, uint32_t id,
                           uint64_t start_time_offset)
{
	const void *row = definitions->rows[table] + id * table_layouts[table].row_bytes;
	switch (table) {
	case TABLE_THREADS:
		return import_thread(definitions, *(const struct thread *)row, start_time_offset);
	case TABLE_MODULES:
		return import_module(definitions, *(const struct module *)row);
	case TABLE_FUNCTIONS:
		return import_function(definitions, *(const struct function *)row);
	case TABLE_FRAMES:
		return import_frame(definitions, *(const struct frame *)row);
	case TABLE_LOCATIONS:
		return import_location(definitions, *(const struct location *)row);
	default:
		return import_site(definitions, *(const struct site *)row);
	}
}

void definitions_import(struct definitions *definitions, uint64_t start_time_offset)
{
	/* A table's rows refer only to that table and to earlier ones, so the tables can be imported in order. */
	for (enum catalog_table table = TABLE_STRINGS + 1; table < TABLE_END; table++) {
		ARRAY(uint32_t) ids = definitions->ids[table];
		for (uint32_t id = 1; id < arrlenu(ids); id++) {
			if (ids[id] == ID_STAGED)
				ids[id] = import_row(definitions, table, id, start_time_offset);
		}
		arrfree(definitions->rows[table]);
	}
	__attribute__((unused)) AUTO_ARRAY(struct revision) revisions = catalog_take_revisions(definitions->catalog);
}

static bool import_stack_row(struct definitions *definitions, uint32_t id, struct stack stack)
{
	const struct rewritten_stack *rewritten = map_find(definitions->rewritten, id);
	if (rewritten)
		stack = rewritten->value;
	/* A valid stack's caller has a lower id. Any other caller is treated as missing, which rules out cycles. */
	if (stack.caller >= id)
		stack.caller = STACK_TRUNCATED;
	definitions->ids[TABLE_STACKS][id] = id == STACK_TRUNCATED ? STACK_TRUNCATED : import_stack(definitions, stack);
	return true;
}

bool definitions_import_stacks(struct definitions *definitions, struct cursor chunk)
{
	while (chunk.left) {
		uint64_t type = cursor_varint(&chunk);
		struct cursor record = cursor_block(&chunk);
		if (chunk.failed ||
		    (type == DEFINITION_STACKS && !visit_stack_rows(definitions, record, import_stack_row)))
			return false;
	}
	return true;
}

void definitions_deinit(struct definitions *definitions)
{
	for (size_t table = 0; table < TABLE_END; table++) {
		arrfree(definitions->ids[table]);
		arrfree(definitions->rows[table]);
	}
	map_free(definitions->rewritten);
}
