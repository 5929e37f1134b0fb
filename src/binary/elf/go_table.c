/* The structures that this file parses are pcHeader, moduledata, _func and inlinedCall in Go's runtime package. */
#include "binary/elf/go_table.h"

#include "base/array.h"
#include "binary/elf/dynamic.h"

#define MAGIC_GO_1_16 0xfffffffa
#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define INLINE_DEPTH_LIMIT 256
#define STEP_LIMIT (1 << 20)
#define SCAN_LIMIT_BYTES (256 << 20)

/* The positions of moduledata's fields, counted in 8-byte words. */
#define MODULE_TEXT 22
#define MODULE_FUNCTION_DATA_1_18 38
#define MODULE_FUNCTION_DATA_1_20 40
#define MODULE_WORDS 41

struct go_table {
	uint32_t magic;
	uint8_t instruction_bytes;
	uint64_t function_count;
	uint64_t text_address;
	/* Go calls these funcnametab, cutab, filetab, pctab, functab and gofunc. */
	struct cursor names, units, files, values, functions, function_data;
};

struct go_function {
	uint64_t entry;
	uint32_t name;
	uint32_t unit;
	uint8_t flags;
	/* Offsets into `values` of this function's pc-value tables (see value_at()), or 0 for a missing table. */
	uint32_t stack_table, file_table, line_table, inline_table;
	struct cursor inline_tree;
};

static struct cursor skip(struct cursor cursor, uint64_t offset)
{
	cursor_bytes(&cursor, offset);
	return cursor;
}

static uint64_t number_at(struct cursor cursor, uint64_t offset, size_t size_bytes)
{
	cursor_bytes(&cursor, offset);
	return cursor_fixed(&cursor, size_bytes);
}

static const char *string_at(struct cursor cursor, uint64_t offset)
{
	cursor_bytes(&cursor, offset);
	const char *text = cursor_string(&cursor);
	return text && *text ? text : NULL;
}

static bool parse_header(struct cursor bytes, struct go_table *table)
{
	struct cursor header = bytes;
	*table = (struct go_table){ .magic = cursor_fixed(&header, 4) };
	uint64_t padding = cursor_fixed(&header, 2);
	table->instruction_bytes = cursor_fixed(&header, 1);
	if ((table->magic != MAGIC_GO_1_16 && table->magic != MAGIC_GO_1_18 && table->magic != MAGIC_GO_1_20) ||
	    padding || (table->instruction_bytes != 1 && table->instruction_bytes != 4) ||
	    cursor_fixed(&header, 1) != 8)
		return false;
	table->function_count = cursor_fixed(&header, 8);
	cursor_bytes(&header, 8);
	if (table->magic != MAGIC_GO_1_16)
		table->text_address = cursor_fixed(&header, 8);
	table->names = skip(bytes, cursor_fixed(&header, 8));
	table->units = skip(bytes, cursor_fixed(&header, 8));
	table->files = skip(bytes, cursor_fixed(&header, 8));
	table->values = skip(bytes, cursor_fixed(&header, 8));
	table->functions = skip(bytes, cursor_fixed(&header, 8));
	return !header.failed && !table->names.failed && table->function_count &&
	       table->function_count < table->functions.left / 8;
}

struct go_table *go_table_from_bytes(struct cursor table, uint64_t text_address, struct cursor function_data)
{
	AUTO_FREE struct go_table *parsed = NEW(struct go_table);
	if (!parse_header(table, parsed))
		return NULL;
	/* A Go 1.16 table has absolute addresses. Later versions have offsets from these two bases. */
	if (parsed->magic != MAGIC_GO_1_16) {
		parsed->text_address = text_address;
		parsed->function_data = function_data;
	}
	return TAKE(parsed);
}

void go_table_free(struct go_table *table)
{
	free(table);
}

/*
 * The runtime's moduledata structure has no symbol in a stripped file. It is recognized by its first two words: a
 * pointer to the function table, and a pointer to the function names inside that table.
 */
static bool starts_module_data(const struct binary *binary, uint64_t first, uint64_t second)
{
	struct go_table table;
	return second - first >= 64 && second - first <= 256 && parse_header(binary_cursor_at(binary, first), &table) &&
	       table.names.at == binary_cursor_at(binary, second).at;
}

