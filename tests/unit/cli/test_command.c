#include "base/clock.h"
#include "cli/help.h"
#include "tests/support/testing.h"

struct shared {
	uint64_t from_ns;
};

struct settings {
	bool json;
	bool quiet;
	const char *output;
	ARRAY(const char *) events;
	uint64_t frequency_hz;
	uint64_t buffer_bytes;
	unsigned format;
	ARRAY(uint32_t) pids;
	struct shared shared;
};

static const struct option_spec options[] = {
	{ "json", 'j', OPTION_FLAG(struct settings, json), .help = "Print JSON" },
	{ "quiet", 'q', OPTION_FLAG(struct settings, quiet), .help = "Say less" },
	{ "output", 'o', OPTION_STRING(struct settings, output), .value_name = "FILE", .help = "Where" },
	{ "event", 'e', OPTION_STRINGS(struct settings, events), .help = "What" },
	{ "frequency", 'F', OPTION_INTEGER(struct settings, frequency_hz, 1, 1000), .default_text = "999",
	  .help = "Rate" },
	{ "buffer-size", OPTION_SIZE(struct settings, buffer_bytes), .minimum = 4096, .help = "Room" },
	{ "format", 'f', OPTION_CHOICE(struct settings, format),
	  .choices = (const char *[]){ "folded", "svg", "html", NULL }, .help = "How" },
	{ "pid", 'p', OPTION_PIDS(struct settings, pids), .help = "Whom" },
	{ 0 },
};

static const struct option_spec shared_options[] = {
	{ "from", OPTION_DURATION(struct shared, from_ns), .minimum = 1, .help = "When" },
	{ 0 },
};

static struct command command = {
	.name = "demo",
	.summary = "Show",
	.usage = "[FILE...]\n-- PROGRAM",
	.groups = { { "Options", options, 0 }, { "Selection", shared_options, offsetof(struct settings, shared) } },
	.settings_bytes = sizeof(struct settings),
};

static struct invocation invocation;

static void forget_invocation(void)
{
	if (invocation.command)
		invocation_deinit(&invocation);
	invocation = (struct invocation){ 0 };
}

/* Words are separated by "|". */
static struct error *parse_as(enum operands operands, const char *line)
{
	forget_invocation();
	AUTO_ARRAY(char *) words = NULL;
	for (char *rest = keep(format_string("demo%s%s", *line ? "|" : "", line)); rest;)
		arrput(words, strsep(&rest, "|"));
	arrput(words, NULL);
	command.operands = operands;
	return invocation_parse(&invocation, &command, words);
}

static struct error *parse(const char *line)
{
	struct error *error = parse_as(OPERANDS_RECORDINGS, line);
	assert_true(!error || error_is_usage(error));
	return error;
}

static const struct settings *settings_of(const char *line)
{
	assert_ok(parse(line));
	return invocation.settings;
}

TEST(option_defaults_and_the_default_recording_apply)
{
	assert_int_equal(settings_of("")->frequency_hz, 999);
	assert_false(invocation_has(&invocation, "frequency"));
	assert_int_equal(invocation.operand_count, 1);
	assert_string_equal(invocation.operands[0], "spperf.data");
}

TEST(a_value_may_be_attached_in_any_usual_way)
{
	const char *lines[] = { "-F|50", "-F50", "-F=50", "--frequency|50", "--frequency=50", "-jqF50", "-F|7|-F|50" };
	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		assert_int_equal(settings_of(lines[i])->frequency_hz, 50);
		assert_true(invocation_has(&invocation, "frequency"));
	}
}

TEST(options_of_each_type_and_group_mix_with_operands)
{
	const struct settings *settings = settings_of("a|-e|x|--from|2ms|-|-e|y|-f|SVG|-p|7, 8\n9|-p|7|-o|-|--|--json");
	assert_int_equal(arrlen(settings->events), 2);
	assert_string_equal(settings->events[1], "y");
	assert_int_equal(settings->shared.from_ns, 2 * NS_PER_MS);
	assert_int_equal(settings->format, 1);
	assert_int_equal(arrlen(settings->pids), 3);
	assert_int_equal(settings->pids[2], 9);
	assert_string_equal(settings->output, "-");
	assert_false(settings->json);
	assert_int_equal(invocation.operand_count, 3);
	assert_string_equal(invocation.operands[2], "--json");
}

