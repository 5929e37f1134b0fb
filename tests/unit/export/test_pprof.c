#include "tests/support/exporting.h"

static const Pprof__Profile *export_profile(struct recording *recording, const char *name)
{
	struct exported exported = export_as(recording, "pprof", (struct selection){ .profile = name });
	return parse_pprof(exported.bytes, exported.size_bytes);
}

/* Formats a stack leaf first, as "NAME:LINE" for each frame. "<" follows an inlined frame, and a space any other. */
static const char *stack_of(const Pprof__Profile *profile, const Pprof__Sample *sample)
{
	const char *text = "";
	for (size_t i = 0; i < sample->n_location_id; i++) {
		const Pprof__Location *location = profile->location[sample->location_id[i] - 1];
		for (Pprof__Line **line = location->line; line < location->line + location->n_line; line++)
			text = text_of("%s%s:%d%c", text,
			               profile->string_table[profile->function[(*line)->function_id - 1]->name],
			               (int)(*line)->line, line + 1 < location->line + location->n_line ? '<' : ' ');
	}
	return text;
}

TEST(holds_inlined_calls_lines_and_labels)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder->session.start_unix_ns = 1700000000 * NS_PER_SECOND;
	builder->session.losses[LOSS_SAMPLES] = 7;
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	builder_span(builder, worker, "request", 0, MS(3));
	builder_samples(builder, worker, "main:5;parse:20>scan:31", 0, 4);
	const Pprof__Profile *profile = export_profile(builder_open(builder), NULL);

	assert_int_equal(profile->n_sample, 2);
	const Pprof__Sample *inside = profile->sample[0];
	assert_string_equal(stack_of(profile, inside), "scan:31<parse:20 main:5 ");
	assert_int_equal(inside->value[0], 3);
	assert_int_equal(inside->value[1], MS(3));
	assert_string_equal(pprof_label(profile, inside, "thread"), "worker");
	assert_string_equal(pprof_label(profile, inside, "span"), "request");
	assert_null(pprof_label(profile, profile->sample[1], "span"));
	assert_int_equal(profile->period, MS(1));
	assert_int_equal(profile->time_nanos, 1700000000 * NS_PER_SECOND);
	assert_contains(profile->string_table[profile->comment[0]], "7 samples were lost");
}

TEST(the_program_is_the_first_mapping_and_has_its_build_id)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	struct catalog *catalog = builder->catalog;
	static const char *const paths[] = { "/lib/libc.so.6", "/bin/server", "/lib/libc.so.6" };
	stack_id stack = 0;
	for (uint64_t i = 0; i < COUNT_OF(paths); i++) {
		struct module row = { .path = catalog_add_string(catalog, paths[i]),
			              .build_id = catalog_add_string(catalog, i == 1 ? "ab12" : "cd") };
		struct location location = { .address = 0x1000 + i, .module = catalog_add_module(catalog, row) };
		stack = catalog_add_stack(catalog, stack, catalog_add_location(catalog, location));
	}
	builder_add(builder, (struct event){ MS(1), EVENT_SAMPLE, .thread = builder_thread(builder, 1, 1, "t"),
	                                     .stack = stack, .duration_ns = MS(1) });
	const Pprof__Profile *profile = export_profile(builder_open(builder), NULL);
	assert_int_equal(profile->n_mapping, 2);
	assert_string_equal(profile->string_table[profile->mapping[0]->filename], "/bin/server");
	assert_string_equal(profile->string_table[profile->mapping[0]->build_id], "ab12");
	assert_true(profile->mapping[0]->memory_limit > 0x1001);
}

TEST(hostile_names_are_escaped)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_hostile_names(builder);
	const Pprof__Profile *profile = export_profile(builder_open(builder), NULL);
	assert_string_equal(stack_of(profile, profile->sample[0]), HOSTILE_TEXT ":0 ");
	assert_string_equal(pprof_label(profile, profile->sample[0], "span"), HOSTILE_TEXT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holds_inlined_calls_lines_and_labels),
		cmocka_unit_test(the_program_is_the_first_mapping_and_has_its_build_id),
		cmocka_unit_test(hostile_names_are_escaped),
	};
	return RUN_TESTS(tests);
}
