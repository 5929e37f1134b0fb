#include "system/perf/event_spec.h"
#include "tests/support/testing.h"

TEST(a_generic_event_has_the_kernel_s_number_and_the_given_period)
{
	struct event_spec spec;
	assert_ok(event_spec_parse("cache-misses/10007", &spec));
	assert_int_equal(spec.attributes.type, PERF_TYPE_HARDWARE);
	assert_int_equal(spec.attributes.config, PERF_COUNT_HW_CACHE_MISSES);
	assert_int_equal(spec.period, 10007);
	assert_ok(event_spec_parse("l1-dcache-load-misses", &spec));
	assert_string_equal(spec.name, "L1-dcache-load-misses");
	/* The expected config is the one that `perf stat -vv` shows. */
	assert_int_equal(spec.attributes.config, 0x10000);
}

TEST(a_modifier_keeps_the_default_period_of_an_event)
{
	struct event_spec spec;
	assert_ok(event_spec_parse("page-faults:u", &spec));
	assert_true(spec.attributes.exclude_kernel && !spec.attributes.exclude_user);
	assert_int_equal(spec.period, 100);
}

TEST(a_wrong_name_or_period_is_refused)
{
	struct event_spec spec;
	assert_fails_with(event_spec_parse("instrucions", &spec), "did you mean 'instructions'");
	assert_fails_with(event_spec_parse("cycles/0", &spec), "the period of cycles");
	assert_fails_with(event_spec_parse("cpu-clock/100", &spec), "the period of cpu-clock");
	assert_fails_with(event_spec_parse("", &spec), "unknown event");
}

/* libpfm4 can be forced to encode for another CPU model. The expected numbers come from the vendors' manuals. */
TEST(a_cpu_specific_event_is_encoded)
{
#ifdef __x86_64__
	const char *name = "skl::LONGEST_LAT_CACHE:MISS/1000";
	const uint64_t event_and_mask = 0x412e;
#else
	const char *name = "arm_ac57::L1D_CACHE_REFILL/1000";
	const uint64_t event_and_mask = 0x03;
#endif
	setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
	struct event_spec spec;
	assert_ok(event_spec_parse(name, &spec));
	assert_int_equal(spec.attributes.config & 0xffff, event_and_mask);
	assert_int_equal(spec.period, 1000);
	assert_true(event_spec_is_hardware(&spec));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_generic_event_has_the_kernel_s_number_and_the_given_period),
		cmocka_unit_test(a_modifier_keeps_the_default_period_of_an_event),
		cmocka_unit_test(a_wrong_name_or_period_is_refused),
		cmocka_unit_test(a_cpu_specific_event_is_encoded),
	};
	return RUN_TESTS(tests);
}
