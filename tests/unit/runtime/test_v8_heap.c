/* Tests reading a simulated heap of V8, while its objects are replaced and damaged. */
#include "base/clock.h"
#include "runtime/v8/code_cache.h"
#include "runtime/v8/known_functions.h"
#include "tests/support/testing.h"

#define HEAP_ADDRESS UINT64_C(0x10000000)
#define SMI(value) ((uint64_t)(value) << 32)
#define OBJECT(type, ...) add_object(type, (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))

enum {
	TYPE_TWO_BYTE = 0x20,
	TYPE_ONE_BYTE = 0x28,
	TYPE_CONCATENATED = 0x29,
	TYPE_EXTERNAL = 0x2a,
	TYPE_SLICED = 0x2b,
	TYPE_THIN = 0x2d,
	TYPE_UNCACHED = 0x3a,
	TYPE_MAP = 200,
	TYPE_SHARED,
	TYPE_SCOPE,
	TYPE_SCRIPT,
	TYPE_BYTECODE,
	TYPE_BYTES,
	TYPE_ARRAY,
	TYPE_CODE,
	TYPE_INSTRUCTIONS,
};

static const struct v8_version version = { .has_fixed_scope_range = true,
	                                   .code_deoptimization_data = 8,
	                                   .code_flags = 52,
	                                   .code_size = 56,
	                                   .bytecode_positions = 24,
	                                   .script_source_url = 112,
	                                   .literals_index = 2 };

static const struct v8_layout layout = { .version = &version,
	                                 .function_shared = 32,
	                                 .shared_name = 16,
	                                 .shared_script = 32,
	                                 .bytecode_data = 64,
	                                 .instructions_header_bytes = 32,
	                                 .map_type = TYPE_MAP,
	                                 .shared_type = TYPE_SHARED,
	                                 .shared_wrapper_type = -1,
	                                 .scope_type = TYPE_SCOPE,
	                                 .script_type = TYPE_SCRIPT,
	                                 .debug_info_type = -1,
	                                 .bytecode_type = TYPE_BYTECODE,
	                                 .interpreter_data_type = -1,
	                                 .code_type = TYPE_CODE,
	                                 .instructions_type = TYPE_INSTRUCTIONS,
	                                 .byte_array_type = TYPE_BYTES,
	                                 .trusted_byte_array_type = -1,
	                                 .baseline_kind = 10 };

static struct {
	uint64_t words[2048];
	size_t used_words;
	bool has_ended;
	uint64_t now_ns;
} target;

static struct {
	struct runtime_host host;
	struct v8_heap heap;
	struct v8_image image;
	struct v8_checker checker;
	struct v8_scripts scripts;
	struct v8_known_functions functions;
	struct v8_code_cache codes;
} reader;

static void read_target(__attribute__((unused)) void *context, struct memory_range *ranges, size_t count)
{
	for (struct memory_range *range = ranges; range < ranges + count; range++) {
		uint64_t offset = range->address - HEAP_ADDRESS;
		range->is_read = !target.has_ended && offset < sizeof(target.words) &&
		                 range->size_bytes <= sizeof(target.words) - offset;
		if (range->is_read)
			memcpy(range->to, (const char *)target.words + offset, range->size_bytes);
	}
}

static uint64_t now_ns(void)
{
	return target.now_ns;
}

static void open_reader(void)
{
	memset(&reader, 0, sizeof(reader));
	reader.host = (struct runtime_host){ .reader = { NULL, read_target, now_ns }, .names = frame_names_create() };
	reader.heap = (struct v8_heap){ .host = &reader.host, .layout = layout };
	reader.image.has_searched_sizes = true;
	reader.checker.heap = reader.scripts.heap = &reader.heap;
	reader.functions = (struct v8_known_functions){ .checker = &reader.checker, .scripts = &reader.scripts };
	reader.codes = (struct v8_code_cache){ .checker = &reader.checker,
		                               .scripts = &reader.scripts,
		                               .image = &reader.image };
}

static int close_reader(__attribute__((unused)) void **state)
{
	v8_code_cache_deinit(&reader.codes);
	v8_known_functions_deinit(&reader.functions);
	v8_scripts_deinit(&reader.scripts);
	v8_checker_deinit(&reader.checker);
	v8_heap_deinit(&reader.heap);
	symbolizer_free(frame_names_symbolizer(reader.host.names));
	runtime_host_deinit(&reader.host);
	return 0;
}

