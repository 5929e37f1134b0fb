/* Tests the decoders of HotSpot's streams, names and instructions. */
#include "runtime/hotspot/frame_shape.h"
#include "runtime/hotspot/java_names.h"
#include "runtime/hotspot/streams.h"
#include "tests/support/testing.h"

#define STREAM(version, ...) vm_stream_over((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }), version)

static uint32_t number_in(struct vm_stream stream)
{
	uint32_t number = vm_stream_number(&stream);
	return stream.cursor.failed ? UINT32_MAX : number;
}

TEST(numbers_are_decoded_in_both_codings)
{
	assert_int_equal(number_in(STREAM(17, 191)), 191);
	assert_int_equal(number_in(STREAM(17, 200, 3)), 200 + 3 * 64);
	assert_int_equal(number_in(STREAM(20, 191)), 190);
	assert_int_equal(number_in(STREAM(20, 200, 192, 3)), 199 + 191 * 64 + 2 * 4096);
	assert_int_equal(number_in(STREAM(20, 0)), UINT32_MAX);
	assert_int_equal(number_in(STREAM(17, 200)), UINT32_MAX);
}

TEST(a_bytecode_has_the_line_of_the_nearest_entry_before_it)
{
	/* Index 0 is line 40, index 5 is line 42, and index 3 is line 39. */
	struct vm_stream table = STREAM(17, 0xff, 0, 80, 5 << 3 | 2, 0xff, 3, 5, 0, 9 << 3 | 1);
	assert_int_equal(vm_stream_find_line(table, 2), 40);
	assert_int_equal(vm_stream_find_line(table, 4), 39);
	assert_int_equal(vm_stream_find_line(table, 5), 42);
	assert_int_equal(vm_stream_find_line(table, 500), 42);
	assert_int_equal(vm_stream_find_line(STREAM(17, 0xff, 0, 80, 0xff), 2), 0);
}

TEST(scopes_lead_to_their_callers_and_a_cycle_gives_none)
{
	struct vm_scope chain[4];
	assert_int_equal(vm_stream_read_scopes(STREAM(17, 0xff, 0, 1, 0, 1, 2, 8), 4, chain, 4), 2);
	assert_memory_equal(chain, ((struct vm_scope[]){ { 2, 7 }, { 1, -1 } }), 2 * sizeof(*chain));
	assert_int_equal(vm_stream_read_scopes(STREAM(17, 0xff, 1, 1, 0), 1, chain, 4), 0);
	assert_int_equal(vm_stream_read_scopes(STREAM(17, 0xff, 0, 1, 0), 9, chain, 4), 0);
}

TEST(the_optional_parts_of_a_field_are_skipped)
{
	struct vm_field fields[4];
	struct vm_stream stream = STREAM(21, 3, 1, 8, 2, 13, 1, 6, 99, 99, 10, 2, 17, 1, 1);
	assert_int_equal(vm_stream_read_fields(stream, fields, 4), 2);
	assert_memory_equal(fields, ((struct vm_field[]){ { 7, 12 }, { 9, 16 } }), 2 * sizeof(*fields));
}

TEST(generated_classes_have_the_same_name_in_every_run)
{
	static const char *const CASES[][2] = {
		{ "java/util/Map$Entry", "java.util.Map$Entry" },
		{ "a/Shop$1", "a.Shop$1" },
		{ "a/Shop$$Lambda$14/1831932724", "a.Shop$$Lambda" },
		{ "a/Shop$$Lambda$14+0x0000000800c01000", "a.Shop$$Lambda" },
		{ "a/Shop$$Lambda+0x00007f3c", "a.Shop$$Lambda" },
		{ "jdk/internal/reflect/GeneratedMethodAccessor12", "jdk.internal.reflect.GeneratedMethodAccessor" },
		{ "a/Shop$ProxyFactory", "a.Shop$ProxyFactory" },
		{ "[[La/Shop;", "a.Shop[][]" },
	};
	for (size_t i = 0; i < sizeof(CASES) / sizeof(*CASES); i++)
		assert_string_equal(keep(java_class_name(CASES[i][0])), CASES[i][1]);
	assert_string_equal(keep(java_source_path("a/b/Form$MH+0x1f", "Form.java")), "a/b/Form.java");
	assert_string_equal(keep(java_source_path("Shop", "Shop.java")), "Shop.java");
}

TEST(parameters_and_strings_are_spelled_as_in_java)
{
	assert_string_equal(keep(java_parameters("(IZ[Ljava/lang/String;)V")), "(int, boolean, java.lang.String[])");
	assert_string_equal(keep(java_parameters("()J")), "()");
	assert_null(java_parameters("(Ljava/lang"));
	assert_null(java_parameters("run"));
	assert_string_equal(keep(java_string_text((uint8_t[]){ 'a', 0xe9 }, 2, false)), "aé");
	assert_string_equal(keep(java_string_text((uint8_t[]){ 0x3d, 0xd8, 0, 0xde, 0x3d, 0xd8 }, 6, true)),
	                    "\U0001f600\ufffd");
}

struct step {
	const char *instruction;
	size_t size_bytes;
	/* The state of the frame before the instruction runs. */
	enum frame_shape shape;
};

