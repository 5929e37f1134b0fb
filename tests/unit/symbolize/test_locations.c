/* Tests the names of a catalog's frames, and symbolizing its locations again with the files in --debug-dir. */
#include "symbolize/locations.h"
#include "tests/support/binaries.h"

static module_id add_module(struct catalog *catalog, const char *path, const char *build_id, enum module_kind kind)
{
	struct module module = { .path = catalog_add_string(catalog, path),
		                 .build_id = catalog_add_string(catalog, build_id),
		                 .kind = kind,
		                 .symbols = SYMBOLS_EXPORTED };
	return catalog_add_module(catalog, module);
}

static location_id add_location(struct catalog *catalog, module_id module, uint64_t address, const char *name)
{
	location_id id = catalog_add_location(catalog, (struct location){ .address = address, .module = module });
	catalog_set_location_frame(catalog, id, catalog_add_named_frame(catalog, module, name));
	return id;
}

static const char *name_of(const struct catalog *catalog, location_id id)
{
	return catalog_frame_name(catalog, catalog_location(catalog, id)->frame);
}

TEST(kernel_names_are_marked_and_never_show_an_address)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	module_id kernel = add_module(catalog, "[kernel]", NULL, MODULE_KERNEL);
	module_id library = add_module(catalog, "/lib/a.so", NULL, MODULE_FILE);
	assert_string_equal(catalog_frame_name(catalog, catalog_add_named_frame(catalog, kernel, "read")), "read_[k]");
	assert_string_equal(catalog_frame_name(catalog, catalog_add_unknown_frame(catalog, kernel, 0xff81)),
	                    "[unknown]_[k]");
	assert_string_equal(catalog_frame_name(catalog, catalog_add_unknown_frame(catalog, library, 0xff81)),
	                    "a.so+0xff81");
}

TEST(a_debug_file_symbolizes_only_its_own_build_and_removes_no_name)
{
	const char *directory =
		build_in("debug", "gcc -O2 -g -Wl,--build-id=0xabcd0123 $S/chain.c $S/library.c -o p && "
	                          "objcopy --only-keep-debug p");
	uint64_t address = nm_symbol(text_of("%s/p", directory), "main").address;
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	module_id module = add_module(catalog, "/bin/app", "abcd0123", MODULE_FILE);
	location_id code = add_location(catalog, module, address, "app+0x1000");
	location_id stub =
		add_location(catalog, module, nm_symbol(text_of("%s/p", directory), "_init").address + 0x34, "f@plt");
	location_id other =
		add_location(catalog, add_module(catalog, "/bin/p", "abce0123", MODULE_FILE), address, "p+0x1000");

	struct notices notices = { 0 };
	assert_ok(locations_symbolize_again(catalog, &directory, 1, &notices));
	assert_string_equal(name_of(catalog, code), "main");
	assert_string_equal(name_of(catalog, stub), "f@plt");
	assert_string_equal(name_of(catalog, other), "p+0x1000");
	assert_int_equal(catalog_module(catalog, module)->symbols, SYMBOLS_LINES);
	assert_int_equal(arrlen(notices.lines), 1);
	assert_contains(notices.lines[0], "another build than /bin/p");
	notices_clear(&notices);
}

TEST(a_debug_directory_that_is_invalid_or_has_no_matching_file_is_reported)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	struct notices notices = { 0 };
	assert_fails_with(locations_symbolize_again(catalog, &(const char *){ "Makefile" }, 1, &notices),
	                  "takes a directory");
	assert_ok(locations_symbolize_again(catalog, &(const char *){ "mk" }, 1, &notices));
	assert_contains(notices.lines[0], "no file in --debug-dir");
	notices_clear(&notices);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernel_names_are_marked_and_never_show_an_address),
		cmocka_unit_test(a_debug_file_symbolizes_only_its_own_build_and_removes_no_name),
		cmocka_unit_test(a_debug_directory_that_is_invalid_or_has_no_matching_file_is_reported),
	};
	return RUN_TESTS(tests);
}
