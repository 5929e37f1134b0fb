#include "base/suggest.h"
#include "tests/support/testing.h"

static struct error *suggest(const char *typed)
{
	static const char *const names[] = { "record", "report", "export", "top", "app::handle_request",
		                             "record", "request" };
	struct suggestions suggestions = { .typed = typed };
	for (size_t i = 0; i < COUNT_OF(names); i++)
		suggestions_offer(&suggestions, names[i]);
	return error_suggest(error_new("no"), &suggestions, "see the list");
}

TEST(a_typo_finds_the_name)
{
	assert_fails_with(suggest("recrod"), "(did you mean 'record'?)");
	assert_fails_with(suggest("tpo"), "(did you mean 'top'?)");
	assert_fails_with(suggest("TOP"), "(did you mean 'top'?)");
	assert_fails_with(suggest("exprot"), "(did you mean 'export'?)");
}

TEST(the_best_matches_come_first_without_duplicates)
{
	assert_fails_with(suggest("repord"), "(did you mean 'record' or 'report'?)");
	assert_fails_with(suggest("reques"), "(did you mean 'request' or 'app::handle_request'?)");
	assert_fails_with(suggest("re"), "(did you mean 'record', 'report' or 'request'?)");
}

TEST(a_name_without_any_match_gets_the_fallback)
{
	assert_fails_with(suggest("xyzzy"), "no (see the list)");
	assert_fails_with(suggest(""), "no (see the list)");
	assert_fails_with(suggest(text_of("%0100000d", 0)), "no (see the list)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_typo_finds_the_name),
		cmocka_unit_test(the_best_matches_come_first_without_duplicates),
		cmocka_unit_test(a_name_without_any_match_gets_the_fallback),
	};
	return RUN_TESTS(tests);
}
