/* Markers in libraries, through every linker, and from other languages; and the examples. */
#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define MODULE(name) built_path("workloads/modules/" name)

TEST(modules_nest_in_order_even_when_one_replaces_another)
{
	const char *const prefixes[] = { "", "env BUFFERED=1" };
	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		struct transcript spans =
			transcribe_command(0, "%s %s %s %s %s %s", prefixes[i], MODULE("host"), MODULE("libone.so"),
		                           MODULE("libtwo.so"), MODULE("libheader-1.so"), MODULE("libone.so"));
		assert_string_equal(spans.text, "linked starts{ } host{ linked{ "
		                                "one starts{ } one{ innermost{ } } two starts{ } two{ innermost{ } } "
		                                "old starts{ } old{ innermost{ } } "
		                                "one starts{ } one{ innermost{ } } } }");
		assert_lacks(spans.notices, "marker");
	}
}

TEST(every_way_of_linking_records_inline_functions_exceptions_and_untouched_names)
{
	struct transcript spans = transcribe_command(
		0, "sh -c 'for program in %s*; do [ ! -x $program ] || $program; done'", MODULE("linked-"));
	const char *once = "main{ inline{ } pass_on{ throws{ inline{ } } } !caught !untouched }";
	assert_int_equal(count_parts(spans.text, once), 8);
	assert_int_equal(strlen(spans.text), 8 * strlen(once) + 7);
}

TEST(disabled_markers_leave_no_trace_in_the_binary)
{
	const char *text = run_ok("strings -a %s", MODULE("linked-gcc-bfd-disabled")).out;
	assert_lacks(text, "spperf");
	assert_lacks(text, "caught");
}

TEST(instrumented_functions_have_exact_call_counts)
{
	const char *text = transcribe_command(0, "%s", MODULE("instrumented")).text;
	assert_int_equal(count_parts(text, "main{"), 1);
	assert_int_equal(count_parts(text, "fibonacci{"), 1973);
	assert_int_equal(count_parts(text, "}"), 1974);
}

TEST(the_python_example_records)
{
	require_program("python3");
	assert_string_equal(transcribe_command(0, "python3 examples/spans.py %s", built_path("libspperf.so")).text,
	                    "job[job 1]{ encode{ } } jobs done=1 job[job 2]{ encode{ } } jobs done=2 "
	                    "job[job 3]{ encode{ } } jobs done=3");
}

TEST(the_rust_example_records)
{
	require_program("rustc");
	run_ok("rustc -D warnings -O -L %s -o %s examples/spans.rs", built_path(""), scratch_path("spans"));
	assert_string_equal(transcribe_command(0, "%s", scratch_path("spans")).text,
	                    "job{ sort{ } } job{ sort{ } } job{ sort{ } }");
}

TEST(the_example_server_records_its_slow_requests_and_its_janitor)
{
	const char *path = record("--off-cpu -- %s 1.5", built_path("examples/server"));
	const char *stacks = folded(path, "--span request --profile wall");
	assert_true(weight_of(stacks, ";handle_request;render_response;compress_response") > 0);
	assert_true(weight_of(stacks, ";handle_request;look_up;fetch_from_backend;") > 0);
	assert_true(weight_of(folded(path, "--span evict_expired_entries"), "^janitor;") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(modules_nest_in_order_even_when_one_replaces_another),
		cmocka_unit_test(every_way_of_linking_records_inline_functions_exceptions_and_untouched_names),
		cmocka_unit_test(disabled_markers_leave_no_trace_in_the_binary),
		cmocka_unit_test(instrumented_functions_have_exact_call_counts),
		cmocka_unit_test(the_python_example_records),
		cmocka_unit_test(the_rust_example_records),
		cmocka_unit_test(the_example_server_records_its_slow_requests_and_its_janitor),
	};
	return RUN_TESTS(tests);
}
