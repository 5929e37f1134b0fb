/* Tests that the real speedscope, from npm, opens the files that spperf writes. */
#include <stdio.h>

#include "tests/browser/browser.h"
#include "tests/support/profile.h"
#include "tests/support/scene.h"

static const char *assert_opens(const char *path)
{
	assert_string_equal(browser("validateForSpeedscope", "%s", path), "");
	const char *text = browser("openInSpeedscope", "%s", path);
	assert_no_problems();
	assert_contains(text, "all threads");
	return text;
}

TEST(the_checks_notice_a_broken_file)
{
	const char *path = scratch_path("broken.speedscope.json");
	const char *unclosed =
		"{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\"shared\":{\"frames\":"
		"[{\"name\":\"a\"}]},\"profiles\":[{\"type\":\"evented\",\"name\":\"p\",\"unit\":\"hours\","
		"\"startValue\":0,\"endValue\":1,\"events\":[{\"type\":\"O\",\"frame\":0,\"at\":0}]}]}";
	write_whole_file(path, unclosed, strlen(unclosed));
	assert_contains(browser("validateForSpeedscope", "%s", path), "unit");
	assert_contains(browser("openInSpeedscope", "%s", path), "Something went wrong");
	assert_contains(browser_do("takeProblems"), "Failed to load");
}

TEST(shows_each_profile_with_its_times)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_requests(builder);
	assert_contains(assert_opens(export_to_file(builder, "speedscope", ".json")), "(1/4)");
	browser("click", "text=Sandwich");
	assert_contains(browser("awaitText", "tr:has-text('rehash')"), "120.00ms");
	for (int i = 0; i < 3; i++)
		browser("press", "n");
	assert_contains(browser("awaitText", "tr:has-text('request')"), "524.95ms");
	assert_contains(browser("text", "body"), "worker (11) timeline");
	assert_no_problems();
}

TEST(reads_the_trace_event_format_too)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_requests(builder);
	/* The flow events of this wake-up must not disturb speedscope. */
	scene_lock_wait(builder, builder_thread(builder, 10, 12, "waiter"), "main;lock",
	                (struct window){ MS(1), MS(2) }, builder_thread(builder, 10, 11, "worker"), "main;unlock");
	assert_contains(browser("openInSpeedscope", "%s", export_to_file(builder, "chrome", ".json")),
	                "worker (pid 10, tid 11)");
	browser("click", "text=Sandwich");
	assert_contains(browser("awaitText", "tr:has-text('request')"), "524.95ms");
	assert_no_problems();
}

TEST(opens_hostile_names_ties_and_losses)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_hostile_names(builder);
	add_random_events(builder, 1, 3000);
	assert_opens(export_to_file(builder, "speedscope", ".json"));
}

TEST(opens_the_deepest_stack_inside_the_deepest_spans)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 10, 11, "deep");
	location_id location = catalog_stack(builder->catalog, builder_stack(builder, "a>b>c>d>e>f"))->location;
	stack_id stack = 0;
	for (int i = 0; i < CATALOG_DEPTH_LIMIT; i++)
		stack = catalog_add_stack(builder->catalog, stack, location);
	for (int i = 0; i < SPAN_DEPTH_LIMIT - 1; i++)
		builder_begin(builder, thread, "level", NULL, 0);
	builder_add(builder,
	            (struct event){ MS(1), EVENT_SAMPLE, .thread = thread, .stack = stack, .duration_ns = MS(1) });
	builder->session.end_ns = MS(2);
	assert_opens(export_to_file(builder, "speedscope", ".json"));
	for (int i = 0; i < 3; i++)
		browser("press", "n");
	assert_contains(browser_do("settleSpeedscope"), "deep (11) timeline");
	assert_no_problems();
}

TEST(opens_a_real_recording_through_view_from_a_directory_with_special_characters)
{
	require_root();
	const char *recording = record("--off-cpu -- %s 1", built_path("examples/server"));
	run_ok("spperf export %s -o %s", recording, scratch_path("real.json"));
	assert_string_equal(browser("validateForSpeedscope", "%s", scratch_path("real.json")), "");

	const char *directory = scratch_path("é #1 & 100%");
	const char *url =
		run_ok("mkdir '%s' && env -u DISPLAY -u WAYLAND_DISPLAY -u BROWSER TMPDIR='%s' spperf view %s "
	               "--speedscope tests/browser/node_modules/speedscope",
	               directory, directory, recording)
			.out;
	browser("open", "%.*s", (int)strcspn(url, "\n"), url);
	assert_contains(browser_do("settleSpeedscope"), "all threads");
	browser("click", "text=Sandwich");
	/* The table renders only the visible rows, which are those with the most self time. */
	assert_contains(browser("awaitText", "tr:has-text('compute_us')"), "compute_us");
	assert_no_problems();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_checks_notice_a_broken_file),
		cmocka_unit_test(shows_each_profile_with_its_times),
		cmocka_unit_test(reads_the_trace_event_format_too),
		cmocka_unit_test(opens_hostile_names_ties_and_losses),
		cmocka_unit_test(opens_the_deepest_stack_inside_the_deepest_spans),
		cmocka_unit_test(opens_a_real_recording_through_view_from_a_directory_with_special_characters),
	};
	return RUN_TESTS(tests);
}