static int start_target(__attribute__((unused)) void **state)
{
	memset(&target, 0, sizeof(target));
	target.words[0] = HEAP_ADDRESS + 1;
	target.words[1] = SMI(TYPE_MAP);
	target.used_words = 2;
	target.now_ns = 10 * NS_PER_SECOND;
	open_reader();
	return 0;
}

static uint64_t *words_of(uint64_t object)
{
	return &target.words[(object - HEAP_ADDRESS) / 8];
}

/* Each object gets a map of its own, and is aligned as instructions are. `fields` follow the map. */
static uint64_t add_object(int type, const void *fields, size_t size_bytes)
{
	size_t map = target.used_words, start = (map + 5) / 4 * 4;
	target.words[map] = HEAP_ADDRESS + 1;
	target.words[map + 1] = SMI(type);
	target.words[start] = HEAP_ADDRESS + 8 * map + 1;
	memcpy(&target.words[start + 1], fields, size_bytes);
	target.used_words = start + 2 + size_bytes / 8;
	return HEAP_ADDRESS + 8 * start + 1;
}

static uint64_t add_sequence(int type, const void *elements, size_t length, size_t size_bytes)
{
	uint64_t fields[32] = { SMI(length) };
	memcpy(fields + 1, elements, size_bytes);
	return add_object(type, fields, 8 + size_bytes);
}

static uint64_t add_string(const char *text)
{
	return add_sequence(TYPE_ONE_BYTE, text, strlen(text), strlen(text));
}

/* The function begins on line 2 and ends on line 4, after each kind of line end. */
static uint64_t add_function(const char *name, int script_id, uint64_t bytecode)
{
	uint64_t source = add_string("first\r\nsecond\rthird\nfourth"), url = add_string("file:///a%20b.mjs");
	uint64_t script = OBJECT(TYPE_SCRIPT, source, url, 0, 0, 0, 0, 0, SMI(script_id), 0, 0, 0, 0, 0, 0);
	uint64_t scope = OBJECT(TYPE_SCOPE, 3 << 12, 0, 0, SMI(8), SMI(24), add_string(name), 0);
	return OBJECT(TYPE_SHARED, bytecode, scope, 0, script);
}

static uint64_t add_bytecode(void)
{
	return OBJECT(TYPE_BYTECODE, 0, 0, 0, 0, 0, 0, 0);
}

static void check_string(uint64_t string, const char *expected)
{
	AUTO_FREE char *text = v8_read_string(&reader.heap, string);
	assert_string_equal(text ?: "(unreadable)", expected ?: "(unreadable)");
}

TEST(strings_of_all_shapes_become_utf8)
{
	const uint16_t units[] = { 0x20ac, 0xd835, 0xdcb3, 0xd800, 0 };
	uint64_t wide = add_sequence(TYPE_TWO_BYTE, units, 5, sizeof(units)), plain = add_string("gr\xf6\xdf"
	                                                                                         "e");
	uint64_t characters = plain - 1 + 16, resource = OBJECT(TYPE_ARRAY, 0, characters, 2) - 1;
	uint64_t slice = OBJECT(TYPE_SLICED, SMI(2), plain, SMI(2));
	check_string(wide, "€𝒳\xef\xbf\xbd\xef\xbf\xbd");
	check_string(OBJECT(TYPE_CONCATENATED, SMI(7), OBJECT(TYPE_THIN, SMI(5), plain), slice), "größeöß");
	check_string(OBJECT(TYPE_EXTERNAL, SMI(3), 0, characters), "grö");
	check_string(OBJECT(TYPE_UNCACHED, SMI(2), resource), "gr");
}

TEST(damaged_strings_are_unreadable)
{
	uint64_t cycle = OBJECT(TYPE_THIN, SMI(5), 0);
	words_of(cycle)[2] = cycle;
	check_string(cycle, NULL);
	check_string(OBJECT(TYPE_SLICED, SMI(2), add_string("abc"), SMI(2)), NULL);
	check_string(OBJECT(TYPE_EXTERNAL, SMI(INT32_MAX), 0, 8), NULL);
	check_string(add_bytecode(), NULL);
	check_string(SMI(1), NULL);
}

