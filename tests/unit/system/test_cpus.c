#include "system/cpus.h"
#include "tests/support/process.h"

TEST(a_list_has_ranges_and_single_cpus)
{
	AUTO_ARRAY(uint32_t) cpus = cpus_parse_list("0-2,8,10-11\n");
	const uint32_t expected[] = { 0, 1, 2, 8, 10, 11 };
	assert_int_equal(arrlen(cpus), COUNT_OF(expected));
	assert_memory_equal(cpus, expected, sizeof(expected));
}

TEST(each_cpu_of_a_hybrid_machine_has_its_own_pmu)
{
	const char *devices = scratch_path("devices");
	run_ok("mkdir -p %s && cd %s && mkdir cpu_core uncore && echo 0-3 > cpu_core/cpus && echo 4 > cpu_core/type && "
	       "echo 9 > uncore/type",
	       devices, devices);
	assert_int_equal(cpus_hybrid_pmu(devices, 1), 0);
	run_ok("cd %s && mkdir cpu_atom && echo 4-11 > cpu_atom/cpus && echo 10 > cpu_atom/type", devices);
	assert_int_equal(cpus_hybrid_pmu(devices, 3), 4);
	assert_int_equal(cpus_hybrid_pmu(devices, 4), 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_list_has_ranges_and_single_cpus),
		cmocka_unit_test(each_cpu_of_a_hybrid_machine_has_its_own_pmu),
	};
	return RUN_TESTS(tests);
}
