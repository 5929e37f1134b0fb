/*
 * Tests that different code gets different names, in spans and in stacks, and that short names still select it. The
 * expected values come from the design of tests/workloads/names/first.cpp, in which each function runs a different
 * number of times.
 */
#include "tests/support/profile.h"

#define PROGRAM(build) built_path("workloads/names/" build)

#define LAMBDA "tick::{lambda}::operator()"

/* The source lines of the markers in the two lambdas of first.cpp. */
static unsigned lambda_line(int index)
{
	const char *lines =
		run_ok("grep -n -A2 'auto %s =' tests/workloads/names/first.cpp | grep WORK", index ? "late" : "early")
			.out;
	return (unsigned)strtoul(lines, NULL, 10);
}

static const char *record_program(const char *path)
{
	return record("-F 4000 -- %s", path);
}

/* A recording of the build with gcc and the current header, which several tests share. */
static const char *usual_recording(void)
{
	static const char *path;
	return path = path ?: record_program(PROGRAM("gcc"));
}

static const char *first_header_recording(void)
{
	static const char *path;
	return path = path ?: record_program(PROGRAM("header-1-gcc"));
}

static yajl_val spans_of(const char *path, const char *options)
{
	return json_parse(run_ok("spperf spans %s --json %s", path, options).out);
}

static void assert_count(yajl_val spans, const char *name, int64_t count)
{
	yajl_val span = json_find(spans, "spans", "name", name);
	if (!span)
		fail_msg("no span is named '%s'", name);
	assert_int_equal(json_integer_at(span, "count"), count);
}

/* Checks the functions that are not inlined, which every kind of symbols can name. */
static void assert_called_functions(yajl_val spans)
{
	assert_count(spans, "Audio::update", 2);
	assert_count(spans, "shop::pay(int)", 3);
	assert_count(spans, "shop::pay(double)", 4);
	assert_count(spans, "shop::refund", 5);
	assert_count(spans, "shop::Basket<long>::operator<", 6);
	assert_count(spans, "shop::Basket<char>::operator<", 7);
	assert_count(spans, "helper (first.cpp)", 10);
	assert_count(spans, "helper (second.cpp)", 11);
}

static void assert_frames(const char *stacks, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (weight_of(stacks, text_of(";%s[; ]", *patterns)) <= 0)
			fail_msg("no frame matches '%s' in:\n%s", *patterns, stacks);
}

static const char *const called_frames[] = { "shop::pay\\(int\\)",     "shop::pay\\(double\\)",   "shop::refund",
	                                     "helper \\(first.cpp\\)", "helper \\(second.cpp\\)", NULL };

TEST(gcc_and_clang_give_each_function_the_same_distinct_name_in_spans_and_stacks)
{
	const char *const paths[] = { usual_recording(), record_program(PROGRAM("clang")) };
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		yajl_val spans = spans_of(paths[i], "");
		assert_called_functions(spans);
		assert_count(spans, "Physics::update", 1);
		assert_count(spans, "count(unsigned long)", 8);
		assert_count(spans, "count(Physics*)", 9);
		assert_count(spans, text_of(LAMBDA " (first.cpp:%u)", lambda_line(0)), 12);
		assert_count(spans, text_of(LAMBDA " (first.cpp:%u)", lambda_line(1)), 13);
		assert_count(spans, "shared", 14);

		const char *stacks = folded(paths[i], "");
		assert_frames(stacks, called_frames);
		assert_frames(stacks, (const char *[]){ "count\\(unsigned long\\)", "count\\(Physics\\*\\)", NULL });
		const char *const lambdas[] = { "tick::\\{lambda\\}::", "tick::\\{lambda#2\\}::" };
		for (int k = 0; k < 2; k++)
			assert_share(folded(paths[i], text_of("--span 'operator() (first.cpp:%u)'", lambda_line(k))),
			             "lambda", lambdas[k], 0.9);
	}
}

TEST(a_symbol_table_is_enough_to_tell_overloads_and_static_functions_apart)
{
	assert_frames(folded(record_program(PROGRAM("no-dwarf")), ""), called_frames);
	assert_called_functions(spans_of(record_program(PROGRAM("instrumented")), ""));
}

