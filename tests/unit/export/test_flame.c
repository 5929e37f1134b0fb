/* Tests the content of the SVG and the HTML report. Their behaviour in a browser is tested in tests/browser. */
#include <stdio.h>

#include "export/svg/diff.h"
#include "tests/support/exporting.h"
#include "tests/support/language_stacks.h"

#define EVERYTHING ((struct selection){ 0 })

static yajl_val export_report(struct recording *recording, struct selection selection)
{
	return parse_report(export_as(recording, "html", selection).bytes);
}

TEST(boxes_are_as_wide_as_their_share)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder->session.losses[LOSS_SAMPLES] = 7;
	thread_id thread = builder_thread(builder, 10, 11, "t");
	builder_samples(builder, thread, "main;cold", 0, 1);
	builder_samples(builder, thread, "main;hot\xef\xbf\xbf", MS(1), 3);
	const char *svg = export_as(builder_open(builder), "svg", EVERYTHING).bytes;
	assert_contains(svg, "data-start=\"0\" data-share=\"0.75\"><title>hot");
	assert_contains(svg, "data-start=\"0.75\" data-share=\"0.25\"><title>cold\n1.00 ms, 25.00%</title>");
	assert_contains(svg, "7 samples were lost");
	assert_lacks(svg, "\xef\xbf\xbf");
}

TEST(a_diff_shows_grown_unchanged_new_and_removed_code)
{
	AUTO(builder_free) struct builder *old = builder_create();
	builder_samples(old, builder_thread(old, 1, 1, "t"), "main;same", 0, 200);
	builder_samples(old, builder_thread(old, 1, 1, "t"), "main;grew", MS(200), 100);
	builder_samples(old, builder_thread(old, 1, 1, "t"), "main;went", MS(300), 300);
	AUTO(builder_free) struct builder *new = builder_create();
	builder_samples(new, builder_thread(new, 2, 2, "t"), "main;came", 0, 500);
	builder_samples(new, builder_thread(new, 2, 2, "t"), "main;grew", MS(500), 300);
	builder_samples(new, builder_thread(new, 2, 2, "t"), "main;same", MS(800), 400);
	AUTO(query_free) struct query *before = NULL;
	AUTO(query_free) struct query *after = NULL;
	assert_ok(query_create(builder_open(old), &EVERYTHING, &before));
	assert_ok(query_create(builder_open(new), &EVERYTHING, &after));

	AUTO_FREE char *svg = NULL;
	size_t length;
	FILE *out = open_memstream(&svg, &length);
	__attribute__((cleanup(diff_tree_deinit))) struct diff_tree diff;
	assert_ok(diff_tree_init(&diff, before, after, 2));
	svg_write_diff(out, &diff, after);
	fclose(out);
	static const char *const boxes[][2] = {
		{ "same\n400 ms → 400 ms, +0.0%", "#e6e6e6" },
		{ "grew\n200 ms → 300 ms, +50.0%", "#ecbaba" },
		{ "came\nnew: 500 ms", "#fa6464" },
		{ "went\ngone: 600 ms", "#649bfa" },
	};
	for (size_t i = 0; i < COUNT_OF(boxes); i++) {
		assert_contains(svg, boxes[i][0]);
		assert_memory_equal(strchr(strstr(svg, boxes[i][0]), '#'), boxes[i][1], strlen("#rrggbb"));
	}
}

TEST(too_many_boxes_are_merged_without_losing_weight)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 10, 11, "t");
	for (int i = 0; i < 21000; i++)
		builder_sample(builder, thread, text_of("main;f%d", i), MS(i + 1));
	builder_samples(builder, thread, "main;hot", MS(21000), 7000);
	struct recording *recording = builder_open(builder);
	struct exported svg = export_as(recording, "svg", EVERYTHING);
	assert_contains(svg.bytes, "data-start=\"0.25\" data-share=\"0.75\"><title>[small calls]");
	assert_contains(svg.notices, "--full");
	assert_contains(export_in_full(recording, "svg").bytes, "<title>f20999\n");
}

