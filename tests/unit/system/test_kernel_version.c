#include "system/kernel_version.h"
#include "tests/support/testing.h"

static const char *version_of(const char *release, const char *build, const char *signature)
{
	struct kernel_version version = kernel_version_parse(release, build, signature);
	return text_of("%u.%u.%u", version.major, version.minor, version.patch);
}

static bool can_deadlock(const char *release)
{
	return kernel_version_can_deadlock(kernel_version_parse(release, "#1 SMP", NULL));
}

TEST(the_upstream_version_of_a_distribution_kernel_is_found)
{
	assert_string_equal(version_of("6.1.0-18-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)", NULL),
	                    "6.1.76");
	assert_string_equal(version_of("6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)", NULL),
	                    "6.1.63");
	assert_string_equal(version_of("6.1.0-1036-oem", "#36-Ubuntu SMP PREEMPT_DYNAMIC Mon Mar 11 17:32:20 UTC 2024",
	                               "Ubuntu 6.1.0-1036.36-oem 6.1.76\n"),
	                    "6.1.76");
	assert_string_equal(version_of("6.12.43+deb13-amd64", "#1 SMP Debian 6.12.43-1 (2025-08-27)", NULL), "6.12.43");
	assert_string_equal(version_of("7.3-rc2", "", NULL), "7.3.0");
}

TEST(other_numbers_are_not_taken_for_the_version)
{
	assert_string_equal(version_of("6.1.0", "#1 SMP gcc 12.2.99 Tue Jun 6 06:01:59 UTC 2023", NULL), "6.1.0");
	assert_string_equal(version_of("6.1.20-custom", "#1 SMP like 6.1.90", NULL), "6.1.20");
	assert_string_equal(version_of("", "", ""), "0.0.0");
}

TEST(only_kernels_before_the_fix_can_deadlock)
{
	const char *const unsafe[] = { "6.1.0", "6.1.35", "6.2.0", "6.2.16", "6.3.9" };
	const char *const safe[] = { "6.1.36", "6.1.140", "6.3.10", "6.4.0", "6.10.1", "7.0.0" };
	for (size_t i = 0; i < COUNT_OF(unsafe); i++)
		assert_true(can_deadlock(unsafe[i]));
	for (size_t i = 0; i < COUNT_OF(safe); i++)
		assert_false(can_deadlock(safe[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_upstream_version_of_a_distribution_kernel_is_found),
		cmocka_unit_test(other_numbers_are_not_taken_for_the_version),
		cmocka_unit_test(only_kernels_before_the_fix_can_deadlock),
	};
	return RUN_TESTS(tests);
}
