/* Tests that every format exports every kind of profile with the right total and unit. */
#include "tests/support/exporting.h"

static const struct expectation {
	const char *profile;
	int64_t total;
	const char *folded;
	const char *speedscope_unit;
	const char *pprof_type;
	const char *measure;
	const char *in_words;
} expectations[] = {
	{ "cpu", 1000000, "t;run 1\n", "nanoseconds", "cpu/nanoseconds", "nanoseconds", "1.00 ms" },
	{ "wall", 6000000, "t;nap 3000000\nt;lock 2000000\nt;run 1000000\n", "nanoseconds", "wall/nanoseconds",
	  "nanoseconds", "6.00 ms" },
	{ "off-cpu", 5000000, "t;nap 3000000\nt;lock 2000000\n", "nanoseconds", "wait/nanoseconds", "nanoseconds",
	  "5.00 ms" },
	{ "lock", 2000000, "t;lock 2000000\n", "nanoseconds", "lock_wait/nanoseconds", "nanoseconds", "2.00 ms" },
	{ "alloc", 8192, "t;grow 8192\n", "bytes", "alloc_space/bytes", "bytes", "8.00 KiB" },
	{ "live", 4096, "t;grow 4096\n", "bytes", "inuse_space/bytes", "bytes", "4.00 KiB" },
	{ "cpu-migrations", 9, "t;move 9\n", "none", "CPU_migrations/count", "events", "9" },
};

static void check_each(const char *format, void (*check)(struct exported, const struct expectation *))
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_every_profile(builder);
	struct recording *recording = builder_open(builder);
	for (const struct expectation *each = expectations; each < expectations + COUNT_OF(expectations); each++)
		check(export_as(recording, format, (struct selection){ .profile = each->profile }), each);
}

static void check_folded(struct exported exported, const struct expectation *expected)
{
	assert_string_equal(exported.bytes, expected->folded);
}

static void check_speedscope(struct exported exported, const struct expectation *expected)
{
	yajl_val file = parse_speedscope(exported.bytes);
	assert_string_equal(json_text_at(file, "profiles.0.unit"), expected->speedscope_unit);
	assert_int_equal(json_integer_at(file, "profiles.0.endValue"), expected->total);
	assert_string_equal(json_text_at(file, "profiles.1.name"), text_of("t (11) %s", expected->profile));
}

static void check_chrome(struct exported exported, const struct expectation *expected)
{
	int64_t total = 0;
	JSON_FOR_EACH(event, json_parse(exported.bytes), "traceEvents")
		if (strcmp(json_text_at(event, "ph"), "P") == 0)
			total += json_integer_at(json_at(event, "args"), expected->measure);
	assert_int_equal(total, expected->total);
}

static void check_pprof(struct exported exported, const struct expectation *expected)
{
	const Pprof__Profile *profile = parse_pprof(exported.bytes, exported.size_bytes);
	size_t last = profile->n_sample_type - 1;
	const Pprof__ValueType *type = profile->sample_type[last];
	assert_string_equal(text_of("%s/%s", profile->string_table[type->type], profile->string_table[type->unit]),
	                    expected->pprof_type);
	int64_t total = 0;
	for (size_t i = 0; i < profile->n_sample; i++)
		total += profile->sample[i]->value[last];
	assert_int_equal(total, expected->total);
}

static void check_svg(struct exported exported, const struct expectation *expected)
{
	assert_contains(exported.bytes, text_of("<title>all\n%s, 100.00%%", expected->in_words));
}

static void check_html(struct exported exported, const struct expectation *expected)
{
	yajl_val report = parse_report(exported.bytes);
	assert_string_equal(json_text_at(report, "measure"), expected->measure);
	assert_int_equal(sum_of_weights(json_at(report, "tree.weights")), expected->total);
}

TEST(each_format_gives_each_profile_its_total_and_its_unit)
{
	check_each("folded", check_folded);
	check_each("speedscope", check_speedscope);
	check_each("chrome", check_chrome);
	check_each("pprof", check_pprof);
	check_each("svg", check_svg);
	check_each("html", check_html);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_format_gives_each_profile_its_total_and_its_unit),
	};
	return RUN_TESTS(tests);
}