TEST(each_bin_holds_the_samples_of_its_own_instances)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_requests(builder);
	yajl_val report = export_report(builder_open(builder), EVERYTHING);
	assert_int_equal(json_integer_at(report, "samples"), 520);
	assert_int_equal(sum_of_weights(json_at(report, "tree.weights")), MS(520));

	yajl_val latency = json_at(report, "spans.0.latency");
	double instances = 0;
	double from_p95 = 0;
	JSON_FOR_EACH(count, latency, "counts") {
		double start_ns = json_number_at(json_item(json_at(latency, "edges_ns"), count_index), "");
		double weight = sum_of_weights(json_item(json_at(latency, "weights"), count_index));
		assert_int_equal(weight, json_number_at(count, "") * (start_ns > 20e6 ? 34e6 : 4e6));
		instances += json_number_at(count, "");
		from_p95 += start_ns >= json_number_at(report, "spans.0.p95_ns") ? json_number_at(count, "") : 0;
	}
	assert_int_equal(instances, 100);
	assert_int_equal(from_p95, 6);
	assert_string_equal(json_text_at(report, "spans.0.explanation.causes.0.stack.2"), "rehash");
}

TEST(histogram_edges_increase_for_any_recording)
{
	for (unsigned seed = 1; seed <= 20; seed++) {
		AUTO(builder_free) struct builder *builder = builder_create();
		add_random_events(builder, seed, 400);
		yajl_val report =
			export_report(builder_open(builder), (struct selection){ .span = seed % 2 ? "a" : NULL });
		assert_string_equal(json_text_at(report, "profile"), "wall");
		assert_non_null(json_lookup(json_find(report, "spans", "name", "a"), "latency"));
		JSON_FOR_EACH(span, report, "spans") {
			double previous_ns = -1;
			for (size_t i = 0; json_lookup(span, "latency") && i < json_length_at(span, "latency.edges_ns");
			     i++) {
				double edge_ns = json_number_at(json_item(json_at(span, "latency.edges_ns"), i), "");
				assert_true(edge_ns > previous_ns);
				previous_ns = edge_ns;
			}
			assert_true(previous_ns < 0 || previous_ns > json_number_at(span, "max_ns"));
		}
	}
}

TEST(a_languages_functions_are_told_from_native_ones_of_the_same_name)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder_samples(builder, builder_thread(builder, 1, 1, "t"), PYTHON("read:3", "/srv/app.py") LIBC("read"), 0,
	                4);
	struct recording *recording = builder_open(builder);

	const char *svg = export_as(recording, "svg", EVERYTHING).bytes;
	assert_contains(svg, "<linearGradient id=\"Python\"");
	assert_lacks(svg, "id=\"Java\"");
	const char *python_box = strstr(svg, "<title>read\n4.00 ms, 100.00%, Python</title>");
	const char *native_box = strstr(svg, "<title>read\n4.00 ms, 100.00%</title>");
	assert_true(python_box && python_box < native_box);
	assert_ptr_equal(strstr(python_box, "fill="), strstr(python_box, "fill=\"url(#Python)\""));
	assert_lacks(native_box, "url(#Python)");

	const char *page = export_as(recording, "html", EVERYTHING).bytes;
	assert_contains(page, "\"languages\":[\"\",\"Python\",");
	assert_contains(page, "\"language_indexes\":[0,1,0]");
	const char *trace = export_as(recording, "chrome", EVERYTHING).bytes;
	assert_contains(trace, "\"cat\":\"stack,python\"");
	assert_contains(trace, "\"cat\":\"stack\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(boxes_are_as_wide_as_their_share),
		cmocka_unit_test(a_diff_shows_grown_unchanged_new_and_removed_code),
		cmocka_unit_test(too_many_boxes_are_merged_without_losing_weight),
		cmocka_unit_test(each_bin_holds_the_samples_of_its_own_instances),
		cmocka_unit_test(histogram_edges_increase_for_any_recording),
		cmocka_unit_test(a_languages_functions_are_told_from_native_ones_of_the_same_name),
	};
	return RUN_TESTS(tests);
}
