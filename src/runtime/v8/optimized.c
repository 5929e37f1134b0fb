#include "runtime/v8/optimized.h"

/* Indexes in deoptimization data. All but the first count from the index of the literals. */
enum {
	DATA_TRANSLATIONS = 0,
	DATA_OPTIMIZATION_ID = 3,
	DATA_SHARED = 4,
	DATA_INLININGS = 5,
	DATA_EXITS_OFFSET = 6,
	DATA_FIRST_ENTRY = 9,

	ENTRY_TRANSLATION = 1,
	ENTRY_EXIT_OFFSET = 2,
	ENTRY_WORDS = 3,
};

enum {
	WEAK_REFERENCE_BIT = 2,
	INLINING_LIMIT = 1 << 16,
	FUNCTION_LIMIT = 2048,
	SAFEPOINT_LIMIT = 8192,
	/* The header of a table of safepoints, and the largest entry. */
	SAFEPOINT_BYTES = 16,
	/* For all translations of one code together. */
	TRANSLATION_STEP_LIMIT = 1 << 18,
};

struct v8_optimized_reader {
	struct v8_scripts *scripts;
	struct v8_code *code;
	ARRAY(uint64_t) data;
	/* The elements of `data` from the literals on. */
	const uint64_t *fields;
	size_t field_count;
	ARRAY(uint64_t) literals;
	/* By SharedFunctionInfo, in the order of the code's functions. The positions are read only if needed. */
	MAP(struct {
		uint64_t key;
		bool has_positions;
		ARRAY(struct v8_position_row) positions;
	}) functions;
};

/* Returns the function's index in the code, or -1. */
static ptrdiff_t add_function(struct v8_optimized_reader *reader, uint64_t shared)
{
	struct v8_function function;
	if (!map_contains(reader->functions, shared) && arrlen(reader->functions) < FUNCTION_LIMIT &&
	    v8_function_read(reader->scripts, shared, &function, NULL)) {
		arrput(reader->code->functions, function);
		(void)map_find_or_add(reader->functions, shared);
	}
	return map_position(reader->functions, shared);
}

static ptrdiff_t add_literal_function(struct v8_optimized_reader *reader, int32_t literal)
{
	if (literal < 0 || literal >= arrlen(reader->literals))
		return -1;
	return add_function(reader, reader->literals[literal] & ~(uint64_t)WEAK_REFERENCE_BIT);
}

static bool read_inlinings(struct v8_optimized_reader *reader)
{
	AUTO_ARRAY(uint8_t) bytes = NULL;
	if (!v8_read_bytes(reader->scripts->heap, reader->fields[DATA_INLININGS], &bytes))
		return false;
	struct cursor table = cursor_over(bytes, arrlenu(bytes));
	while (table.left) {
		struct v8_position call = v8_position_unpack(cursor_fixed(&table, 8));
		/* A function that is inlined into itself has no literal. The field is followed by padding. */
		int32_t literal = (int32_t)cursor_fixed(&table, 8);
		ptrdiff_t function = literal == -1 ? 0 : add_literal_function(reader, literal);
		if (function < 0 || table.failed || arrlen(reader->code->inlinings) == INLINING_LIMIT)
			return false;
		arrput(reader->code->inlinings, ((struct v8_inlining){ (size_t)function, call }));
	}
	return true;
}

static int32_t find_script_offset(struct v8_optimized_reader *reader, size_t function, int32_t bytecode_offset)
{
	struct v8_heap *heap = reader->scripts->heap;
	__typeof__(reader->functions) entry = &reader->functions[function];
	if (!entry->has_positions)
		entry->positions = v8_read_bytecode_positions(heap, v8_find_bytecode(heap, entry->key));
	entry->has_positions = true;
	return v8_positions_find(entry->positions, bytecode_offset).script_offset;
}

/* Adds an inlining for each frame but the first, and returns the position in the last. */
static struct v8_position add_translated_frames(struct v8_optimized_reader *reader,
                                                ARRAY(struct v8_translated_frame) frames)
{
	struct v8_code *code = reader->code;
	struct v8_position position = V8_NO_POSITION;
	FOR_EACH(frame, frames) {
		ptrdiff_t function = add_literal_function(reader, frame->literal);
		if (function < 0 || (frame == frames && function) || arrlen(code->inlinings) == INLINING_LIMIT)
			return V8_NO_POSITION;
		if (frame != frames) {
			arrput(code->inlinings, ((struct v8_inlining){ (size_t)function, position }));
			position.inlining = (int32_t)arrlen(code->inlinings) - 1;
		}
		position.script_offset = find_script_offset(reader, (size_t)function, frame->bytecode_offset);
	}
	return position;
}

/* The table follows the instructions. Its header tells how much of it to read. */
static ARRAY(struct v8_safepoint) read_safepoints(struct v8_heap *heap, uint64_t address)
{
	const struct v8_translation_format *format = &heap->layout.version->translations;
	uint64_t count = runtime_read_number(heap->host, address + format->safepoint_count, sizeof(uint32_t));
	if (count > SAFEPOINT_LIMIT)
		return NULL;
	size_t size_bytes = (count + 1) * SAFEPOINT_BYTES;
	AUTO_FREE uint8_t *bytes = NEW_ARRAY(uint8_t, size_bytes);
	runtime_read(heap->host, address, bytes, size_bytes);
	return v8_safepoints_decode(cursor_over(bytes, size_bytes), format);
}

