#include "runtime/python/layout.h"

#include <elf.h>

#define FIRST_MINOR_VERSION 9
#define FIRST_DESCRIBED_MINOR_VERSION 13
#define LAST_MINOR_VERSION 15

/* The release level in a PY_VERSION_HEX from which a version's layouts no longer change. */
#define RELEASE_CANDIDATE 0xc

/* The file is searched for the size of a symbol among this many. */
#define SYMBOL_LIMIT 1000000

#define FIXED_OFFSETS                                                                                                  \
	.interpreter_next = 0, .thread_next = 8, .object_type = 8, .type_name = 24, .string_length = 16,               \
	.string_kind_shift = 2, .bytes_data = 32

#define OFFSETS_UP_TO_3_10                                                                                             \
	.runtime_interpreters = 32, .runtime_gil = 352, .interpreter_threads = 8, .interpreter_is_collecting = 816,    \
	.interpreter_generations = 640, .thread_id = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,  \
	.frame_globals = 48, .code_first_line = 40, .code_file = 104, .code_name = 112, .code_line_table = 120,        \
	.string_ascii_data = 48, .string_other_data = 72

/* tests/e2e/test_python.c compares these, and the layouts of later versions, with the interpreter's headers. */
static const struct python_layout fixed_layouts[FIRST_DESCRIBED_MINOR_VERSION - FIRST_MINOR_VERSION] = {
	{ .minor_version = 9,
	  FIXED_OFFSETS,
	  OFFSETS_UP_TO_3_10,
	  .frame_position = 104,
	  .function_code = 16,
	  .function_name = 104 },
	{ .minor_version = 10,
	  FIXED_OFFSETS,
	  OFFSETS_UP_TO_3_10,
	  .frame_position = 96,
	  .function_code = 48,
	  .function_name = 40 },
	{ .minor_version = 11,
	  FIXED_OFFSETS,
	  .runtime_interpreters = 40,
	  .runtime_gil = 360,
	  .interpreter_threads = 16,
	  .interpreter_is_collecting = 848,
	  .interpreter_generations = 672,
	  .thread_id = 152,
	  .thread_frame = 56,
	  .cframe_frame = 8,
	  .cframe_previous = 16,
	  .frame_previous = 48,
	  .frame_code = 32,
	  .frame_position = 56,
	  .code_first_line = 72,
	  .code_file = 112,
	  .code_name = 128,
	  .code_line_table = 136,
	  .code_instructions = 184,
	  .string_ascii_data = 48,
	  .string_other_data = 72 },
	{ .minor_version = 12,
	  FIXED_OFFSETS,
	  .runtime_interpreters = 40,
	  .interpreter_threads = 72,
	  .interpreter_gil = 384,
	  .interpreter_is_collecting = 312,
	  .interpreter_generations = 136,
	  .thread_id = 136,
	  .thread_frame = 56,
	  .cframe_frame = 0,
	  .cframe_previous = 8,
	  .frame_previous = 8,
	  .frame_code = 0,
	  .frame_position = 56,
	  .frame_owner = 70,
	  .code_first_line = 68,
	  .code_file = 112,
	  .code_name = 128,
	  .code_line_table = 136,
	  .code_instructions = 192,
	  .string_ascii_data = 40,
	  .string_other_data = 56 },
};

/*
 * From 3.13, _PyRuntime starts with _Py_DebugOffsets, an array of 64-bit words in which the interpreter describes its
 * own layout. Each version has the offsets at different indexes.
 */
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED_INDEX 2
#define DEBUG_WORD_COUNT 96

struct described_member {
	size_t member;
	/* For each version from 3.13 on. It is 0 if the version lacks the member. */
	uint8_t indexes[LAST_MINOR_VERSION - FIRST_DESCRIBED_MINOR_VERSION + 1];
};

#define MEMBER(name) offsetof(struct python_layout, name)

static const struct described_member described_members[] = {
	{ MEMBER(runtime_interpreters), { 5, 5, 5 } },
	{ MEMBER(interpreter_next), { 8, 8, 8 } },
	{ MEMBER(interpreter_threads), { 9, 9, 9 } },
	{ MEMBER(interpreter_gil), { 14, 15, 15 } },
	/* These two give the collector's offset in the interpreter, and the flag's offset in the collector. */
	{ MEMBER(interpreter_generations), { 10, 11, 11 } },
	{ MEMBER(interpreter_is_collecting), { 72, 82, 95 } },
	{ MEMBER(thread_next), { 21, 24, 24 } },
	{ MEMBER(thread_frame), { 23, 26, 26 } },
	{ MEMBER(thread_id), { 24, 27, 30 } },
	{ MEMBER(frame_previous), { 29, 32, 40 } },
	{ MEMBER(frame_code), { 30, 33, 41 } },
	{ MEMBER(frame_position), { 31, 34, 42 } },
	{ MEMBER(frame_owner), { 33, 36, 44 } },
	{ MEMBER(frame_copy_index), { 0, 38, 46 } },
	{ MEMBER(code_file), { 35, 40, 48 } },
	{ MEMBER(code_name), { 37, 42, 50 } },
	{ MEMBER(code_line_table), { 38, 43, 51 } },
	{ MEMBER(code_first_line), { 39, 44, 52 } },
	{ MEMBER(code_instructions), { 43, 48, 56 } },
	{ MEMBER(code_copies), { 0, 49, 57 } },
	{ MEMBER(object_type), { 45, 51, 59 } },
	{ MEMBER(type_name), { 47, 53, 61 } },
	{ MEMBER(bytes_data), { 66, 76, 88 } },
	{ MEMBER(string_length), { 69, 79, 91 } },
	{ MEMBER(string_ascii_data), { 70, 80, 92 } },
};