static struct source_frame frame_at(struct v8_known_function *known, int32_t script_offset)
{
	AUTO_ARRAY(struct source_frame) chain = NULL;
	frame_names_chain(reader.host.names, v8_name_known_function(&reader.heap, known, script_offset), &chain);
	return chain[0];
}

/* Names an interpreted frame of a stack that was taken 20 ms ago, and lets as much time pass. */
static const char *name_frame(uint64_t bytecode, uint64_t function, uint64_t shared)
{
	reader.checker.time_ns = target.now_ns + 1;
	target.now_ns += 20 * NS_PER_MS;
	struct v8_known_function *known = map_get(reader.functions.by_address, bytecode);
	if (known)
		v8_checker_add_evidence(&reader.checker, &known->evidence);
	v8_checker_run(&reader.checker);
	known = v8_find_owner(&reader.functions, bytecode, shared);
	bool is_known =
		known && v8_checker_accepts(&reader.checker, &known->evidence, (struct v8_witness){ function, shared });
	return is_known ? frame_at(known, -1).function : "unknown";
}

TEST(a_function_has_its_path_and_lines)
{
	uint64_t bytecode = add_bytecode();
	struct v8_known_function *known = v8_find_owner(&reader.functions, bytecode, add_function("", 1, bytecode));
	assert_string_equal(frame_at(known, 14).long_name, "(anonymous):2");
	assert_string_equal(frame_at(known, 14).file, "/a b.mjs");
	assert_int_equal(frame_at(known, 14).line, 3);
	assert_int_equal(frame_at(known, 20).line, 4);
	assert_int_equal(frame_at(known, 25).line, 2);
}

TEST(copies_of_a_script_share_their_lines)
{
	uint64_t first = add_bytecode(), second = add_bytecode();
	v8_find_owner(&reader.functions, first, add_function("first", 1, first));
	struct v8_known_function *known = v8_find_owner(&reader.functions, second, add_function("second", 2, second));
	assert_int_equal(frame_at(known, 20).line, 4);
	assert_int_equal(arrlen(reader.scripts.by_key), 2);
	assert_int_equal(arrlen(reader.scripts.line_tables), 1);
}

TEST(a_closure_that_has_moved_does_not_mislead)
{
	uint64_t bytecode = add_bytecode(), own = add_function("own", 1, bytecode);
	uint64_t other = add_function("other", 2, add_bytecode());
	assert_string_equal(name_frame(bytecode, 1, other), "unknown");
	assert_string_equal(name_frame(bytecode, 1, own), "own");
	assert_string_equal(name_frame(bytecode, 1, other), "own");
}

TEST(bytecode_that_was_replaced_after_the_sample_is_unknown)
{
	uint64_t bytecode = add_bytecode();
	assert_string_equal(name_frame(bytecode, 1, add_function("first", 1, bytecode)), "first");
	/* The old function is intact, and the new one even has the same closure. */
	uint64_t second = add_function("second", 2, bytecode);
	assert_string_equal(name_frame(bytecode, 1, second), "unknown");
	assert_string_equal(name_frame(bytecode, 1, second), "second");
	words_of(bytecode)[2] = SMI(1);
	words_of(second)[1] = 0;
	assert_string_equal(name_frame(bytecode, 1, second), "unknown");
}

TEST(repeated_replacement_makes_all_new_functions_wait_for_a_second_stack)
{
	uint64_t reused = add_bytecode(), early = add_bytecode(), late = add_bytecode();
	for (int id = 0; id < 3; id++)
		name_frame(reused, 1, add_function("reused", id, reused));
	assert_string_equal(name_frame(early, 1, add_function("early", 3, early)), "unknown");
	target.now_ns += 2 * NS_PER_SECOND;
	assert_string_equal(name_frame(late, 1, add_function("late", 4, late)), "late");
}

TEST(a_generated_function_is_named_only_in_stacks_after_its_script_was_read)
{
	uint64_t bytecode = add_bytecode(), shared = add_function("generated", 1, bytecode);
	words_of(words_of(shared)[4])[2] = add_string("");
	assert_string_equal(name_frame(bytecode, 1, shared), "unknown");
	assert_string_equal(name_frame(bytecode, 1, shared), "generated");
}