/*
 * Before V8 14, Maglev makes no position table. But for each call it describes the frames that the interpreter would
 * have there. So calls get a position, and all other instructions have none.
 */
static void read_positions_of_calls(struct v8_optimized_reader *reader)
{
	struct v8_heap *heap = reader->scripts->heap;
	struct v8_code *code = reader->code;
	AUTO_ARRAY(struct v8_safepoint) safepoints = read_safepoints(heap, code->end);
	AUTO_ARRAY(uint8_t) bytes = NULL;
	if (!v8_read_bytes(heap, reader->data[DATA_TRANSLATIONS], &bytes))
		return;
	size_t entry_count = (reader->field_count - DATA_FIRST_ENTRY) / ENTRY_WORDS;
	size_t steps_left = TRANSLATION_STEP_LIMIT;
	int64_t last_offset = 0;
	FOR_EACH(safepoint, safepoints) {
		if (safepoint->entry_index >= entry_count || safepoint->return_offset <= last_offset ||
		    safepoint->return_offset > code->end - code->start)
			continue;
		const uint64_t *entry =
			&reader->fields[DATA_FIRST_ENTRY + (size_t)safepoint->entry_index * ENTRY_WORDS];
		int32_t translation = v8_smi_value(entry[ENTRY_TRANSLATION]);
		if (entry[ENTRY_EXIT_OFFSET] >> 32 != safepoint->exit_offset)
			continue;
		AUTO_ARRAY(struct v8_translated_frame) frames =
			v8_translation_decode(cursor_over(bytes, arrlenu(bytes)), (uint32_t)translation,
		                              &heap->layout.version->translations, &steps_left);
		struct v8_position position = add_translated_frames(reader, frames);
		last_offset = safepoint->return_offset;
		arrput(code->positions, ((struct v8_position_row){ (int32_t)last_offset - 1, position }));
		arrput(code->positions, ((struct v8_position_row){ (int32_t)last_offset, V8_NO_POSITION }));
	}
}

/*
 * The code ends with calls of the deoptimizer, which belong to no position. Frames return to them once it is invalid.
 */
static void end_positions_at_exits(struct v8_code *code, int32_t exits_offset)
{
	if (exits_offset <= 0)
		return;
	while (arrlen(code->positions) && arrlast(code->positions).code_offset >= exits_offset - 1)
		(void)arrpop(code->positions);
	arrput(code->positions, ((struct v8_position_row){ exits_offset - 1, V8_NO_POSITION }));
}

static bool read_code(struct v8_optimized_reader *reader, uint64_t data, uint64_t position_table)
{
	struct v8_heap *heap = reader->scripts->heap;
	const struct v8_version *version = heap->layout.version;
	struct v8_code *code = reader->code;
	if (!v8_read_elements(heap, data, &reader->data) ||
	    arrlen(reader->data) < version->literals_index + DATA_FIRST_ENTRY)
		return false;
	reader->fields = reader->data + version->literals_index;
	reader->field_count = arrlenu(reader->data) - version->literals_index;
	uint64_t shared = reader->fields[DATA_SHARED];
	if (v8_type_of(heap, shared) == heap->layout.shared_wrapper_type)
		shared = v8_read_field(heap, shared, sizeof(uint64_t));
	if (add_function(reader, shared) < 0 || !v8_read_elements(heap, reader->fields[0], &reader->literals))
		return false;

	/* Each compilation has its own id. */
	const uint64_t *id = &reader->fields[DATA_OPTIMIZATION_ID];
	v8_evidence_add_guard(&code->evidence, v8_field_address(data, V8_ARRAY_DATA + (id - reader->data) * 8), id, 8);
	code->evidence.shared = shared;
	code->evidence.witnessed_from_ns = code->functions[0].witnessed_from_ns;
	code->evidence.identity = hash_bytes(id, sizeof(*id), code->functions[0].identity ^ code->start);

	code->positions = v8_read_positions(heap, position_table);
	if (code->positions && !read_inlinings(reader))
		return false;
	if (!code->positions && version->translations.operand_counts)
		read_positions_of_calls(reader);
	end_positions_at_exits(code, v8_smi_value(reader->fields[DATA_EXITS_OFFSET]));
	return true;
}

bool v8_read_optimized_code(struct v8_scripts *scripts, uint64_t deoptimization_data, uint64_t position_table,
                            struct v8_code *code)
{
	struct v8_optimized_reader reader = { .scripts = scripts, .code = code };
	bool is_read = read_code(&reader, deoptimization_data, position_table);
	arrfree(reader.data);
	arrfree(reader.literals);
	FOR_EACH(function, reader.functions)
		arrfree(function->positions);
	map_free(reader.functions);
	return is_read;
}
