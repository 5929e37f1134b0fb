#include "model/catalog.h"
#include "tests/support/testing.h"

static frame_id add_frame(struct catalog *catalog, const char *name, frame_id inlined_into)
{
	function_id function =
		catalog_add_function(catalog, (struct function){ .name = catalog_add_string(catalog, name) });
	return catalog_add_frame(catalog, (struct frame){ .function = function, .inlined_into = inlined_into });
}

TEST(equal_rows_share_an_id_and_distinct_ones_do_not)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	uint32_t first = catalog_count(catalog, TABLE_LOCATIONS);
	for (int round = 0; round < 2; round++)
		for (uint32_t i = 0; i < 50000; i++)
			assert_int_equal(catalog_add_location(catalog, (struct location){ .address = i + 1 }),
			                 first + i);
}

TEST(a_rename_keeps_the_thread_and_is_reported_once)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	thread_id id = catalog_add_thread(catalog, (struct thread){ .pid = 1, .tid = 2 });
	string_id name = catalog_add_string(catalog, "render");
	catalog_set_thread_name(catalog, id, name);
	catalog_set_thread_name(catalog, id, name);
	assert_int_equal(catalog_add_thread(catalog, (struct thread){ .pid = 1, .tid = 2 }), id);
	assert_int_equal(catalog_thread(catalog, id)->name, name);
	AUTO_ARRAY(struct revision) revisions = catalog_take_revisions(catalog);
	assert_int_equal(arrlen(revisions), 1);
	assert_null(catalog_take_revisions(catalog));
}

TEST(a_stack_lists_inlined_frames_root_first)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	frame_id inner = add_frame(catalog, "inner", add_frame(catalog, "outer", 0));
	location_id location = catalog_add_location(catalog, (struct location){ .address = 16, .frame = inner });
	stack_id stack = catalog_add_stack(catalog, STACK_TRUNCATED, location);
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(catalog, stack, &frames);
	assert_true(catalog_stack(catalog, stack)->truncated);
	assert_int_equal(arrlen(frames), 3);
	assert_string_equal(catalog_frame_name(catalog, frames[0]), "[truncated]");
	assert_string_equal(catalog_frame_name(catalog, frames[1]), "outer");
	assert_string_equal(catalog_frame_name(catalog, frames[2]), "inner");
}

TEST(hostile_bytes_become_text)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	string_id id = catalog_add_string(catalog, "a\n\x1b[31m\xff\xc2\x9b é");
	assert_string_equal(catalog_string(catalog, id), "a\\n\\x1b[31m\\xff\\xc2\\x9b é");
	assert_int_equal(catalog_add_string(catalog, catalog_string(catalog, id)), id);
}

TEST(a_string_is_whole_at_the_limit_and_marked_past_it)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	char text[CATALOG_STRING_LIMIT + 1];
	memset(text, 'x', sizeof(text));
	const char *whole = catalog_string(catalog, catalog_add_bytes(catalog, text, CATALOG_STRING_LIMIT));
	assert_int_equal(strspn(whole, "x"), CATALOG_STRING_LIMIT);
	const char *truncated = catalog_string(catalog, catalog_add_bytes(catalog, text, sizeof(text)));
	assert_int_equal(strlen(truncated), CATALOG_STRING_LIMIT);
	assert_contains(truncated, "x…");
}

TEST(a_stack_keeps_its_id_in_whatever_order_stacks_are_added)
{
	enum {
		LOCATIONS = 3,
		STEPS = 200000
	};
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	static stack_id callees[STEPS + 2][LOCATIONS];
	unsigned seed = 1;
	stack_id caller = 0;
	for (int step = 0; step < STEPS; step++) {
		uint32_t count = catalog_count(catalog, TABLE_STACKS), location = (uint32_t)rand_r(&seed) % LOCATIONS;
		if (rand_r(&seed) % 4 == 0)
			caller = (uint32_t)rand_r(&seed) % count;
		stack_id *expected = &callees[caller][location];
		*expected = *expected ?: count;
		caller = catalog_add_stack(catalog, caller, 100 + location);
		assert_int_equal(caller, *expected);
	}
}

TEST(an_address_without_a_symbol_is_named_by_its_module_except_in_the_kernel)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	module_id app = catalog_add_module(catalog, (struct module){ .path = catalog_add_string(catalog, "/bin/app") });
	module_id kernel = catalog_add_module(catalog, (struct module){ .kind = MODULE_KERNEL });
	assert_string_equal(catalog_frame_name(catalog, catalog_add_unknown_frame(catalog, app, 0x1f)), "app+0x1f");
	assert_string_equal(catalog_frame_name(catalog, catalog_add_unknown_frame(catalog, 0, 0x1f)), "[unknown]+0x1f");
	assert_string_equal(catalog_frame_name(catalog, catalog_add_unknown_frame(catalog, kernel, 0x1f)),
	                    "[unknown]_[k]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_rows_share_an_id_and_distinct_ones_do_not),
		cmocka_unit_test(a_rename_keeps_the_thread_and_is_reported_once),
		cmocka_unit_test(a_stack_lists_inlined_frames_root_first),
		cmocka_unit_test(hostile_bytes_become_text),
		cmocka_unit_test(a_string_is_whole_at_the_limit_and_marked_past_it),
		cmocka_unit_test(a_stack_keeps_its_id_in_whatever_order_stacks_are_added),
		cmocka_unit_test(an_address_without_a_symbol_is_named_by_its_module_except_in_the_kernel),
	};
	return RUN_TESTS(tests);
}