/* Adds what _Py_DebugOffsets leaves out. */
static void complete_described_layout(struct python_layout *layout, bool is_free_threaded)
{
	uint16_t collector = layout->interpreter_generations;
	layout->interpreter_is_collecting += collector;
	layout->interpreter_generations = is_free_threaded ? 0 : collector + (layout->minor_version < 15 ? 24 : 8);
	layout->string_other_data = layout->string_ascii_data + 16;
	layout->string_kind_shift = is_free_threaded && layout->minor_version >= 14 ? 8 : 2;
}

static bool read_described_layout(struct cursor runtime, unsigned minor_version, struct python_layout *layout)
{
	uint64_t words[DEBUG_WORD_COUNT];
	const void *bytes = cursor_bytes(&runtime, sizeof(words));
	if (!bytes || memcmp(bytes, DEBUG_COOKIE, strlen(DEBUG_COOKIE)) != 0)
		return false;
	memcpy(words, bytes, sizeof(words));
	*layout = (struct python_layout){ .minor_version = (uint16_t)minor_version };
	for (size_t i = 0; i < COUNT_OF(described_members); i++) {
		uint8_t index = described_members[i].indexes[minor_version - FIRST_DESCRIBED_MINOR_VERSION];
		uint64_t offset = index ? words[index] : 0;
		if (offset > INT16_MAX)
			return false;
		memcpy((char *)layout + described_members[i].member, &(uint16_t){ (uint16_t)offset }, sizeof(uint16_t));
	}
	complete_described_layout(layout, words[DEBUG_FREE_THREADED_INDEX]);
	return true;
}

static unsigned frame_bytes(const struct python_layout *layout)
{
	unsigned last_word = MAX(MAX(layout->frame_previous, layout->frame_code), layout->frame_position);
	return MAX(last_word + sizeof(uint64_t),
	           MAX(layout->frame_copy_index + sizeof(uint32_t), layout->frame_owner + 1U));
}

static bool has_expected_shape(const struct python_layout *layout)
{
	return layout->frame_bytes <= PYTHON_OBJECT_LIMIT_BYTES && layout->object_type < layout->code_first_line &&
	       layout->code_first_line < layout->code_file && layout->code_file < layout->code_name &&
	       layout->code_name < layout->code_line_table && layout->code_first_line <= PYTHON_OBJECT_LIMIT_BYTES &&
	       layout->code_line_table + sizeof(uint64_t) - layout->code_first_line <= PYTHON_OBJECT_LIMIT_BYTES;
}

bool python_is_interpreter(const struct exports *exports)
{
	return exports_find(exports, "PyEval_EvalCode") && exports_find(exports, "Py_Initialize");
}

/* Returns PY_VERSION_HEX, or 0 before 3.9. Before 3.11 it goes by the functions that each version added. */
static uint32_t read_version(const struct binary *binary, const struct exports *exports)
{
	uint64_t address = exports_find(exports, "Py_Version");
	struct cursor version = binary_cursor_at(binary, address);
	if (address)
		return (uint32_t)cursor_fixed(&version, sizeof(uint32_t));
	return exports_find(exports, "Py_NewRef")       ? 0x030a00f0
	       : exports_find(exports, "PyCMethod_New") ? 0x030900f0
	                                                : 0;
}

/* Returns the end of the exported function that starts at `address`. */
static uint64_t function_end(struct cursor symbols, uint64_t address)
{
	for (size_t i = 0; i < SYMBOL_LIMIT && symbols.left >= sizeof(Elf64_Sym); i++) {
		Elf64_Sym symbol;
		memcpy(&symbol, cursor_bytes(&symbols, sizeof(symbol)), sizeof(symbol));
		if (symbol.st_value == address && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
			return address + symbol.st_size;
	}
	return address;
}

static struct error *check_version(uint32_t version)
{
	unsigned major = version >> 24, minor = version >> 16 & 0xff;
	if (!version)
		return error_new("it is older than Python 3.%d", FIRST_MINOR_VERSION);
	if (major != 3 || minor < FIRST_MINOR_VERSION || minor > LAST_MINOR_VERSION)
		return error_new("it is Python %u.%u, and spperf knows 3.%d to 3.%d", major, minor, FIRST_MINOR_VERSION,
		                 LAST_MINOR_VERSION);
	if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return error_new("it is an alpha or beta release of Python 3.%u", minor);
	return NULL;
}

struct error *python_build_read(const struct binary *binary, struct python_build *build)
{
	struct exports exports = exports_of(binary);
	uint32_t version = read_version(binary, &exports);
	TRY(check_version(version));
	unsigned minor = version >> 16 & 0xff;
	/* Up to 3.12, --with-trace-refs adds two words to the start of every object. */
	bool traces_references = minor <= 12 && exports_find(&exports, "_Py_ForgetReference");
	if (traces_references || exports_find(&exports, "_Py_NegativeRefcount"))
		return error_new("it is a debug build of Python 3.%u", minor);

	*build = (struct python_build){ .runtime = exports_find(&exports, "_PyRuntime"),
		                        .loop_start = exports_find(&exports, "_PyEval_EvalFrameDefault") };
	build->loop_end = function_end(exports.symbols, build->loop_start);
	bool is_known = build->runtime && build->loop_start;
	if (minor < FIRST_DESCRIBED_MINOR_VERSION)
		build->layout = fixed_layouts[minor - FIRST_MINOR_VERSION];
	else
		is_known &= read_described_layout(binary_cursor_at(binary, build->runtime), minor, &build->layout);
	build->layout.frame_bytes = (uint16_t)frame_bytes(&build->layout);
	if (!is_known || !has_expected_shape(&build->layout))
		return error_new("it is an unusual build of Python 3.%u", minor);
	return NULL;
}
