#include "recorder/file_series.h"
#include "tests/support/process.h"

static const struct user self;

static void fail_on_message(__attribute__((unused)) void *context,
                            __attribute__((unused)) enum recorder_message_kind kind, const char *text)
{
	fail_msg("unexpected message: %s", text);
}

static const struct recorder_listener listener = { .message = fail_on_message };

/* Creates a directory with the `existing` files, adds `count` files of a series to it, and returns its listing. */
static const char *add_files(const char *name, const char *existing, uint64_t keep, int count)
{
	static int directory_count;
	const char *directory = scratch_path(text_of("series.%d", directory_count++));
	run_ok("mkdir %s && cd %s && for name in %s; do touch $name; done", directory, directory, existing);
	AUTO(file_series_free)
	struct file_series *series = file_series_create(text_of("%s/%s", directory, name), keep, &self, &listener);
	assert_ok(file_series_check(series));
	for (int i = 0; i < count; i++)
		assert_ok(file_series_add(series, NULL, 0, NULL));
	return run_ok("LC_ALL=C ls -A %s | tr '\\n' ' '", directory).out;
}

TEST(the_number_goes_before_the_extension)
{
	assert_string_equal(add_files("app.v2.data", "", 0, 2), "app.v2.0001.data app.v2.0002.data ");
	assert_string_equal(add_files("app", "", 0, 1), "app.0001 ");
	assert_string_equal(add_files(".hidden", "", 0, 1), ".hidden.0001 ");
	assert_string_equal(add_files("a.data", "", 0, 0), "");
}

TEST(numbering_continues_after_the_highest_existing_number)
{
	assert_string_equal(add_files("a.data", "a.9999.data", 0, 1), "a.10000.data a.9999.data ");
	assert_string_equal(add_files("a.data", "a.0005.json ab.0006.data a.202601011200.data", 0, 1),
	                    "a.0001.data a.0005.json a.202601011200.data ab.0006.data ");
}

TEST(only_its_own_oldest_files_are_deleted)
{
	assert_string_equal(add_files("a.data", "a.data a.0002.data", 2, 4),
	                    "a.0002.data a.0005.data a.0006.data a.data ");
}

TEST(two_series_with_one_path_never_reuse_a_number)
{
	const char *path = scratch_path("shared/a b.data");
	AUTO(file_series_free) struct file_series *first = file_series_create(path, 1, &self, &listener);
	AUTO(file_series_free) struct file_series *second = file_series_create(path, 1, &self, &listener);
	assert_ok(file_series_add(first, NULL, 0, NULL));
	assert_ok(file_series_add(second, NULL, 0, NULL));
	assert_ok(file_series_add(first, NULL, 0, NULL));
	assert_string_equal(run_ok("for path in %s; do basename \"$path\"; done", file_series_pattern(first)).out,
	                    "a b.0002.data\na b.0003.data\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_number_goes_before_the_extension),
		cmocka_unit_test(numbering_continues_after_the_highest_existing_number),
		cmocka_unit_test(only_its_own_oldest_files_are_deleted),
		cmocka_unit_test(two_series_with_one_path_never_reuse_a_number),
	};
	return RUN_TESTS(tests);
}
