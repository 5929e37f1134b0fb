#include "tests/support/python_offsets.h"

#include "tests/support/process.h"

/* An expression in C, for the minor versions from `first` to `last`. It must have the value of a member. */
struct expectation {
	const char *name;
	size_t member;
	unsigned first;
	unsigned last;
	const char *expression;
};

#define LATEST 99
#define MEMBER(name) #name, offsetof(struct python_layout, name)

static const struct expectation expectations[] = {
	{ MEMBER(minor_version), 9, LATEST, "PY_MINOR_VERSION" },
	{ MEMBER(runtime_interpreters), 9, LATEST, "offsetof(_PyRuntimeState, interpreters.head)" },
	{ MEMBER(runtime_gil), 9, 11, "offsetof(_PyRuntimeState, ceval.gil)" },
	{ MEMBER(interpreter_next), 9, LATEST, "offsetof(PyInterpreterState, next)" },
	{ MEMBER(interpreter_threads), 9, 10, "offsetof(PyInterpreterState, tstate_head)" },
	{ MEMBER(interpreter_threads), 11, LATEST, "offsetof(PyInterpreterState, threads.head)" },
	{ MEMBER(interpreter_gil), 12, LATEST, "offsetof(PyInterpreterState, ceval.gil)" },
	{ MEMBER(interpreter_is_collecting), 9, LATEST, "offsetof(PyInterpreterState, gc.collecting)" },
	{ MEMBER(interpreter_generations), 9, LATEST, "WITH_GIL(offsetof(PyInterpreterState, gc.generations))" },
	{ MEMBER(thread_next), 9, LATEST, "offsetof(PyThreadState, next)" },
	{ MEMBER(thread_id), 9, LATEST, "offsetof(PyThreadState, thread_id)" },
	{ MEMBER(thread_frame), 9, 10, "offsetof(PyThreadState, frame)" },
	{ MEMBER(thread_frame), 11, 12, "offsetof(PyThreadState, cframe)" },
	{ MEMBER(thread_frame), 13, LATEST, "offsetof(PyThreadState, current_frame)" },
	{ MEMBER(cframe_frame), 11, 12, "offsetof(_PyCFrame, current_frame)" },
	{ MEMBER(cframe_previous), 11, 12, "offsetof(_PyCFrame, previous)" },
	{ MEMBER(frame_previous), 9, 10, "offsetof(PyFrameObject, f_back)" },
	{ MEMBER(frame_previous), 11, LATEST, "offsetof(_PyInterpreterFrame, previous)" },
	{ MEMBER(frame_code), 9, 10, "offsetof(PyFrameObject, f_code)" },
	{ MEMBER(frame_code), 11, 12, "offsetof(_PyInterpreterFrame, f_code)" },
	{ MEMBER(frame_code), 13, LATEST, "offsetof(_PyInterpreterFrame, f_executable)" },
	{ MEMBER(frame_position), 9, 10, "offsetof(PyFrameObject, f_lasti)" },
	{ MEMBER(frame_position), 11, 12, "offsetof(_PyInterpreterFrame, prev_instr)" },
	{ MEMBER(frame_position), 13, LATEST, "offsetof(_PyInterpreterFrame, instr_ptr)" },
	{ MEMBER(frame_owner), 12, LATEST, "offsetof(_PyInterpreterFrame, owner)" },
	{ MEMBER(frame_copy_index), 14, LATEST, "WITHOUT_GIL(offsetof(_PyInterpreterFrame, tlbc_index))" },
	{ MEMBER(frame_globals), 9, 10, "offsetof(PyFrameObject, f_globals)" },
	{ MEMBER(function_code), 9, 10, "offsetof(PyFunctionObject, func_code)" },
	{ MEMBER(function_name), 9, 10, "offsetof(PyFunctionObject, func_qualname)" },
	{ MEMBER(code_first_line), 9, LATEST, "offsetof(PyCodeObject, co_firstlineno)" },
	{ MEMBER(code_file), 9, LATEST, "offsetof(PyCodeObject, co_filename)" },
	{ MEMBER(code_name), 9, 10, "offsetof(PyCodeObject, co_name)" },
	{ MEMBER(code_name), 11, LATEST, "offsetof(PyCodeObject, co_qualname)" },
	{ MEMBER(code_line_table), 9, 9, "offsetof(PyCodeObject, co_lnotab)" },
	{ MEMBER(code_line_table), 10, LATEST, "offsetof(PyCodeObject, co_linetable)" },
	{ MEMBER(code_instructions), 11, LATEST, "offsetof(PyCodeObject, co_code_adaptive)" },
	{ MEMBER(code_copies), 14, LATEST, "WITHOUT_GIL(offsetof(PyCodeObject, co_tlbc))" },
	{ MEMBER(object_type), 9, LATEST, "offsetof(PyObject, ob_type)" },
	{ MEMBER(type_name), 9, LATEST, "offsetof(PyTypeObject, tp_name)" },
	{ MEMBER(string_length), 9, LATEST, "offsetof(PyASCIIObject, length)" },
	{ MEMBER(string_length), 9, LATEST, "offsetof(PyBytesObject, ob_base.ob_size)" },
	{ MEMBER(string_length), 9, LATEST,
	  "offsetof(PyASCIIObject, state) - offsetof(struct python_string_head, state)" },
	{ MEMBER(string_kind_shift), 9, LATEST, "SHIFT(kind, 7, PYTHON_STRING_KIND_MASK)" },
	{ MEMBER(string_kind_shift), 9, LATEST, "SHIFT(compact, 1, PYTHON_STRING_IS_COMPACT)" },
	{ MEMBER(string_kind_shift), 9, LATEST, "SHIFT(ascii, 1, PYTHON_STRING_IS_ASCII)" },
	{ MEMBER(string_ascii_data), 9, LATEST, "sizeof(PyASCIIObject)" },
	{ MEMBER(string_other_data), 9, LATEST, "sizeof(PyCompactUnicodeObject)" },
	{ MEMBER(string_other_data), 9, LATEST, "offsetof(PyUnicodeObject, data)" },
	{ MEMBER(bytes_data), 9, LATEST, "offsetof(PyBytesObject, ob_sval)" },
};

