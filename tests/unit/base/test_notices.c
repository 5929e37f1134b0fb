#include "base/notices.h"
#include "tests/support/testing.h"

TEST(a_repeated_text_is_kept_once_in_its_first_position)
{
	struct notices notices = { 0 }, later = { 0 };
	assert_string_equal(notices_add(&notices, "lost %d", 1), "lost 1");
	assert_null(notices_add(&notices, "lost 1"));
	notices_add(&later, "lost 2");
	notices_add(&later, "lost 1");
	notices_move(&notices, &later);
	assert_null(later.lines);
	assert_int_equal(arrlen(notices.lines), 2);
	assert_string_equal(notices.lines[1], "lost 2");
	notices_clear(&notices);
}

TEST(a_full_list_says_once_that_notices_are_left_out)
{
	struct notices notices = { .limit = 3 };
	notices_add(&notices, "first");
	notices_add(&notices, "second");
	assert_null(notices_add(&notices, "second"));
	assert_contains(notices_add(&notices, "third"), "left out");
	assert_null(notices_add(&notices, "fourth"));
	assert_int_equal(arrlen(notices.lines), 3);
	notices_clear(&notices);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_repeated_text_is_kept_once_in_its_first_position),
		cmocka_unit_test(a_full_list_says_once_that_notices_are_left_out),
	};
	return RUN_TESTS(tests);
}
