#include "binary/elf/go_table.h"
#include "tests/support/binaries.h"

/* The line numbers are those of names.go. */
static void assert_stripped_program_is_symbolized(const char *name, const char *flags)
{
	require_program("go");
	const char *directory = build_in(name, "go build %s -o full $S/names.go && strip full -o p", flags);
	struct function_symbol method = nm_symbol(text_of("%s/full", directory), "main.(*basket).weigh");
	AUTO(binary_free) struct binary *binary = open_binary(text_of("%s/p", directory));
	assert_true(binary_is_go(binary));
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, "p", NULL);
	assert_int_equal(symbols_quality(symbols), QUALITY_LINES);

	size_t inlined_count = 0;
	for (uint64_t offset = 0; offset < method.size_bytes; offset++) {
		struct source_chain chain = symbols_resolve(symbols, method.address + offset);
		assert_string_equal(chain.frames[0].function, method.name);
		assert_contains(chain.frames[0].file, "/names.go");
		assert_in_range(chain.frames[0].line, 11, 15);
		if (chain.count == 1)
			continue;
		inlined_count++;
		assert_int_equal(chain.frames[0].line, 13);
		assert_string_equal(chain.frames[1].function, "main.mix");
		assert_int_equal(chain.frames[1].line, 7);
	}
	assert_true(inlined_count > 0);
	assert_string_equal(names_at(symbols, 0x10), "p+0x10");
}

TEST(a_stripped_program_has_names_lines_and_inlined_calls)
{
	assert_stripped_program_is_symbolized("plain", "");
}

TEST(an_externally_linked_stripped_program_has_names_lines_and_inlined_calls)
{
	assert_stripped_program_is_symbolized("external", "-ldflags=-linkmode=external");
}

TEST(both_layouts_of_an_inlined_call_are_read)
{
	const char *const versions[] = { "go_1_18", "go_1_20" };
	for (size_t i = 0; i < COUNT_OF(versions); i++) {
		size_t size_bytes;
		const char *bytes = read_whole_file(text_of("tests/fuzz/corpus/go_table/%s", versions[i]), &size_bytes);
		struct cursor whole = cursor_over(bytes, size_bytes);
		struct go_table *table = go_table_from_bytes(whole, 0x1000, whole);
		AUTO_ARRAY(struct source_frame) frames = NULL;
		assert_false(go_table_resolve(table, 0x1040, &frames));
		assert_true(go_table_resolve(table, 0x1014, &frames));
		assert_int_equal(arrlen(frames), 2);
		assert_string_equal(frames[0].function, "main.weigh");
		assert_string_equal(frames[1].function, "main.mix");
		go_table_free(table);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stripped_program_has_names_lines_and_inlined_calls),
		cmocka_unit_test(an_externally_linked_stripped_program_has_names_lines_and_inlined_calls),
		cmocka_unit_test(both_layouts_of_an_inlined_call_are_read),
	};
	return RUN_TESTS(tests);
}
