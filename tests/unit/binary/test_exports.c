/* Tests the look-up of exported symbols against nm, with both kinds of hash table. */
#include "binary/exports.h"
#include "tests/support/binaries.h"

#define VARIABLE_COUNT 300

static void check_library(const char *hash_style)
{
	const char *directory = build_in(
		hash_style,
		"{ seq -f 'int variable_%%g = 1;' %d; echo 'extern int imported; static int hidden; int *get(int n) { "
		"return n ? &imported : &hidden; }'; } | cc -shared -fPIC -Wl,--hash-style=%s -x c -o library.so -",
		VARIABLE_COUNT, hash_style);
	const char *path = text_of("%s/library.so", directory);
	AUTO(binary_free) struct binary *binary = open_binary(path);
	struct exports exports = exports_of(binary);

	const char *listing = run_ok("nm --dynamic --defined-only %s", path).out;
	size_t count = 0;
	for (char *end; *listing; listing = strchr(listing, '\n') + 1, count++) {
		uint64_t address = strtoull(listing, &end, 16);
		const char *name = end + strlen(" D ");
		assert_int_equal(exports_find(&exports, text_of("%.*s", (int)strcspn(name, "\n"), name)), address);
	}
	assert_true(count > VARIABLE_COUNT);
	const char *const absent[] = { "imported", "hidden", "variable_", "variable_1x", "" };
	for (size_t i = 0; i < COUNT_OF(absent); i++)
		assert_int_equal(exports_find(&exports, absent[i]), 0);
}

TEST(a_gnu_hash_table_gives_what_the_file_defines_and_nothing_else)
{
	check_library("gnu");
}

TEST(a_system_v_hash_table_gives_the_same)
{
	check_library("sysv");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gnu_hash_table_gives_what_the_file_defines_and_nothing_else),
		cmocka_unit_test(a_system_v_hash_table_gives_the_same),
	};
	return RUN_TESTS(tests);
}
