/* Tests reading /tmp/perf-PID.map while a runtime appends to it, rewrites it, or writes damaged lines. */
#include <sys/stat.h>

#include "base/clock.h"
#include "runtime/perf_map/map_file.h"
#include "runtime/perf_map/perf_map.h"
#include "tests/support/process.h"

static const char *map_path(void)
{
	return text_of("/tmp/perf-%d.map", getpid());
}

static void close_map(struct perf_map *map)
{
	unlink(map_path());
	perf_map_free(map);
}
DEFINE_CLEANUP(struct perf_map *, close_map)

#define OPEN_MAP(map) AUTO(close_map) struct perf_map *(map) = perf_map_create(NULL, getpid(), 0)

static void write_map(const char *mode, const char *text)
{
	AUTO(fclose) FILE *file = fopen(map_path(), mode);
	fputs(text, file);
}

/* Simulates a sample at `address` now, and returns the generation that the sample would store. */
static uint32_t sample(struct perf_map *map, uint64_t address)
{
	return perf_map_generation(map, address, monotonic_ns());
}

static const char *name_of(struct perf_map *map, uint64_t address, uint32_t generation)
{
	perf_map_update(map);
	return keep(perf_map_name(map, address, generation) ?: copy_string("(none)"));
}

static const char *name_now(struct perf_map *map, uint64_t address)
{
	return name_of(map, address, sample(map, address));
}

TEST(lines_are_read_as_each_runtime_writes_them)
{
	OPEN_MAP(map);
	write_map("w", "\xef\xbb\xbf"
	               "1000 10 JS:*hot /app/a b.js:1:2\n"
	               "0x0000000000002000 0x0000000000003000 long Jit.hot(int)\r\n"
	               "\nnonsense\n6000 10\n7000 ffffffffffffffff too large\n"
	               "  8000\t10\tafter damage \n");
	assert_string_equal(name_now(map, 0x100f), "JS:*hot /app/a b.js:1:2");
	assert_string_equal(name_now(map, 0x1010), "(none)");
	assert_string_equal(name_now(map, 0x4fff), "long Jit.hot(int)");
	assert_string_equal(name_now(map, 0x6000), "(none)");
	assert_string_equal(name_now(map, 0x7000), "(none)");
	assert_string_equal(name_now(map, 0x8000), "after damage");
}

TEST(lines_may_end_in_cr_and_a_byte_order_mark_may_come_before_an_unended_line)
{
	OPEN_MAP(map);
	write_map("w", "1000 10 first\r2000 10 second\r3000 10 third\r");
	assert_string_equal(name_now(map, 0x1000), "first");
	assert_string_equal(name_now(map, 0x3000), "third");
	write_map("a", "\n4000 10 after a split CRLF\r\n");
	assert_string_equal(name_now(map, 0x4000), "after a split CRLF");
	write_map("w", "\xef\xbb\xbf"
	               "5000 10 alone");
	perf_map_update(map);
	perf_map_take_last_line(map);
	assert_string_equal(name_now(map, 0x5000), "alone");
	assert_null(perf_map_problem(map));
}

TEST(a_map_without_a_valid_line_is_reported)
{
	OPEN_MAP(map);
	write_map("w", "1000 10 in UTF-16\n");
	run_ok("text=$(cat %s) && echo \"$text\" | iconv -t UTF-16 >%s", map_path(), map_path());
	assert_string_equal(name_now(map, 0x1000), "(none)");
	assert_contains(keep(perf_map_problem(map)), "has no line of the form START SIZE NAME");
}

static const char *name_at(struct perf_map *map, uint64_t address, struct perf_map_mark mark)
{
	perf_map_update(map);
	bool is_ambiguous;
	return keep(perf_map_name_at(map, address, mark, &is_ambiguous)
	                    ?: copy_string(is_ambiguous ? "(ambiguous)" : "(none)"));
}

