#include "runtime/v8/layout.h"

#define NO_VALUE (-1)

/* Each major version of Node stays on one version of V8. */
static const struct v8_version versions[] = {
	/* Node 18 */
	{ 10, 2, .has_code_in_one_object = true, .code_deoptimization_data = 16, .code_flags = 48, .code_size = 40,
	  .regexp_kind = 3, .bytecode_positions = 32, .script_source_url = 104, .literals_index = 2 },
	/* Node 20 */
	{ 11, 3, .code_deoptimization_data = 16, .code_flags = 48, .code_size = 56, .regexp_kind = 3,
	  .bytecode_positions = 32, .script_source_url = 112, .literals_index = 2 },
	/* Node 22 */
	{ 12, 4, .has_feedback_vector_in_frame = true, .code_deoptimization_data = 8, .code_flags = 48, .code_size = 52,
	  .regexp_kind = 3, .bytecode_positions = 24, .script_source_url = 112, .literals_index = 2,
	  .translations = { "5333213432103311111111111111111101111121", 12, 0 } },
	/* Node 24 */
	{ 13, 6, .has_fixed_scope_range = true, .has_feedback_vector_in_frame = true, .code_deoptimization_data = 8,
	  .code_flags = 52, .code_size = 56, .regexp_kind = 3, .bytecode_positions = 24, .script_source_url = 112,
	  .literals_index = 3, .translations = { "643321343331003311101111111111111111101111121", 14, 4 } },
	/* Node 25 */
	{ 14, 1, .has_fixed_scope_range = true, .has_position_flags = true, .has_feedback_vector_in_frame = true,
	  .code_deoptimization_data = 8, .code_flags = 52, .code_size = 56, .regexp_kind = 3, .bytecode_positions = 24,
	  .script_source_url = 112, .literals_index = 3 },
	/* Node 26 */
	{ 14, 6, .has_fixed_scope_range = true, .has_position_flags = true, .has_feedback_vector_in_frame = true,
	  .code_deoptimization_data = 8, .code_flags = 52, .code_size = 56, .regexp_kind = 4, .bytecode_positions = 24,
	  .script_source_url = 112, .literals_index = 3 },
};

struct exported_number {
	size_t member;
	bool is_optional;
	/* Without "v8dbg_". The name of a field includes its C++ type, which changes between versions. */
	const char *names[3];
};

#define REQUIRED(member, ...)                                                                                          \
	{                                                                                                              \
		offsetof(struct v8_layout, member), false,                                                             \
		{                                                                                                      \
			__VA_ARGS__                                                                                    \
		}                                                                                                      \
	}
#define OPTIONAL(member, ...)                                                                                          \
	{                                                                                                              \
		offsetof(struct v8_layout, member), true,                                                              \
		{                                                                                                      \
			__VA_ARGS__                                                                                    \
		}                                                                                                      \
	}

