#include "model/catalog.h"
#include "model/command_line.h"

#include <stdio.h>

#include "base/text.h"
#include "tests/support/testing.h"

#define FROM_ARGUMENTS(literal) ((char *)keep(command_line_from_arguments(literal, sizeof(literal), false)))

static const char *shortened(const char *text, size_t limit_bytes)
{
	return keep(command_line_shorten(text, limit_bytes));
}

static const char *include_options(unsigned count)
{
	const char *text = "";
	for (unsigned i = 0; i < count; i++)
		text = text_of("%s -I /usr/include/library%u", text, i);
	return text;
}

TEST(arguments_are_joined_and_escaped)
{
	assert_string_equal(FROM_ARGUMENTS("sh\0-c\0echo \033[2J\n\xff"), "sh -c echo \\x1b[2J\\n\\xff");
	assert_string_equal(FROM_ARGUMENTS("postgres: walwriter \0\0\0\0"), "postgres: walwriter");
	assert_null(command_line_from_arguments("\0\0", 3, false));
	assert_null(command_line_from_arguments("", 0, false));
}

TEST(a_source_file_survives_wherever_it_stands)
{
	const char *line = text_of("/usr/lib/gcc/x86_64-linux-gnu/12/cc1%s slow.c -dumpbase slow.c%s -o /tmp/cc4Ab.s",
	                           include_options(200), include_options(200));
	assert_string_equal(shortened(line, 24), "…/cc1 … slow.c …");
	const char *stored = keep(command_line_from_arguments(line, strlen(line), false));
	assert_between((double)strlen(stored), CATALOG_STRING_LIMIT - 40, CATALOG_STRING_LIMIT);
	assert_contains(stored, "/usr/lib/gcc/x86_64-linux-gnu/12/cc1 -I /usr/include/library0 -I");
	assert_contains(stored, " … slow.c … ");
	assert_contains(stored, "/usr/include/library199 -o /tmp/cc4Ab.s");
}

TEST(long_paths_lose_their_directories_and_operands_outlast_options)
{
	assert_string_equal(shortened("g++ -fno-omit-frame-pointer -c /home/me/project/src/net/socket.cpp", 30),
	                    "g++ … -c …/socket.cpp");
	assert_string_equal(shortened("tar --create --gzip=9 --verbose=2 backup photos --one-file-system", 26),
	                    "tar … photos …");
}

TEST(any_text_fits_any_limit_and_stays_printable)
{
	static const char *const pieces[] = { " ", " ", "/", "-", "é", "世界", ".c", "abcdefg", "…", "-o" };
	unsigned seed = 1;
	for (int round = 0; round < 3000; round++) {
		char text[512], *end = text;
		*end = '\0';
		for (int count = rand_r(&seed) % 60; count > 0; count--)
			end = stpcpy(end, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]);
		size_t limit_bytes = COMMAND_LINE_LEAST_BYTES + (size_t)rand_r(&seed) % 80;
		const char *result = shortened(text, limit_bytes);
		assert_true(strlen(result) <= limit_bytes);
		assert_true(text_is_printable(result, strlen(result)));
		if (strlen(text) <= limit_bytes)
			assert_string_equal(result, text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arguments_are_joined_and_escaped),
		cmocka_unit_test(a_source_file_survives_wherever_it_stands),
		cmocka_unit_test(long_paths_lose_their_directories_and_operands_outlast_options),
		cmocka_unit_test(any_text_fits_any_limit_and_stays_printable),
	};
	return RUN_TESTS(tests);
}
