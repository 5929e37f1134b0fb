#include "model/catalog.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "model/row_table.h"

/* The memory that a string uses besides its text: malloc's header, the map entry, and a share of the map's index. */
#define STRING_OVERHEAD_BYTES 64

/* An empty table whose rows are compared by their bytes before `first_other_field`. WHOLE_ROWS() compares all bytes. */
#define ROWS_UP_TO(type, first_other_field)                                                                            \
	((struct row_table){ .row_bytes = sizeof(type), .identity_bytes = offsetof(type, first_other_field) })
#define WHOLE_ROWS(type) ((struct row_table){ .row_bytes = sizeof(type), .identity_bytes = sizeof(type) })

/*
 * A new stack usually adds several consecutive rows, each of which is called from the row before it. Such a row needs
 * no index entry, because it can be found right after its caller's row. Only a row that does not directly follow its
 * caller is indexed, as a branch.
 */
struct stack_branch {
	stack_id caller;
	location_id location;
	stack_id stack;
};

struct interned_string {
	char *key;
};

/* Nothing is ever deleted, so the position of a string or a row in its table is its id. */
struct catalog {
	uint64_t serial;
	MAP(struct interned_string) strings;
	size_t string_bytes;
	ARRAY(struct stack) stacks;
	/* `tables[TABLE_STRINGS]` stays empty, and `tables[TABLE_STACKS]` holds the `struct stack_branch` rows. */
	struct row_table tables[TABLE_END];
	ARRAY(struct revision) revisions;
};

#define ROW(catalog, table, type, id) ((struct type *)(catalog)->tables[table].rows + (id))

thread_id catalog_add_thread(struct catalog *catalog, struct thread thread)
{
	return row_table_intern(&catalog->tables[TABLE_THREADS], &thread);
}

module_id catalog_add_module(struct catalog *catalog, struct module module)
{
	return row_table_intern(&catalog->tables[TABLE_MODULES], &module);
}

function_id catalog_add_function(struct catalog *catalog, struct function function)
{
	function.details.short_name = function.name;
	return row_table_intern(&catalog->tables[TABLE_FUNCTIONS], &function);
}

frame_id catalog_add_frame(struct catalog *catalog, struct frame frame)
{
	return row_table_intern(&catalog->tables[TABLE_FRAMES], &frame);
}

location_id catalog_add_location(struct catalog *catalog, struct location location)
{
	return row_table_intern(&catalog->tables[TABLE_LOCATIONS], &location);
}

stack_id catalog_add_stack(struct catalog *catalog, stack_id caller, location_id location)
{
	stack_id count = (stack_id)arrlenu(catalog->stacks);
	const struct stack *caller_row = &catalog->stacks[caller];
	if (caller + 1 < count) {
		if (caller_row[1].caller == caller && caller_row[1].location == location)
			return caller + 1;
		struct row_table *branches = &catalog->tables[TABLE_STACKS];
		uint32_t number = row_table_intern(branches, &(struct stack_branch){ caller, location, count });
		stack_id found = ((const struct stack_branch *)row_table_at(branches, number))->stack;
		if (found < count)
			return found;
	}
	struct stack stack = { caller, location, MIN(caller_row->depth + 1, UINT16_MAX), caller_row->truncated };
	arrput(catalog->stacks, stack);
	return count;
}

site_id catalog_add_site(struct catalog *catalog, struct site site)
{
	site.details.short_name = site.name;
	return row_table_intern(&catalog->tables[TABLE_SITES], &site);
}

static string_id intern_string(struct catalog *catalog, const char *text)
{
	ptrdiff_t index = map_position(catalog->strings, text);
	if (index >= 0)
		return (string_id)index;
	map_put_entry(catalog->strings, (struct interned_string){ copy_string(text) });
	catalog->string_bytes += strlen(text) + STRING_OVERHEAD_BYTES;
	return (string_id)arrlen(catalog->strings) - 1;
}

string_id catalog_add_bytes(struct catalog *catalog, const char *bytes, size_t length)
{
	static const char ellipsis[] = "…";
	AUTO_FREE char *text = text_printable(bytes, MIN(length, CATALOG_STRING_LIMIT + 1));
	size_t text_length = strlen(text);
	if (text_length > CATALOG_STRING_LIMIT)
		memcpy(text + text_truncated_length(text, text_length, CATALOG_STRING_LIMIT - strlen(ellipsis)),
		       ellipsis, sizeof(ellipsis));
	return intern_string(catalog, text);
}

