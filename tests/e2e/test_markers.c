/*
 * Tests that the markers of a launched program reach the recording: every kind of marker, with the right timestamp,
 * however the program ends.
 */
#include <signal.h>

#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define MARKED built_path("workloads/marked")
#define DATA scratch_path("spans.data")
#define PAIR "outer{ inner{ } }"

/*
 * Suffixes for the command MARKED. They select markers that are sent one by one, markers that pass through a thread's
 * buffer, and markers that were compiled with version 1 of spperf.h.
 */
static const char *const variants[] = { "", " --buffered", "_header_1" };

#define FOR_EACH_VARIANT(program)                                                                                      \
	for (const char *const *variant = variants, *(program);                                                        \
	     variant < variants + COUNT_OF(variants) && ((program) = text_of("%s%s", MARKED, *variant)); variant++)

/* Describes where the recording's first event of this kind came from, as "THREAD FILE:LINE". */
static const char *origin_of(enum event_kind kind)
{
	AUTO(recording_free) struct recording *recording = open_for_test(DATA);
	AUTO(event_stream_free) struct event_stream *events = event_stream_create(recording);
	const struct catalog *catalog = recording_catalog(recording);
	for (const struct event *event; (event = event_stream_next(events));) {
		const struct site *site = catalog_site(catalog, event->site);
		if (event->kind == kind)
			return text_of("%s %s:%u",
			               catalog_string(catalog, catalog_thread(catalog, event->thread)->name),
			               catalog_string(catalog, site->file), site->line);
	}
	return "";
}

TEST(every_marker_arrives_with_its_text_thread_and_line)
{
	FOR_EACH_VARIANT(program) {
		struct transcript spans = transcribe_command(0, "%s every", program);
		assert_string_equal(spans.text, "every_marker{ query[first]{ first{ second{ } } load[a.png]{ } "
		                                "request#7{ +#7 -#7 }#7 !flushed queue=2.5 |frame } }");
		assert_lacks(spans.notices, "marker");
		assert_contains(spans.out, "active 1");
		long line = strtol(spans.out + strlen("line"), NULL, 10);
		assert_contains(origin_of(EVENT_FRAME), text_of(" tests/workloads/marked.c:%ld", line));
		assert_memory_equal(origin_of(EVENT_FRAME), "marked", strlen("marked"));
		assert_contains(origin_of(EVENT_ASYNC_END), "a name longer than the kernel keeps ");
	}
}

/*
 * Checks that the span's begin and end each lie between the two clock readings that the program printed around them.
 * `offset_s`, the offset of the program's time namespace, is first subtracted from those readings.
 */
static void check_times(const char *printed, uint64_t offset_s)
{
	AUTO(recording_free) struct recording *recording = open_for_test(DATA);
	AUTO(event_stream_free) struct event_stream *events = event_stream_create(recording);
	char *at = (char *)printed;
	int checked = 0;
	for (const struct event *event; (event = event_stream_next(events));) {
		if (event->kind != EVENT_SPAN_BEGIN && event->kind != EVENT_SPAN_END)
			continue;
		double before_us = strtod(at, &at) - offset_s * 1e6, after_us = strtod(at, &at) - offset_s * 1e6;
		assert_between(event->time_ns / 1e3, before_us - 2, after_us + 3);
		checked++;
	}
	assert_int_equal(checked, 2);
}

TEST(spans_are_on_the_monotonic_clock)
{
	FOR_EACH_VARIANT(program)
		check_times(transcribe_command(0, "%s timed", program).out, 0);
}

TEST(without_a_trusted_tsc_spans_are_right_even_in_a_time_namespace)
{
	require_root();
	write_whole_file(scratch_path("clock"), "hpet\n", 5);
	FOR_EACH_VARIANT(program) {
		const char *out =
			run_ok("unshare -m sh -c 'mount --bind %s /sys/devices/system/clocksource/clocksource0/"
		               "current_clocksource && spperf record -o %s -- unshare -T --monotonic 9000 -f %s timed'",
		               scratch_path("clock"), DATA, program)
				.out;
		check_times(out, 9000);
	}
}

TEST(the_last_spans_arrive_however_the_process_ends)
{
	const struct {
		const char *way;
		int status;
	} endings[] = {
		{ "return", 0 }, { "_exit", 0 }, { "exec", 0 }, { "kill", 128 + SIGKILL }, { "crash", 128 + SIGSEGV }
	};
	FOR_EACH_VARIANT(program)
		for (size_t i = 0; i < COUNT_OF(endings); i++)
			assert_string_equal(
				transcribe_command(endings[i].status, "%s ending %s", program, endings[i].way).text,
				"sleeper{ } leaver{ } " PAIR);
}

TEST(a_forked_child_is_recorded_before_and_after_exec_and_repeats_no_marker)
{
	FOR_EACH_VARIANT(program)
		assert_string_equal(transcribe_command(0, "%s fork", program).text, "!parent !child " PAIR " !reaped");
}

TEST(only_the_samples_between_resume_and_suspend_belong_to_an_async_span)
{
	const char *path = record("-- %s async", MARKED);
	assert_between(percent_of(folded(path, ""), ";work_for_request"), 25, 75);
	assert_between(percent_of(folded(path, "--span request"), ";work_for_request"), 90, 100);
}

TEST(a_program_built_with_version_1_of_the_header_is_still_recorded)
{
	assert_string_equal(transcribe_command(0, "%s", built_path("workloads/marked_v1")).text,
	                    "scope[tag]{ copy{ } async#9{ +#9 -#9 }#9 counter=2.5 !mark main{ } } |frame");
	assert_string_equal(origin_of(EVENT_MARK), "old old.c:12");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_marker_arrives_with_its_text_thread_and_line),
		cmocka_unit_test(spans_are_on_the_monotonic_clock),
		cmocka_unit_test(without_a_trusted_tsc_spans_are_right_even_in_a_time_namespace),
		cmocka_unit_test(the_last_spans_arrive_however_the_process_ends),
		cmocka_unit_test(a_forked_child_is_recorded_before_and_after_exec_and_repeats_no_marker),
		cmocka_unit_test(only_the_samples_between_resume_and_suspend_belong_to_an_async_span),
		cmocka_unit_test(a_program_built_with_version_1_of_the_header_is_still_recorded),
	};
	return RUN_TESTS(tests);
}