#define STEP(instruction, shape)                                                                                       \
	{                                                                                                              \
		instruction, sizeof(instruction) - 1, shape                                                            \
	}

static void check_shapes(enum frame_shape (*shape_of)(const struct code_window *), const struct step *steps,
                         size_t count)
{
	uint8_t code[256] = { 0 };
	size_t offset = 0;
	for (size_t i = 0; i < count; offset += steps[i++].size_bytes)
		memcpy(code + CODE_BEFORE_BYTES + offset, steps[i].instruction, steps[i].size_bytes);
	offset = 0;
	for (size_t i = 0; i < count; offset += steps[i++].size_bytes) {
		struct code_window window;
		memcpy(window.bytes, code + offset, sizeof(window.bytes));
		assert_int_equal(shape_of(&window), steps[i].shape);
	}
}

TEST(each_instruction_of_a_compiled_method_has_its_frame_shape)
{
	static const struct step STEPS[] = {
#if defined(__x86_64__)
		STEP("\x89\x84\x24\x00\xc0\xfe\xff", SHAPE_NONE), /* mov [rsp - 0x14000], eax */
		STEP("\x55", SHAPE_NONE),                         /* push rbp */
		STEP("\x48\x83\xec\x20", SHAPE_RECORD),           /* sub rsp, 0x20 */
		STEP("\x8b\xc6", SHAPE_COMPLETE),                 /* mov eax, esi */
		STEP("\x48\x83\xc4\x20", SHAPE_COMPLETE),         /* add rsp, 0x20 */
		STEP("\x5d", SHAPE_RECORD),                       /* pop rbp */
		STEP("\x49\x3b\x67\x28", SHAPE_NONE),             /* cmp rsp, [r15 + 0x28] */
		STEP("\x0f\x87\x01\x00\x00\x00", SHAPE_NONE),     /* ja */
		STEP("\xc3", SHAPE_NONE),                         /* ret */
		STEP("\x8b\xc6", SHAPE_COMPLETE),
#else
		STEP("\xff\x83\x00\xd1", SHAPE_NONE),      /* sub sp, sp, #32 */
		STEP("\xfd\x7b\x01\xa9", SHAPE_ALLOCATED), /* stp x29, x30, [sp, #16] */
		STEP("\xe0\x03\x01\x2a", SHAPE_COMPLETE),  /* mov w0, w1 */
		STEP("\xfd\x7b\x41\xa9", SHAPE_COMPLETE),  /* ldp x29, x30, [sp, #16] */
		STEP("\xff\x83\x00\x91", SHAPE_COMPLETE),  /* add sp, sp, #32 */
		STEP("\x88\x17\x40\xf9", SHAPE_NONE),      /* ldr x8, [x28, #40] */
		STEP("\xc0\x03\x5f\xd6", SHAPE_NONE),      /* ret */
		STEP("\xe0\x03\x01\x2a", SHAPE_COMPLETE),
#endif
	};
	check_shapes(compiled_frame_shape, STEPS, sizeof(STEPS) / sizeof(*STEPS));
}

TEST(an_interpreted_frame_is_gone_until_the_jump_to_its_caller)
{
	static const struct step STEPS[] = {
#if defined(__x86_64__)
		STEP("\xc9", SHAPE_COMPLETE),                         /* leave */
		STEP("\x41\xc6\x87\xbe\x03\x00\x00\x00", SHAPE_LEFT), /* mov byte [r15 + 0x3be], 0 */
		STEP("\x41\x5d", SHAPE_LEFT),                         /* pop r13 */
		STEP("\x48\x8b\xe3", SHAPE_RETURNING),                /* mov rsp, rbx */
		STEP("\x41\xff\xe5", SHAPE_RETURNING),                /* jmp r13 */
		STEP("\x8b\xc6", SHAPE_COMPLETE),
#else
		STEP("\xfd\x7b\xc1\xa8", SHAPE_COMPLETE),  /* ldp x29, x30, [sp], #16 */
		STEP("\x9f\xee\x7c\x92", SHAPE_RETURNING), /* and sp, x20, #-16 */
		STEP("\xc0\x03\x5f\xd6", SHAPE_RETURNING), /* ret */
		STEP("\xe0\x03\x01\x2a", SHAPE_COMPLETE),
#endif
	};
	check_shapes(interpreted_frame_shape, STEPS, sizeof(STEPS) / sizeof(*STEPS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_decoded_in_both_codings),
		cmocka_unit_test(a_bytecode_has_the_line_of_the_nearest_entry_before_it),
		cmocka_unit_test(scopes_lead_to_their_callers_and_a_cycle_gives_none),
		cmocka_unit_test(the_optional_parts_of_a_field_are_skipped),
		cmocka_unit_test(generated_classes_have_the_same_name_in_every_run),
		cmocka_unit_test(parameters_and_strings_are_spelled_as_in_java),
		cmocka_unit_test(each_instruction_of_a_compiled_method_has_its_frame_shape),
		cmocka_unit_test(an_interpreted_frame_is_gone_until_the_jump_to_its_caller),
	};
	return RUN_TESTS(tests);
}