TEST(a_mark_gives_the_names_of_its_moment_and_does_not_guess)
{
	OPEN_MAP(map);
	write_map("w", "1000 10 old\n1000 10 new\n2000 10 only\n");
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
	struct perf_map_mark after_writing = perf_map_mark(map, now_ns + 2 * NS_PER_SECOND);
	struct perf_map_mark before_writing = perf_map_mark(map, now_ns - 60 * NS_PER_SECOND);
	write_map("a", "1000 10 future\n3000 10 future\n");
	assert_string_equal(name_at(map, 0x1000, after_writing), "new");
	assert_string_equal(name_at(map, 0x3000, after_writing), "(none)");
	assert_string_equal(name_at(map, 0x1000, before_writing), "(ambiguous)");
	assert_string_equal(name_at(map, 0x2000, before_writing), "only");
}

TEST(the_map_of_a_later_process_with_the_same_pid_names_nothing)
{
	struct jit_code jit = { 0 };
	OPEN_MAP(map);
	perf_map_follow(map, &jit);
	write_map("w", "1000 10 ours\n");
	uint32_t named = sample(map, 0x1000), unnamed = sample(map, 0x2000);
	jit.until_ns = monotonic_ns() - 60 * NS_PER_SECOND;
	write_map("w", "2000 10 of the later process\n");
	assert_string_equal(name_of(map, 0x2000, unnamed), "(none)");
	assert_string_equal(name_of(map, 0x2000, unnamed), "(none)");
	assert_string_equal(name_of(map, 0x1000, named), "ours");
}

TEST(a_reused_address_keeps_the_name_it_had_at_the_sample)
{
	OPEN_MAP(map);
	write_map("w", "1000 100 old\n");
	uint32_t early = sample(map, 0x1050);
	write_map("a", "1040 20 new\n");
	uint32_t late = sample(map, 0x1050);
	assert_string_equal(name_of(map, 0x1050, early), "old");
	assert_string_equal(name_of(map, 0x1050, late), "new");
}

TEST(a_map_written_after_the_samples_still_symbolizes_them)
{
	OPEN_MAP(map);
	uint32_t generation = sample(map, 0x1000);
	assert_string_equal(name_of(map, 0x1000, generation), "(none)");
	write_map("w", "1000 10 half a li");
	assert_string_equal(name_of(map, 0x1000, generation), "(none)");
	write_map("a", "ne\n1000 10 later\n");
	assert_string_equal(name_of(map, 0x1000, generation), "half a line");
	write_map("a", "2000 10 never ended");
	perf_map_take_last_line(map);
	assert_string_equal(name_now(map, 0x2000), "never ended");
}

TEST(a_rewritten_map_is_read_again)
{
	OPEN_MAP(map);
	write_map("w", "1000 10 kept\n");
	uint32_t kept = sample(map, 0x1000);
	write_map("w", "2000 10 in a longer dump\n1000 10 kept\n");
	assert_string_equal(name_now(map, 0x2000), "in a longer dump");
	assert_int_equal(sample(map, 0x1000), kept);
	write_map("w", "1000 10 shorter\n");
	assert_string_equal(name_now(map, 0x1000), "shorter");
	unlink(map_path());
	write_map("w", "3000 10 in a new file\n");
	assert_string_equal(name_now(map, 0x3000), "in a new file");
}

TEST(attaching_to_a_long_map_gives_the_latest_name)
{
	OPEN_MAP(map);
	write_map("w", text_of("1000 10 stale\n2000 10 %0600000d\n1000 10 current\n", 0));
	uint32_t generation = sample(map, 0x1000);
	perf_map_update(map);
	write_map("a", "1000 10 future\n");
	assert_string_equal(name_of(map, 0x1000, generation), "current");
	assert_string_equal(name_now(map, 0x2000), "(none)");
}

TEST(the_map_of_an_earlier_process_is_ignored)
{
	write_map("w", "1000 10 stale\n");
	run_ok("touch -d '1 hour ago' %s", map_path());
	AUTO(close_map) struct perf_map *map = perf_map_create(NULL, getpid(), clock_read_ns(CLOCK_REALTIME));
	assert_string_equal(name_now(map, 0x1000), "(none)");
	assert_contains(keep(perf_map_problem(map)), "older than the process");
}

TEST(a_fifo_is_refused)
{
	OPEN_MAP(map);
	assert_int_equal(mkfifo(map_path(), 0600), 0);
	assert_string_equal(name_now(map, 0x1000), "(none)");
	assert_contains(keep(perf_map_problem(map)), "not a regular file");
}