TEST(after_the_process_has_ended_only_the_same_closure_is_named)
{
	uint64_t bytecode = add_bytecode();
	name_frame(bytecode, 1, add_function("own", 1, bytecode));
	target.has_ended = true;
	assert_string_equal(name_frame(bytecode, 1, 0), "own");
	assert_string_equal(name_frame(bytecode, 9, 0), "unknown");
}

/* Returns the address of code for outer(), which has inner() inlined from its fifth byte on. */
static uint64_t add_optimized_code(void)
{
	uint64_t literals = OBJECT(TYPE_ARRAY, SMI(1), add_function("inner", 1, 0));
	uint64_t inlinings = OBJECT(TYPE_BYTES, SMI(16), (14 + 1) << 1, 0);
	uint64_t data = OBJECT(TYPE_ARRAY, SMI(11), 0, SMI(1), literals, 0, 0, SMI(7), add_function("outer", 2, 0),
	                       inlinings, 0, 0, 0);
	uint64_t positions = add_sequence(TYPE_BYTES, "\x0a\xd4\x80\x80\x80\x10", 6, 6);
	uint64_t instructions = OBJECT(TYPE_INSTRUCTIONS, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
	words_of(instructions)[1] = OBJECT(TYPE_CODE, data, positions, 0, instructions, 0, SMI(12), 64);
	return instructions - 1 + 32;
}

TEST(optimized_code_is_found_from_any_of_its_addresses_and_has_its_inlined_calls)
{
	uint64_t start = add_optimized_code();
	assert_null(v8_code_read(&reader.codes, start + 64));
	struct v8_code *code = v8_code_read(&reader.codes, start + 63);
	assert_non_null(code);
	AUTO_ARRAY(struct source_frame) chain = NULL;
	frame_names_chain(reader.host.names, v8_code_name_frame(&reader.heap, code, start + 4), &chain);
	assert_int_equal(arrlen(chain), 2);
	assert_string_equal(text_of("%s:%u %s:%u", chain[0].function, chain[0].line, chain[1].function, chain[1].line),
	                    "outer:3 inner:4");
}

TEST(no_damaged_word_crashes_or_hangs_the_reader)
{
	uint64_t start = add_optimized_code(), bytecode = add_bytecode(), shared = add_function("own", 3, bytecode);
	for (size_t i = 0; i < target.used_words; i++) {
		const uint64_t intact = target.words[i];
		const uint64_t damage[] = {
			0,         UINT64_MAX,        SMI(INT32_MAX), SMI(-1),
			SMI(1000), UINT64_C(1) << 31, shared,         HEAP_ADDRESS + 8 * (i & ~(size_t)3) + 1
		};
		for (size_t kind = 0; kind < COUNT_OF(damage); kind++) {
			target.words[i] = damage[kind];
			struct v8_code *code = v8_code_read(&reader.codes, start + 4);
			if (code && code->kind == V8_CODE_OPTIMIZED)
				v8_code_name_frame(&reader.heap, code, start + 4);
			name_frame(bytecode, 1, shared);
			v8_find_builtin(&reader.functions, shared);
			close_reader(NULL);
			open_reader();
		}
		target.words[i] = intact;
	}
	assert_string_equal(name_frame(bytecode, 1, shared), "own");
}

#define HEAP_TEST(name) cmocka_unit_test_setup_teardown(name, start_target, close_reader)

int main(void)
{
	const struct CMUnitTest tests[] = {
		HEAP_TEST(strings_of_all_shapes_become_utf8),
		HEAP_TEST(damaged_strings_are_unreadable),
		HEAP_TEST(a_function_has_its_path_and_lines),
		HEAP_TEST(copies_of_a_script_share_their_lines),
		HEAP_TEST(a_closure_that_has_moved_does_not_mislead),
		HEAP_TEST(bytecode_that_was_replaced_after_the_sample_is_unknown),
		HEAP_TEST(repeated_replacement_makes_all_new_functions_wait_for_a_second_stack),
		HEAP_TEST(a_generated_function_is_named_only_in_stacks_after_its_script_was_read),
		HEAP_TEST(after_the_process_has_ended_only_the_same_closure_is_named),
		HEAP_TEST(optimized_code_is_found_from_any_of_its_addresses_and_has_its_inlined_calls),
		HEAP_TEST(no_damaged_word_crashes_or_hangs_the_reader),
	};
	return RUN_TESTS(tests);
}