/* The assertions check the constants that are the same in every version. */
static const char preamble[] =
	"#define Py_BUILD_CORE 1\n"
	"#include <Python.h>\n"
	"#include <stddef.h>\n"
	"#include <frameobject.h>\n"
	"#include <internal/pycore_runtime.h>\n"
	"#include <internal/pycore_interp.h>\n"
	"#include <internal/pycore_gc.h>\n"
	"#include \"src/model/python_frames.h\"\n"
	"#define SAME(left, right) _Static_assert((left) == (right), #left);\n"
	"#if PY_MINOR_VERSION >= 14\n"
	"#include <internal/pycore_interpframe_structs.h>\n"
	"SAME(FRAME_OWNED_BY_INTERPRETER, PYTHON_FIRST_ENTRY_OWNER)\n"
	"#elif PY_MINOR_VERSION >= 11\n"
	"#include <internal/pycore_frame.h>\n"
	"SAME(FRAME_OWNED_BY_FRAME_OBJECT + 1, PYTHON_FIRST_ENTRY_OWNER)\n"
	"#else\n"
	"SAME(offsetof(PyTypeObject, tp_flags), PYTHON_TYPE_FLAGS)\n"
	"SAME(offsetof(PyTypeObject, tp_dict), PYTHON_TYPE_DICTIONARY)\n"
	"SAME(offsetof(PyDictObject, ma_used), PYTHON_DICTIONARY_USED)\n"
	"SAME(offsetof(PyDictObject, ma_keys), PYTHON_DICTIONARY_KEYS)\n"
	"SAME(Py_TPFLAGS_TYPE_SUBCLASS, PYTHON_TYPE_IS_METACLASS)\n"
	"#endif\n"
	"#ifdef Py_GIL_DISABLED\n"
	"#define WITH_GIL(value) 0\n"
	"#define WITHOUT_GIL(value) value\n"
	"#if PY_MINOR_VERSION >= 14\n"
	"SAME(offsetof(_PyCodeArray, entries), PYTHON_CODE_COPIES_START)\n"
	"#endif\n"
	"#else\n"
	"#define WITH_GIL(value) value\n"
	"#define WITHOUT_GIL(value) 0\n"
	"SAME(offsetof(struct _gil_runtime_state, last_holder), PYTHON_GIL_HOLDER)\n"
	"SAME(sizeof(struct gc_generation), PYTHON_GENERATION_BYTES)\n"
	"SAME(NUM_GENERATIONS, PYTHON_GENERATION_COUNT)\n"
	"SAME(offsetof(PyGC_Head, _gc_prev), PYTHON_GC_PREVIOUS)\n"
	"SAME(_PyGC_PREV_MASK_COLLECTING, PYTHON_GC_IS_EXAMINED)\n"
	"#endif\n"
	"SAME(sizeof(struct _gil_runtime_state) <= PYTHON_GIL_LIMIT_BYTES, 1)\n"
	"#define SHIFT(field, value, bits) ({ PyASCIIObject string = { 0 }; string.state.field = value; \\\n"
	"  unsigned word; memcpy(&word, &string.state, sizeof(word)); __builtin_ctz(word / bits); })\n";

void check_python_offsets(const struct python_layout *layout, const char *directory)
{
	const char *source = text_of("%sint main(void) {\n", preamble), *expected = "";
	for (const struct expectation *row = expectations; row < expectations + COUNT_OF(expectations); row++) {
		if (layout->minor_version < row->first || layout->minor_version > row->last)
			continue;
		uint16_t value;
		memcpy(&value, (const char *)layout + row->member, sizeof(value));
		source = text_of("%sprintf(\"%s %%d\\n\", (int)(%s));\n", source, row->name, row->expression);
		expected = text_of("%s%s %u\n", expected, row->name, value);
	}
	source = text_of("%s}\n", source);
	const char *program = scratch_path("offsets"), *source_path = scratch_path("offsets.c");
	write_whole_file(source_path, source, strlen(source));
	assert_string_equal(run_ok("cc -w -I. -I%s -o %s %s && %s", directory, program, source_path, program).out,
	                    expected);
}