TEST(static_functions_in_c_are_named_with_their_files)
{
	const char *path = record_program(PROGRAM("plain"));
	assert_count(spans_of(path, ""), "helper (plain.c)", 10);
	assert_count(spans_of(path, ""), "helper (second.cpp)", 11);
	assert_share(folded(path, "--span 'helper (plain.c)'"), "helper", "helper \\(plain.c\\)", 0.9);
}

TEST(span_func_gives_each_matching_function_its_own_span)
{
	yajl_val spans = spans_of(
		record("--span-func shop::pay --span-func helper --span-func shop::refund -- %s", PROGRAM("unmarked")),
		"");
	assert_count(spans, "shop::pay(int)", 3);
	assert_count(spans, "shop::pay(double)", 4);
	assert_count(spans, "shop::refund", 5);
	assert_count(spans, "helper (first.cpp)", 10);
	assert_count(spans, "helper (second.cpp)", 11);
}

TEST(functions_from_the_first_header_are_told_apart_and_its_other_scopes_are_not)
{
	const char *const paths[] = { first_header_recording(), record_program(PROGRAM("header-1-clang")) };
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		const char *path = paths[i];
		yajl_val spans = spans_of(path, "");
		assert_count(spans, "Physics::update", 1);
		assert_count(spans, "Audio::update", 2);
		assert_count(spans, "refund", 5);
		assert_count(spans, "helper (second.cpp)", 11);
		assert_count(spans, LAMBDA, 12);
		assert_count(spans, "tick::{lambda#2}::operator()", 13);
		assert_count(spans, "shared", 14);
		assert_int_equal(json_length_at(spans_of(path, "--span pay"), "spans"), 2);
		assert_int_equal(json_length_at(spans_of(path, "--span count"), "spans"), 2);
		assert_lacks(run_ok("spperf spans %s", path).err, "mix different functions");
	}
}

TEST(functions_that_cannot_be_told_apart_get_a_notice)
{
	const char *path = record_program(PROGRAM("header-1-stripped"));
	assert_count(spans_of(path, ""), "update", 1 + 2);
	assert_contains(run_ok("spperf spans %s", path).err, "mix different functions");
}

TEST(a_short_name_selects_every_function_that_has_it_and_says_so)
{
	const char *path = usual_recording();
	yajl_val spans = spans_of(path, "--span update");
	assert_int_equal(json_length_at(spans, "spans"), 2);
	assert_count(spans, "Physics::update", 1);
	assert_count(spans, "Audio::update", 2);
	assert_contains(run_ok("spperf report %s --span update", path).err, "'Physics::update', 'Audio::update'");
	assert_contains(run_ok("spperf explain %s --span helper", path).err, "selects the spans of 2 functions");

	assert_int_equal(json_length_at(spans_of(path, "--span 'pay(double)'"), "spans"), 1);
	assert_count(spans_of(path, "--span 'refund(int)'"), "shop::refund", 5);
	assert_lacks(run_ok("spperf spans %s --span refund", path).err, "selects");
	assert_contains(run("spperf spans %s --span 'refund(char)'", path).err, "no span named");
}

static double weight_in_callers(const char *path, const char *name)
{
	return json_number_at(json_parse(run_ok("spperf report %s --json --callers '%s'", path, name).out),
	                      "tree.0.total");
}

TEST(the_callers_of_a_short_name_are_those_of_all_its_overloads)
{
	const char *path = usual_recording();
	double first = weight_in_callers(path, "pay(int)"), second = weight_in_callers(path, "shop::pay(double)");
	assert_true(first > 1 && second > 1);
	/* Each figure is rounded to whole samples. */
	assert_between(weight_in_callers(path, "pay"), first + second - 1, first + second + 1);
	assert_contains(run_ok("spperf report %s --callees helper", path).err, "several functions are named 'helper'");
	assert_contains(run("spperf report %s --callers update", path).err, "several functions are named 'update'");
}

