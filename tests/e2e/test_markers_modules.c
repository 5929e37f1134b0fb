/*
 * Tests markers in shared libraries, with every linker and from other languages. Also tests the programs in examples/.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "bpf/markers.h"
#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define MODULE(name) built_path("workloads/modules/" name)

TEST(spans_of_several_modules_nest_in_order_even_when_one_module_replaces_another)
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

/*
 * Returns the path of a modified copy of a library. The copy has the byte `value` at the file offset that equals the
 * virtual address of the `start` field in `module_symbol`.
 */
static const char *copy_with_byte_at_start(const char *path, const char *module_symbol, uint8_t value)
{
	const char *copy = scratch_path(text_of("%s.so", module_symbol));
	/*
	 * The symbol table comes last in the file. The padding moves it past that offset, so the write cannot damage
	 * it.
	 */
	run_ok("head -c 256K /dev/zero >%s.padding; objcopy --strip-debug --add-section .padding=%s.padding %s %s",
	       copy, copy, path, copy);
	uint64_t address = strtoull(run_ok("nm %s | grep ' %s$'", copy, module_symbol).out, NULL, 16);
	AUTO_CLOSE int fd = open(copy, O_WRONLY | O_CLOEXEC);
	assert_int_equal(pwrite(fd, &value, 1, (off_t)address + SPAN_MODULE_START_OFFSET), 1);
	return copy;
}

/*
 * The loader first maps the whole file in one piece. Until it maps the data segment, the addresses of the module's
 * state therefore show unrelated bytes of the file.
 */
TEST(a_library_that_is_only_partly_mapped_is_not_reported_as_having_run)
{
	require_program("strace");
	struct transcript spans = transcribe_command(
		0, "strace -o /dev/null -e trace=mmap -e inject=mmap:delay_enter=30ms %s %s %s", MODULE("host"),
		copy_with_byte_at_start(MODULE("libone.so"), "spperf_v2_module", SPAN_MODULE_STARTED_UNRECORDED),
		copy_with_byte_at_start(MODULE("libheader-1.so"), "spperf_v1_module", SPAN_MODULE_STARTED_RECORDED));
	assert_contains(spans.text, "one starts{ } one{ innermost{ } } old starts{ } old{ innermost{ } }");
	assert_lacks(spans.notices, "marker");
}

TEST(a_library_that_ran_unrecorded_is_reported_though_its_addresses_were_reused)
{
	struct child target = start_workload("reloader %s 1 --await --cover", built_path("workloads/libmarked.so"));
	struct child recorder = start_recording(scratch_path("spans.data"), "-F 99 -p %d", target.pid);
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	kill(target.pid, SIGUSR1);
	await_output(&target, "done 1");
	kill(recorder.pid, SIGCONT);
	const char *err = stop(&recorder, SIGINT).err;
	stop(&target, SIGKILL);
	assert_contains(err, "first markers");
	assert_lacks(err, "nothing lost");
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

TEST(the_functions_of_a_stripped_instrumented_program_are_named_from_its_debug_file)
{
	const char *program = scratch_path("stripped");
	run_ok("gcc -O2 -g -finstrument-functions -o %s tests/workloads/modules/instrumented.c -L%s -lspperf "
	       "-Wl,-rpath,%s",
	       program, built_path(""), built_path(""));
	run_ok("objcopy --only-keep-debug %1$s %1$s.debug && objcopy --strip-all --add-gnu-debuglink=%1$s.debug %1$s",
	       program);
	assert_int_equal(count_parts(transcribe_command(0, "%s", program).text, "fibonacci{"), 1973);

	run_ok("rm %s.debug", program);
	assert_int_equal(count_parts(transcribe_command(0, "%s", program).text, "stripped+0x"), 1974);
}

TEST(the_python_example_s_spans_are_recorded)
{
	require_program("python3");
	assert_string_equal(transcribe_command(0, "python3 examples/spans.py %s", built_path("libspperf.so")).text,
	                    "job[job 1]{ encode{ } } jobs done=1 job[job 2]{ encode{ } } jobs done=2 "
	                    "job[job 3]{ encode{ } } jobs done=3");
}

TEST(the_rust_example_s_spans_are_recorded)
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
		cmocka_unit_test(spans_of_several_modules_nest_in_order_even_when_one_module_replaces_another),
		cmocka_unit_test(a_library_that_is_only_partly_mapped_is_not_reported_as_having_run),
		cmocka_unit_test(a_library_that_ran_unrecorded_is_reported_though_its_addresses_were_reused),
		cmocka_unit_test(every_way_of_linking_records_inline_functions_exceptions_and_untouched_names),
		cmocka_unit_test(disabled_markers_leave_no_trace_in_the_binary),
		cmocka_unit_test(instrumented_functions_have_exact_call_counts),
		cmocka_unit_test(the_functions_of_a_stripped_instrumented_program_are_named_from_its_debug_file),
		cmocka_unit_test(the_python_example_s_spans_are_recorded),
		cmocka_unit_test(the_rust_example_s_spans_are_recorded),
		cmocka_unit_test(the_example_server_records_its_slow_requests_and_its_janitor),
	};
	return RUN_TESTS(tests);
}
