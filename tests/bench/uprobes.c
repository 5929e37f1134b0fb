/*
 * Measures the CPU time that --alloc, --span-func and --span-usdt add to the target, which is
 * tests/workloads/probes/costs.cpp. Run it with `make bench-uprobes`. Each test prints its figures, and fails if it
 * misses its goal.
 */
#include "tests/support/figures.h"
#include "tests/support/probed.h"

#define RUNS 5

/* Prints and returns the microseconds that `options` add to one operation, compared with a recording without them. */
static double added_us(const char *what, const char *options, const char *program, const char *mode)
{
	AUTO_ARRAY(double) added = NULL;
	const char *path = fresh_recording_path();
	for (int i = 0; i < RUNS; i++) {
		double plain = strtod(run_ok("spperf record -o %s -- %s %s", path, program, mode).out, NULL);
		double probed =
			strtod(run_ok("spperf record -o %s %s -- %s %s", path, options, program, mode).out, NULL);
		arrput(added, probed - plain);
	}
	return report_figure(what, added, "us");
}

static const char *costs(void)
{
	return build_probed("costs", "c++", "costs.cpp", "");
}

TEST(allocations_cost_what_the_notice_says)
{
	const char *jemalloc = build_probed("jemalloc", "c++", "costs.cpp", "-Wl,--no-as-needed -ljemalloc");
	expect_at_most("malloc and free, in us", added_us("malloc and free, glibc", "--alloc", costs(), "malloc"), 4);
	added_us("new and delete, glibc", "--alloc", costs(), "new");
	added_us("malloc and free, jemalloc", "--alloc", jemalloc, "malloc");
	added_us("new and delete, jemalloc", "--alloc", jemalloc, "new");
	added_us("realloc, glibc", "--alloc", costs(), "realloc");
	static const char *const others[] = { "tcmalloc_minimal", "mimalloc" };
	for (size_t i = 0; i < COUNT_OF(others); i++) {
		const char *program =
			build_probed(others[i], "c++", "costs.cpp", text_of("-Wl,--no-as-needed -l%s", others[i]));
		added_us(text_of("malloc and free, %s", others[i]), "--alloc", program, "malloc");
		added_us(text_of("new and delete, %s", others[i]), "--alloc", program, "new");
	}
	assert_goals_met();
}

TEST(a_span_between_probes_costs_under_five_microseconds)
{
	added_us("a call with --span-func", "--span-func probed", costs(), "call");
	const char *options = "--span-usdt span=costs:begin,costs:end";
	expect_at_most("a USDT span, in us", added_us("a tagged span with --span-usdt", options, costs(), "usdt"), 5);
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(allocations_cost_what_the_notice_says),
		cmocka_unit_test(a_span_between_probes_costs_under_five_microseconds),
	};
	return RUN_TESTS(tests);
}
