/* Tests the timelines that are exported from a recording in which each process calls exec twice. */
#include "tests/support/exporting.h"
#include "tests/support/perfetto.h"
#include "tests/support/profile.h"

static const char *recording_of_execs(void)
{
	require_root();
	static const char *path;
	if (!path)
		path = record("--off-cpu -- sh -c 'for i in $(seq 300); do env true; done'");
	return path;
}

TEST(perfetto_drops_nothing_around_exec)
{
	const char *text = run_ok("spperf export -f chrome -o - %s", recording_of_execs()).out;
	struct imported_trace trace = perfetto_import(json_parse(text));
	assert_int_equal(arrlen(trace.samples), json_integer_at(info_of(recording_of_execs()), "samples"));
	assert_contains(text, "env → true\"");
	size_t wait_count = 0;
	FOR_EACH(slice, trace.slices) {
		/* The frame that names the kind of a wait is always a leaf. */
		assert_lacks(strstr(slice->path, "[waiting: ") ?: "", ";");
		wait_count += strstr(slice->path, ";[waiting: ") != NULL;
	}
	assert_true(wait_count >= 100);
}

TEST(speedscope_has_a_valid_timeline_for_each_program)
{
	const char *text = run_ok("spperf export --full -o - %s", recording_of_execs()).out;
	parse_speedscope(text);
	assert_contains(text, "\"env (");
	assert_contains(text, "\"true (");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(perfetto_drops_nothing_around_exec),
		cmocka_unit_test(speedscope_has_a_valid_timeline_for_each_program),
	};
	return RUN_TESTS(tests);
}