TEST(a_program_keeps_its_own_options)
{
	const char *lines[] = { "-j|--|ls|-F|--help", "-j|ls|-F|--help" };
	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		assert_ok(parse_as(OPERANDS_PROGRAM, lines[i]));
		assert_false(invocation.wants_help);
		assert_int_equal(invocation.operand_count, 3);
		assert_string_equal(invocation.operands[1], "-F");
		assert_null(invocation.operands[3]);
	}
}

TEST(a_mistyped_option_suggests_the_right_one)
{
	const char *lines[] = { "--ouptut|x", "--out=x", "-output|x", "—output|x", "--Output|x" };
	for (size_t i = 0; i < COUNT_OF(lines); i++)
		assert_fails_with(parse(lines[i]), "(did you mean '--output'?)");
	assert_fails_with(parse("--xyzzy"), "demo has no option '--xyzzy' (see `spperf demo --help`)");
	assert_fails_with(parse("-z"), "demo has no option '-z'");
}

TEST(a_wrong_value_names_its_option_and_the_cause)
{
	assert_fails_with(parse("-F"), "-F needs a value");
	assert_fails_with(parse("--output"), "--output needs a value (--output FILE)");
	assert_fails_with(parse("-o|--json"), "-o needs a value");
	assert_fails_with(parse("--output="), "--output: the value is empty");
	assert_fails_with(parse("--json=yes"), "--json takes no value");
	assert_fails_with(parse("-F|1001"), "-F: '1001' is too large (the most is 1000)");
	assert_fails_with(parse("--from|0"), "--from: '0' must be more than 0");
	assert_fails_with(parse("--from|-1s"), "negative");
	assert_fails_with(parse("--buffer-size|1k"), "the least is 4.00 KiB");
	assert_fails_with(parse("-f|fodled"), "not one of folded, svg or html (did you mean 'folded'?)");
	assert_fails_with(parse("-p|redis"), "'redis' is not a process id");
	assert_fails_with(parse("-p|"), "no process id is given");
}

TEST(the_number_of_operands_is_checked_unless_help_is_wanted)
{
	assert_fails_with(parse_as(OPERANDS_NONE, "x"), "does not expect 'x'");
	assert_fails_with(parse_as(OPERANDS_TWO_RECORDINGS, "old"), "needs two recordings");
	assert_ok(parse_as(OPERANDS_TWO_RECORDINGS, "-h"));
	assert_true(invocation.wants_help);
}

TEST(help_shows_forms_groups_choices_and_defaults)
{
	FILE *out = fopen(scratch_path("help"), "we");
	print_command_help(out, &command);
	fclose(out);
	const char *help = read_whole_file(scratch_path("help"), NULL);
	assert_contains(help, "Usage: spperf demo [FILE...]\n       spperf demo -- PROGRAM\n");
	assert_contains(help, "  -F, --frequency NUMBER    Rate (default: 999)\n");
	assert_contains(help, "How: folded, svg or html\n");
	assert_contains(help, "Selection:\n      --from DURATION       When\n");
	assert_lacks(help, "\033");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(option_defaults_and_the_default_recording_apply),
		cmocka_unit_test(a_value_may_be_attached_in_any_usual_way),
		cmocka_unit_test(options_of_each_type_and_group_mix_with_operands),
		cmocka_unit_test(a_program_keeps_its_own_options),
		cmocka_unit_test(a_mistyped_option_suggests_the_right_one),
		cmocka_unit_test(a_wrong_value_names_its_option_and_the_cause),
		cmocka_unit_test(the_number_of_operands_is_checked_unless_help_is_wanted),
		cmocka_unit_test(help_shows_forms_groups_choices_and_defaults),
	};
	int failures = RUN_TESTS(tests);
	forget_invocation();
	return failures;
}