TEST(a_hole_of_any_size_is_skipped)
{
	OPEN_MAP(map);
	write_map("w", "");
	assert_int_equal(truncate(map_path(), (INT64_C(1) << 40) + 100), 0);
	write_map("a", "1000 10 after the hole\n");
	assert_string_equal(name_now(map, 0x1000), "after the hole");
}

TEST(a_huge_map_is_read_up_to_the_limit)
{
	OPEN_MAP(map);
	write_map("w", "1000 10 early\n");
	uint32_t generation = sample(map, 0x1000);
	for (uint64_t start = 1; start <= 33; start++)
		write_map("a", text_of("%lx 4000000 huge\n", (unsigned long)start << 32));
	assert_string_equal(name_of(map, 0x1000, generation), "early");
	assert_contains(keep(perf_map_problem(map)), "too large");
	assert_string_equal(name_now(map, 0x1000), "(none)");
}

TEST(a_map_stops_at_the_memory_limit_and_no_longer_counts_once_freed)
{
	for (int round = 0; round < 2; round++) {
		OPEN_MAP(map);
		perf_map_limit_memory(map, 10000);
		for (int line = 1; line <= 100; line++)
			write_map("a", text_of("%x 10 %0500d\n", 0x10 * line, line));
		assert_in_range(perf_map_update(map), 15, 20);
		assert_contains(keep(perf_map_problem(map)), "raise --memory-limit");
	}
}

static void count_provisional(void *context, __attribute__((unused)) size_t index, const struct symbol_answer *answer)
{
	*(int *)context += answer->is_provisional;
}

/* The calls come in the order of a segment's last round, in which one more unnamed stub turns up. */
TEST(a_map_with_names_does_not_lack_symbols_because_of_a_late_unnamed_stub)
{
	write_map("w", "1000 40 named\n");
	AUTO(target_root_release) struct target_root *root = NULL;
	assert_ok(target_root_open(getpid(), &root));
	AUTO(code_file_release) struct code_file *file = code_file_create(MODULE_JIT, "[jit]", NULL, root);
	file->owner.inner_pid = getpid();
	AUTO(symbolizer_free) struct symbolizer *symbolizer = perf_map_symbolizer_create(file, SIZE_MAX);

	assert_true(symbolizer->type->should_retry(symbolizer, file, true));
	unlink(map_path());
	AUTO_ARRAY(struct symbol_query) queries = NULL;
	arrput(queries, (struct symbol_query){ .address = 0x2000 });
	int provisional_count = 0;
	symbolizer->type->resolve(symbolizer,
	                          &(struct symbol_batch){ file, queries, true, count_provisional, &provisional_count });
	assert_int_equal(provisional_count, 1);
	struct notices notices = { 0 };
	assert_false(symbolizer->type->give_up(symbolizer, file, &notices));
	assert_null(notices.lines);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_read_as_each_runtime_writes_them),
		cmocka_unit_test(lines_may_end_in_cr_and_a_byte_order_mark_may_come_before_an_unended_line),
		cmocka_unit_test(a_map_without_a_valid_line_is_reported),
		cmocka_unit_test(a_mark_gives_the_names_of_its_moment_and_does_not_guess),
		cmocka_unit_test(the_map_of_a_later_process_with_the_same_pid_names_nothing),
		cmocka_unit_test(a_reused_address_keeps_the_name_it_had_at_the_sample),
		cmocka_unit_test(a_map_written_after_the_samples_still_symbolizes_them),
		cmocka_unit_test(a_rewritten_map_is_read_again),
		cmocka_unit_test(attaching_to_a_long_map_gives_the_latest_name),
		cmocka_unit_test(the_map_of_an_earlier_process_is_ignored),
		cmocka_unit_test(a_fifo_is_refused),
		cmocka_unit_test(a_hole_of_any_size_is_skipped),
		cmocka_unit_test(a_huge_map_is_read_up_to_the_limit),
		cmocka_unit_test(a_map_stops_at_the_memory_limit_and_no_longer_counts_once_freed),
		cmocka_unit_test(a_map_with_names_does_not_lack_symbols_because_of_a_late_unnamed_stub),
	};
	return RUN_TESTS(tests);
}