string_id catalog_add_string(struct catalog *catalog, const char *text)
{
	if (!text)
		return 0;
	ptrdiff_t index = map_position(catalog->strings, text);
	return index >= 0 ? (string_id)index : catalog_add_bytes(catalog, text, strlen(text));
}

function_id catalog_add_named_function(struct catalog *catalog, module_id module, const char *name, const char *file,
                                       struct name_details details)
{
	bool is_kernel = catalog_module(catalog, module)->kind == MODULE_KERNEL;
	AUTO_FREE char *kernel_name = is_kernel ? format_string("%s_[k]", name) : NULL;
	struct function function = { .name = catalog_add_string(catalog, kernel_name ?: name),
		                     .file = catalog_add_string(catalog, file),
		                     .module = module,
		                     .details = details };
	return catalog_add_function(catalog, function);
}

frame_id catalog_add_named_frame(struct catalog *catalog, module_id module, const char *name)
{
	function_id function = catalog_add_named_function(catalog, module, name, NULL, (struct name_details){ 0 });
	return catalog_add_frame(catalog, (struct frame){ .function = function });
}

frame_id catalog_add_unknown_frame(struct catalog *catalog, module_id module, uint64_t address)
{
	const struct module *row = catalog_module(catalog, module);
	if (row->kind == MODULE_KERNEL)
		return catalog_add_named_frame(catalog, module, "[unknown]");
	const char *path = row->path ? catalog_string(catalog, row->path) : "[unknown]";
	AUTO_FREE char *name = format_string("%s+0x%" PRIx64, path_basename(path), address);
	return catalog_add_named_frame(catalog, module, name);
}

static void add_empty_rows(struct catalog *catalog)
{
	intern_string(catalog, "");
	catalog_add_thread(catalog, (struct thread){ 0 });
	catalog_add_module(catalog, (struct module){ 0 });
	catalog_add_function(catalog, (struct function){ 0 });
	catalog_add_frame(catalog, (struct frame){ 0 });
	catalog_add_location(catalog, (struct location){ 0 });
	catalog_add_site(catalog, (struct site){ 0 });
	arrput(catalog->stacks, (struct stack){ 0 });
}

static void add_truncated_root(struct catalog *catalog)
{
	string_id name = catalog_add_string(catalog, "[truncated]");
	function_id function = catalog_add_function(catalog, (struct function){ .name = name });
	frame_id frame = catalog_add_frame(catalog, (struct frame){ .function = function });
	location_id location = catalog_add_location(catalog, (struct location){ .generation = 1, .frame = frame });
	stack_id root = catalog_add_stack(catalog, 0, location);
	catalog->stacks[root].truncated = true;
}

struct catalog *catalog_create(void)
{
	static _Atomic uint64_t created_count;
	struct catalog *catalog = NEW(struct catalog);
	catalog->serial = ++created_count;
	catalog->tables[TABLE_THREADS] = ROWS_UP_TO(struct thread, name);
	catalog->tables[TABLE_MODULES] = ROWS_UP_TO(struct module, symbols);
	catalog->tables[TABLE_FUNCTIONS] = WHOLE_ROWS(struct function);
	catalog->tables[TABLE_FRAMES] = WHOLE_ROWS(struct frame);
	catalog->tables[TABLE_LOCATIONS] = ROWS_UP_TO(struct location, frame);
	catalog->tables[TABLE_STACKS] = ROWS_UP_TO(struct stack_branch, stack);
	catalog->tables[TABLE_SITES] = WHOLE_ROWS(struct site);
	add_empty_rows(catalog);
	add_truncated_root(catalog);
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	map_free_with_keys(catalog->strings);
	for (size_t table = 0; table < TABLE_END; table++)
		row_table_clear(&catalog->tables[table]);
	arrfree(catalog->stacks);
	arrfree(catalog->revisions);
	free(catalog);
}

uint64_t catalog_serial(const struct catalog *catalog)
{
	return catalog->serial;
}

uint32_t catalog_count(const struct catalog *catalog, enum catalog_table table)
{
	if (table == TABLE_STACKS)
		return (uint32_t)arrlenu(catalog->stacks);
	return table == TABLE_STRINGS ? (uint32_t)arrlenu(catalog->strings) : catalog->tables[table].count;
}

size_t catalog_memory_bytes(const struct catalog *catalog)
{
	size_t size_bytes = catalog->string_bytes + arrlenu(catalog->stacks) * sizeof(struct stack) +
	                    arrlenu(catalog->revisions) * sizeof(struct revision);
	for (size_t table = 0; table < TABLE_END; table++)
		size_bytes += row_table_memory_bytes(&catalog->tables[table]);
	return size_bytes;
}

