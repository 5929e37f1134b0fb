#include "base/clock.h"
#include "base/units.h"
#include "tests/support/testing.h"

static uint64_t duration_of(const char *text)
{
	uint64_t duration_ns = 0;
	assert_ok(parse_duration(text, &duration_ns));
	return duration_ns;
}

static uint64_t size_of(const char *text)
{
	uint64_t size_bytes = 0;
	assert_ok(parse_size(text, &size_bytes));
	return size_bytes;
}

TEST(a_duration_means_the_same_however_it_is_typed)
{
	const char *spellings[] = { "1.5",
		                    "1.5s",
		                    " 1.5 S\r\n",
		                    "+1500ms",
		                    "1500 MS",
		                    "1500000us",
		                    "1500000µs",
		                    "1500000μs",
		                    "1500000000ns",
		                    ".025m",
		                    "1.5\u00a0sec",
		                    "1s 500ms",
		                    "1.500000000000000000000000001" };
	for (size_t i = 0; i < COUNT_OF(spellings); i++)
		assert_int_equal(duration_of(spellings[i]), 1500 * NS_PER_MS);
	assert_int_equal(duration_of("1h30m"), 5400 * NS_PER_SECOND);
	assert_int_equal(duration_of("0"), 0);
	assert_int_equal(duration_of("36500.000000001d"), NS_PER_SECOND * 86400 * 36500 + 86400);
}

TEST(a_wrong_duration_is_refused_with_its_cause)
{
	uint64_t value;
	const char *malformed[] = { "",    " ",    "s",   ".",   "fast", "1x",  "1,5s", "1.2.3",
		                    "1e3", "0x10", "nan", "inf", "1m30", "5 5", "1s-" };
	for (size_t i = 0; i < COUNT_OF(malformed); i++)
		assert_fails_with(parse_duration(malformed[i], &value), "is not a duration (write it like 500us");
	assert_fails_with(parse_duration("-1s", &value), "negative");
	assert_fails_with(parse_duration("18446744074s", &value), "too large");
	assert_fails_with(parse_duration("340282366920938463463374607431768211457ns", &value), "too large");
}

TEST(sizes_count_in_powers_of_1024)
{
	const char *spellings[] = { "64M", "64m", "64MB", "64 MiB", "65536k", "67108864", "0.0625G" };
	for (size_t i = 0; i < COUNT_OF(spellings); i++)
		assert_int_equal(size_of(spellings[i]), 64 << 20);
	uint64_t value;
	assert_fails_with(parse_size("1M1K", &value), "not a size");
	assert_fails_with(parse_size("16777216T", &value), "too large");
}

TEST(integers_are_decimal_and_in_range)
{
	uint64_t value;
	assert_ok(parse_integer(" 010 ", 1, 10, &value));
	assert_int_equal(value, 10);
	assert_ok(parse_integer("18446744073709551615", 0, UINT64_MAX, &value));
	assert_fails_with(parse_integer("18446744073709551616", 0, UINT64_MAX, &value), "too large");
	assert_fails_with(parse_integer("11", 1, 10, &value), "the most is 10");
	assert_fails_with(parse_integer("0", 1, 10, &value), "the least is 1");
	assert_fails_with(parse_integer("-3", 0, 10, &value), "the least is 0");
	assert_fails_with(parse_integer("1.5", 0, 10, &value), "not a whole number");
	assert_fails_with(parse_integer("", 0, 10, &value), "not a whole number");
}

TEST(the_percent_sign_is_optional)
{
	double percent;
	assert_ok(parse_percent("2.5 %", &percent));
	assert_true(percent == 2.5);
	assert_fails_with(parse_percent("-1", &percent), "negative");
}

TEST(quantities_show_three_digits_even_where_rounding_carries)
{
	const struct {
		uint64_t duration_ns;
		const char *text;
	} cases[] = { { 0, "0 ns" },
		      { 999, "999 ns" },
		      { 1100000, "1.10 ms" },
		      { 9996, "10.0 us" },
		      { 99960, "100 us" },
		      { 999600, "1.00 ms" },
		      { 119000000000, "119 s" },
		      { 125000000000, "2m 05s" },
		      { 3599900000000, "1h 00m" },
		      { UINT64_MAX, "5124095h 35m" } };
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_string_equal(format_duration(cases[i].duration_ns).text, cases[i].text);
	assert_string_equal(format_size(1536).text, "1.50 KiB");
	assert_string_equal(format_size((1 << 20) - 1).text, "1.00 MiB");
	assert_string_equal(format_count(1002003).text, "1,002,003");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_duration_means_the_same_however_it_is_typed),
		cmocka_unit_test(a_wrong_duration_is_refused_with_its_cause),
		cmocka_unit_test(sizes_count_in_powers_of_1024),
		cmocka_unit_test(integers_are_decimal_and_in_range),
		cmocka_unit_test(the_percent_sign_is_optional),
		cmocka_unit_test(quantities_show_three_digits_even_where_rounding_carries),
	};
	return RUN_TESTS(tests);
}