static const struct exported_number exported_numbers[] = {
	REQUIRED(function_shared, "class_JSFunction__shared__SharedFunctionInfo"),
	REQUIRED(shared_name, "class_SharedFunctionInfo__name_or_scope_info__Object",
	         "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
	         "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"),
	REQUIRED(shared_script, "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
	         "class_SharedFunctionInfo__script__Tagged_HeapObject_"),
	REQUIRED(bytecode_data, "class_BytecodeArray__data__uintptr_t"),
	REQUIRED(map_type, "type_Map__MAP_TYPE"),
	REQUIRED(function_type, "type_JSFunction__JS_FUNCTION_TYPE"),
	REQUIRED(shared_type, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
	OPTIONAL(shared_wrapper_type, "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE"),
	REQUIRED(scope_type, "type_ScopeInfo__SCOPE_INFO_TYPE"),
	REQUIRED(script_type, "type_Script__SCRIPT_TYPE"),
	REQUIRED(debug_info_type, "type_DebugInfo__DEBUG_INFO_TYPE"),
	REQUIRED(bytecode_type, "type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
	REQUIRED(interpreter_data_type, "type_InterpreterData__INTERPRETER_DATA_TYPE"),
	REQUIRED(feedback_vector_type, "type_FeedbackVector__FEEDBACK_VECTOR_TYPE"),
	REQUIRED(code_type, "type_Code__CODE_TYPE"),
	REQUIRED(instructions_type, "type_InstructionStream__INSTRUCTION_STREAM_TYPE", "type_Code__CODE_TYPE"),
	REQUIRED(byte_array_type, "type_ByteArray__BYTE_ARRAY_TYPE"),
	OPTIONAL(trusted_byte_array_type, "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE"),
	REQUIRED(instructions_header_bytes, "class_InstructionStream__instruction_start__uintptr_t",
	         "class_Code__instruction_start__uintptr_t"),
	REQUIRED(baseline_kind, "CodeKindBaseline"),
	REQUIRED(entry_frame, "frametype_EntryFrame"),
	REQUIRED(construct_entry_frame, "frametype_ConstructEntryFrame"),
	REQUIRED(stub_frame, "frametype_StubFrame"),
	REQUIRED(builtin_exit_frame, "frametype_BuiltinExitFrame"),
	OPTIONAL(wasm_frame, "frametype_WasmFrame"),
	OPTIONAL(wasm_segment_frame, "frametype_WasmSegmentStartFrame"),
	OPTIONAL(regexp_frame, "frametype_IrregexpFrame"),
};

/* A variable that is 0 has no bytes in the file, and reads as 0. */
static int32_t read_variable(const struct binary *binary, const struct exports *exports, const char *name)
{
	uint64_t address = exports_find(exports, name);
	struct cursor bytes = binary_cursor_at(binary, address);
	return address ? (int32_t)cursor_fixed(&bytes, sizeof(int32_t)) : NO_VALUE;
}

static int32_t read_exported_number(const struct binary *binary, const struct exports *exports,
                                    const struct exported_number *number)
{
	int32_t value = NO_VALUE;
	for (size_t i = 0; i < COUNT_OF(number->names) && number->names[i] && value == NO_VALUE; i++) {
		AUTO_FREE char *name = format_string("v8dbg_%s", number->names[i]);
		value = read_variable(binary, exports, name);
	}
	return value;
}

static bool is_field_offset(int32_t offset)
{
	return offset >= 16 && offset <= 128 && offset % 8 == 0;
}

static bool is_plausible(const struct v8_layout *layout)
{
	return is_field_offset(layout->function_shared) && is_field_offset(layout->shared_name) &&
	       is_field_offset(layout->instructions_header_bytes) && layout->shared_script == layout->shared_name + 16;
}

bool v8_is_in_exports(const struct exports *exports)
{
	return exports_find(exports, "v8dbg_SmiTag");
}

struct error *v8_layout_read(const struct binary *binary, struct v8_layout *layout)
{
	struct exports exports = exports_of(binary);
	int major = read_variable(binary, &exports, "_ZN2v88internal7Version6major_E");
	int minor = read_variable(binary, &exports, "_ZN2v88internal7Version6minor_E");
	*layout = (struct v8_layout){ 0 };
	for (size_t i = 0; i < COUNT_OF(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			layout->version = &versions[i];
	if (major == NO_VALUE)
		return error_new("this build of V8 does not export its version");
	if (!layout->version)
		return error_new("V8 %d.%d is not supported", major, minor);
	if (read_variable(binary, &exports, "v8dbg_TaggedSize") != sizeof(uint64_t))
		return error_new("V8 with pointer compression is not supported");

	for (size_t i = 0; i < COUNT_OF(exported_numbers); i++) {
		const struct exported_number *number = &exported_numbers[i];
		int32_t value = read_exported_number(binary, &exports, number);
		if (value < 0 && !number->is_optional)
			return error_new("this build of V8 %d.%d lacks v8dbg_%s", major, minor, number->names[0]);
		memcpy((char *)layout + number->member, &value, sizeof(value));
	}
	return is_plausible(layout) ? NULL : error_new("this build of V8 %d.%d has an unknown layout", major, minor);
}