void catalog_drop_stacks(struct catalog *catalog)
{
	arrfree(catalog->stacks);
	row_table_clear(&catalog->tables[TABLE_STACKS]);
}

static void revise(struct catalog *catalog, struct revision row, uint32_t *field, uint32_t value)
{
	if (!row.id || *field == value)
		return;
	*field = value;
	arrput(catalog->revisions, row);
}

void catalog_set_thread_name(struct catalog *catalog, thread_id id, string_id name)
{
	revise(catalog, (struct revision){ TABLE_THREADS, id }, &ROW(catalog, TABLE_THREADS, thread, id)->name, name);
}

void catalog_set_thread_command_line(struct catalog *catalog, thread_id id, string_id command_line)
{
	revise(catalog, (struct revision){ TABLE_THREADS, id }, &ROW(catalog, TABLE_THREADS, thread, id)->command_line,
	       command_line);
}

void catalog_set_module_symbols(struct catalog *catalog, module_id id, enum module_symbols symbols)
{
	revise(catalog, (struct revision){ TABLE_MODULES, id }, &ROW(catalog, TABLE_MODULES, module, id)->symbols,
	       symbols);
}

void catalog_set_module_problem(struct catalog *catalog, module_id id, string_id problem)
{
	revise(catalog, (struct revision){ TABLE_MODULES, id }, &ROW(catalog, TABLE_MODULES, module, id)->problem,
	       problem);
}

void catalog_set_location_frame(struct catalog *catalog, location_id id, frame_id frame)
{
	revise(catalog, (struct revision){ TABLE_LOCATIONS, id }, &ROW(catalog, TABLE_LOCATIONS, location, id)->frame,
	       frame);
}

void catalog_rename_function(struct catalog *catalog, function_id id, string_id name)
{
	ROW(catalog, TABLE_FUNCTIONS, function, id)->name = name;
}

void catalog_rename_site(struct catalog *catalog, site_id id, string_id name)
{
	ROW(catalog, TABLE_SITES, site, id)->name = name;
}

ARRAY(struct revision) catalog_take_revisions(struct catalog *catalog)
{
	return TAKE(catalog->revisions);
}

const char *catalog_string(const struct catalog *catalog, string_id id)
{
	return catalog->strings[id].key;
}

const struct thread *catalog_thread(const struct catalog *catalog, thread_id id)
{
	return ROW(catalog, TABLE_THREADS, thread, id);
}

const struct module *catalog_module(const struct catalog *catalog, module_id id)
{
	return ROW(catalog, TABLE_MODULES, module, id);
}

const struct function *catalog_function(const struct catalog *catalog, function_id id)
{
	return ROW(catalog, TABLE_FUNCTIONS, function, id);
}

const struct frame *catalog_frame(const struct catalog *catalog, frame_id id)
{
	return ROW(catalog, TABLE_FRAMES, frame, id);
}

const struct location *catalog_location(const struct catalog *catalog, location_id id)
{
	return ROW(catalog, TABLE_LOCATIONS, location, id);
}

const struct stack *catalog_stack(const struct catalog *catalog, stack_id id)
{
	return &catalog->stacks[id];
}

const struct site *catalog_site(const struct catalog *catalog, site_id id)
{
	return ROW(catalog, TABLE_SITES, site, id);
}

void catalog_stack_frames(const struct catalog *catalog, stack_id id, ARRAY(frame_id) *frames)
{
	ARRAY_CLEAR(*frames);
	for (; id; id = catalog_stack(catalog, id)->caller) {
		frame_id frame = catalog_location(catalog, catalog_stack(catalog, id)->location)->frame;
		for (; frame; frame = catalog_frame(catalog, frame)->inlined_into)
			arrput(*frames, frame);
	}
	for (ptrdiff_t low = 0, high = arrlen(*frames) - 1; low < high; low++, high--) {
		frame_id swapped = (*frames)[low];
		(*frames)[low] = (*frames)[high];
		(*frames)[high] = swapped;
	}
}

const char *catalog_thread_name(const struct catalog *catalog, thread_id id)
{
	return catalog_string(catalog, catalog_thread(catalog, id)->name);
}

const char *catalog_frame_name(const struct catalog *catalog, frame_id id)
{
	return catalog_string(catalog, catalog_function(catalog, catalog_frame(catalog, id)->function)->name);
}