/* A trigger with a limit of 1 ns fires for any span that it watches. The file `last` is written in any case. */
static bool does_trigger_fire(const char *name)
{
	const char *directory = scratch_path(text_of("dumps %s", name));
	run_ok("mkdir '%s' && cd '%s' && spperf record -o last --flight 2s --trigger '%s>1ns' -- %s one", directory,
	       directory, name, PROGRAM("gcc"));
	return run("ls '%s' | grep -vx last", directory).status == 0;
}

TEST(a_trigger_takes_a_short_name_or_that_of_one_overload)
{
	assert_true(does_trigger_fire("update"));
	assert_true(does_trigger_fire("shop::pay(int)"));
	assert_false(does_trigger_fire("shop::pay(double)"));
}

static yajl_val diff_of(const char *old, const char *new)
{
	return json_parse(run_ok("spperf diff %s %s --json", old, new).out);
}

static void assert_counts(yajl_val diff, const char *name, int64_t old_count, int64_t new_count)
{
	yajl_val span = json_find(diff, "spans", "name", name);
	if (!span)
		fail_msg("no span is named '%s'", name);
	assert_int_equal(json_integer_at(span, "old_count"), old_count);
	assert_int_equal(json_integer_at(span, "new_count"), new_count);
}

TEST(diff_pairs_a_function_whose_name_collides_in_only_one_recording)
{
	const char *partial = record("-F 4000 -- %s one", PROGRAM("gcc"));
	assert_count(spans_of(partial, ""), "shop::pay", 3);
	yajl_val diff = diff_of(partial, usual_recording());
	assert_counts(diff, "shop::pay(int)", 3, 3);
	assert_counts(diff, "shop::pay(double)", 0, 4);
	assert_counts(diff, "helper (first.cpp)", 10, 10);
	assert_counts(diff, text_of(LAMBDA " (first.cpp:%u)", lambda_line(0)), 12, 12);
	assert_null(json_find(diff, "functions", "name", "shop::pay"));
	assert_non_null(json_find(diff, "functions", "name", "shop::pay(int)"));
}

TEST(diff_pairs_the_spans_of_a_program_whose_lines_have_moved_or_whose_header_is_new)
{
	yajl_val diff = diff_of(record_program(PROGRAM("gcc-shifted")), usual_recording());
	assert_int_equal(json_length_at(diff, "spans"), 14);
	assert_counts(diff, text_of(LAMBDA " (first.cpp:%u)", lambda_line(0)), 12, 12);
	assert_counts(diff, text_of(LAMBDA " (first.cpp:%u)", lambda_line(1)), 13, 13);

	diff = diff_of(first_header_recording(), usual_recording());
	assert_counts(diff, "shop::refund", 5, 5);
	assert_counts(diff, "Audio::update", 2, 2);
}

TEST(other_tracers_still_get_the_plain_name_of_a_function)
{
	require_program("bpftrace");
	const char *names = run_ok("bpftrace -e 'usdt:%s:spperf:span_begin { @[str(arg0)] = count(); }' -c %s",
	                           PROGRAM("gcc"), PROGRAM("gcc"))
	                            .out;
	assert_contains(names, "@[refund]: 5");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gcc_and_clang_give_each_function_the_same_distinct_name_in_spans_and_stacks),
		cmocka_unit_test(a_symbol_table_is_enough_to_tell_overloads_and_static_functions_apart),
		cmocka_unit_test(static_functions_in_c_are_named_with_their_files),
		cmocka_unit_test(span_func_gives_each_matching_function_its_own_span),
		cmocka_unit_test(functions_from_the_first_header_are_told_apart_and_its_other_scopes_are_not),
		cmocka_unit_test(functions_that_cannot_be_told_apart_get_a_notice),
		cmocka_unit_test(a_short_name_selects_every_function_that_has_it_and_says_so),
		cmocka_unit_test(the_callers_of_a_short_name_are_those_of_all_its_overloads),
		cmocka_unit_test(a_trigger_takes_a_short_name_or_that_of_one_overload),
		cmocka_unit_test(diff_pairs_a_function_whose_name_collides_in_only_one_recording),
		cmocka_unit_test(diff_pairs_the_spans_of_a_program_whose_lines_have_moved_or_whose_header_is_new),
		cmocka_unit_test(other_tracers_still_get_the_plain_name_of_a_function),
	};
	return RUN_TESTS(tests);
}