/* Searches the writable segments for moduledata. Returns its ELF address, or 0. */
static uint64_t find_module_in_data(const struct binary *binary, Elf *elf)
{
	size_t budget_bytes = SCAN_LIMIT_BYTES;
	GElf_Phdr header;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type != PT_LOAD || !(header.p_flags & PF_W))
			continue;
		struct cursor data = binary_cursor_at(binary, header.p_vaddr);
		for (size_t at = -header.p_vaddr % 8; at < data.left && budget_bytes; at += 8, budget_bytes -= 8)
			if (starts_module_data(binary, number_at(data, at, 8), number_at(data, at + 8, 8)))
				return header.p_vaddr + at;
	}
	return 0;
}

/* In a position-independent file, lld leaves zeros in place of the pointers, and only the relocations have them. */
static uint64_t find_module_in_relocations(const struct binary *binary, struct relocation_reader reader)
{
	for (struct relocated_pointer last = { 0 }, next; relocation_reader_next(&reader, &next); last = next)
		if (next.address == last.address + 8 && starts_module_data(binary, last.target, next.target))
			return last.address;
	return 0;
}

/* Reads the first words of moduledata, as they are once the file has been relocated. False if there is none. */
static bool read_module(const struct binary *binary, Elf *elf, uint64_t module[MODULE_WORDS])
{
	struct relocation_reader reader = relocation_reader_start(binary, elf);
	uint64_t address = find_module_in_relocations(binary, reader) ?: find_module_in_data(binary, elf);
	struct cursor data = binary_cursor_at(binary, address);
	for (int i = 0; i < MODULE_WORDS; i++)
		module[i] = cursor_fixed(&data, 8);
	for (struct relocated_pointer pointer; relocation_reader_next(&reader, &pointer);)
		if (pointer.address - address < 8 * MODULE_WORDS)
			module[(pointer.address - address) / 8] = pointer.target;
	return address;
}

struct go_table *go_table_open(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_is_go(binary) ? binary_elf(binary) : NULL;
	uint64_t module[MODULE_WORDS];
	if (!elf || !read_module(binary, elf, module))
		return NULL;
	struct cursor table = binary_cursor_at(binary, module[0]);
	int word = number_at(table, 0, 4) == MAGIC_GO_1_18 ? MODULE_FUNCTION_DATA_1_18 : MODULE_FUNCTION_DATA_1_20;
	return go_table_from_bytes(table, module[MODULE_TEXT], binary_cursor_at(binary, module[word]));
}

static size_t index_field_bytes(const struct go_table *table)
{
	return table->magic == MAGIC_GO_1_16 ? 8 : 4;
}

/*
 * The function index is an array of pairs: field 0 is a function's entry, and field 1 is the offset of its _func
 * record. One extra pair marks the end of the last function.
 */
static uint64_t index_field(const struct go_table *table, uint64_t function, int field)
{
	return number_at(table->functions, (2 * function + field) * index_field_bytes(table), index_field_bytes(table));
}

static bool read_function(const struct go_table *table, uint64_t index, struct go_function *function)
{
	struct cursor record = skip(table->functions, index_field(table, index, 1));
	*function =
		(struct go_function){ .entry = table->text_address + cursor_fixed(&record, index_field_bytes(table)) };
	function->name = cursor_fixed(&record, 4);
	/* Skip the fields args and deferreturn. */
	cursor_bytes(&record, 8);
	function->stack_table = cursor_fixed(&record, 4);
	function->file_table = cursor_fixed(&record, 4);
	function->line_table = cursor_fixed(&record, 4);
	uint64_t table_count = cursor_fixed(&record, 4);
	function->unit = cursor_fixed(&record, 4);
	/* Skip startLine, which exists since Go 1.20, and funcID. */
	cursor_bytes(&record, table->magic == MAGIC_GO_1_20 ? 5 : 1);
	function->flags = cursor_fixed(&record, 1);
	cursor_bytes(&record, 1);
	uint64_t data_count = cursor_fixed(&record, 1);
	if (table_count > PCDATA_INLINE_INDEX && data_count > FUNCDATA_INLINE_TREE) {
		function->inline_table = number_at(record, 4 * PCDATA_INLINE_INDEX, 4);
		function->inline_tree =
			skip(table->function_data, number_at(record, 4 * (table_count + FUNCDATA_INLINE_TREE), 4));
	}
	return !record.failed;
}

static bool find_function(const struct go_table *table, uint64_t address, struct go_function *function)
{
	uint64_t offset = address - table->text_address, low = 0, high = table->function_count;
	if (offset < index_field(table, low, 0) || offset >= index_field(table, high, 0))
		return false;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (index_field(table, middle, 0) <= offset)
			low = middle;
		else
			high = middle;
	}
	return read_function(table, low, function);
}

