#include "tests/support/command_lines.h"
#include "tests/support/testing.h"

TEST(each_brief_program_has_its_own_command_line)
{
	check_command_lines_of_brief_programs();
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(each_brief_program_has_its_own_command_line) };
	return RUN_TESTS(tests);
}