/*
 * Looks up the value for an instruction in a pc-value table, or returns -1. The table is a list of varint pairs: a
 * zigzag-coded change to the value, and the number of instructions to which the new value applies.
 */
static int32_t value_at(const struct go_table *table, uint32_t table_offset, uint64_t code_offset)
{
	struct cursor steps = skip(table->values, table_offset);
	uint32_t value = -1;
	uint64_t end = 0;
	for (int step = 0; table_offset && step < STEP_LIMIT; step++) {
		uint32_t change = cursor_varint(&steps);
		end += cursor_varint(&steps) * table->instruction_bytes;
		if (steps.failed || (!change && step))
			break;
		value += -(change & 1) ^ change >> 1;
		if (code_offset < end)
			return (int32_t)value;
	}
	return -1;
}

static struct source_frame frame_at(const struct go_table *table, const struct go_function *function,
                                    uint64_t code_offset, const char *name)
{
	int32_t file = value_at(table, function->file_table, code_offset);
	int32_t line = value_at(table, function->line_table, code_offset);
	struct source_frame frame = { .function = name, .line = MAX(line, 0) };
	if (file >= 0)
		frame.file = string_at(table->files, number_at(table->units, 4 * ((uint64_t)function->unit + file), 4));
	frame.function_file = frame.file;
	return frame;
}

/*
 * Returns the name of the innermost function that is inlined at `*code_offset`, or NULL if none is. If there is one,
 * moves `*code_offset` to an instruction whose source location is that of the inlined call.
 */
static const char *step_outward(const struct go_table *table, const struct go_function *function, uint64_t *code_offset)
{
	int32_t index = value_at(table, function->inline_table, *code_offset);
	bool is_short = table->magic == MAGIC_GO_1_20;
	struct cursor call = skip(function->inline_tree, (uint64_t)index * (is_short ? 16 : 20) + (is_short ? 4 : 12));
	uint32_t name = cursor_fixed(&call, 4), caller_offset = cursor_fixed(&call, 4);
	/*
	 * A later Go version may move the inline tree, and we would then read other data. So check that `name` points
	 * at the start of a name, and that the caller has a line and lies further out in the tree.
	 */
	if (index < 0 || call.failed || (name && number_at(table->names, name - 1, 1)) ||
	    value_at(table, function->line_table, caller_offset) < 0 ||
	    value_at(table, function->inline_table, caller_offset) >= index)
		return NULL;
	*code_offset = caller_offset;
	return string_at(table->names, name);
}

bool go_table_resolve(const struct go_table *table, uint64_t address, ARRAY(struct source_frame) *frames)
{
	struct go_function function;
	const char *name = find_function(table, address, &function) ? string_at(table->names, function.name) : NULL;
	/* An address beyond the function's line table is in padding, or in the code of another language. */
	if (!name || value_at(table, function.line_table, address - function.entry) < 0)
		return false;

	size_t first = arrlenu(*frames);
	uint64_t code_offset = address - function.entry;
	for (int depth = 0;; depth++) {
		uint64_t here = code_offset;
		const char *inlined = depth < INLINE_DEPTH_LIMIT ? step_outward(table, &function, &code_offset) : NULL;
		struct source_frame frame = frame_at(table, &function, here, inlined ?: name);
		arrins(*frames, first, frame);
		if (!inlined)
			return true;
	}
}

void go_table_list(const struct go_table *table, ARRAY(struct function_symbol) *functions)
{
	struct go_function function;
	for (uint64_t i = 0; i < table->function_count && read_function(table, i, &function); i++) {
		struct function_symbol symbol = { .name = string_at(table->names, function.name),
			                          .address = function.entry,
			                          .size_bytes =
			                                  index_field(table, i + 1, 0) - index_field(table, i, 0) };
		if (symbol.name)
			arrput(*functions, symbol);
	}
}

bool go_table_frame(const struct go_table *table, uint64_t address, struct go_frame *frame)
{
	struct go_function function;
	if (!find_function(table, address, &function))
		return false;
	*frame = (struct go_frame){ .name = string_at(table->names, function.name),
		                    .entry = function.entry,
		                    .sp_delta = value_at(table, function.stack_table, address - function.entry),
		                    .flags = function.flags };
	return frame->name && frame->sp_delta >= 0;
}
