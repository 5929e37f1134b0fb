/*
 * Tests that, at the smallest --memory-limit, the recorder rotates segments and loses nothing. The recorder's actual
 * memory use is measured in tests/bench.
 */
#include "tests/support/chunks.h"
#include "tests/support/pyroscope.h"
#include "tests/support/stalls.h"

#define MULTIPLY built_path("workloads/multiply")

static size_t count_segments(const char *path)
{
	size_t size_bytes, count = 0;
	const char *text = read_whole_file(path, &size_bytes);
	AUTO_ARRAY(uint8_t) bytes = NULL;
	put_bytes(&bytes, text, size_bytes);
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(bytes);
	FOR_EACH(chunk, chunks)
		count += chunk->header.type == CHUNK_SESSION && chunk->header.sequence == 0;
	return count;
}

static const char *record_within_limit(const char *options, const char *workload)
{
	require_root();
	const char *path = fresh_recording_path();
	struct outcome outcome = run_ok("spperf record --memory-limit 32M --buffer-size 64M %s -o %s -- %s %s", options,
	                                path, MULTIPLY, workload);
	assert_contains(without_kernel_drops(outcome.err), "nothing lost");
	return path;
}

/*
 * Sampling for 300 ms gives 300 distinct stacks of 3,000 frames. They take 11 MB in the stack table, and a segment is
 * limited to 4 MB.
 */
TEST(segments_rotate_when_distinct_stacks_reach_the_limit)
{
	const char *const modes[] = { "", "--flight 1m" };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		const char *path = record_within_limit(modes[i], "recursion 300");
		assert_true(count_segments(path) >= 3);
		assert_int_equal(span_figure(path, "unit", "count"), 300);
		const char *stacks = folded(path, "--span unit");
		assert_share(stacks, "", "^multiply;_start;.*;main;new_stacks;", 0.99);
		assert_true(weight_of(stacks, "") > 200);
	}
}

TEST(segments_rotate_when_distinct_thread_names_reach_the_limit)
{
	const char *path = record_within_limit("", "names 150000");
	assert_true(count_segments(path) >= 3);
	assert_int_equal(span_figure(path, "unit", "count"), 150000);
}

TEST(timed_rotation_continues_after_the_limit_has_rotated_a_segment)
{
	require_root();
	const char *directory = scratch_path("rotated");
	run_ok("spperf record --memory-limit 32M --buffer-size 64M --rotate 500ms --keep 100 -o %s/r.data -- sh -c '%s "
	       "recursion 600; sleep 2'",
	       directory, MULTIPLY);
	assert_true(strtol(run_ok("ls %s | wc -l", directory).out, NULL, 10) >= 4);
	assert_int_equal(span_figure(text_of("%s/*", directory), "unit", "count"), 600);
}

TEST(a_profile_with_too_many_stacks_is_pushed_in_parts)
{
	AUTO(mock_server_stop) struct mock_server *server = mock_server_start((struct mock_server_options){ 0 });
	const char *path = record_within_limit(
		text_of("--push %s --name shop --push-interval 10m", mock_server_url(server)), "stacks 1500");
	assert_true(arrlen(mock_server_ingests(server)) >= 2);
	double samples = (double)json_integer_at(info_of(path), "samples");
	assert_between((double)mock_server_total(server, "cpu") / (samples * 1e9 / 999), 0.9, 1.1);
}

/*
 * One process's mappings take a seventh of the memory that is budgeted for mappings, and a hundred children inherit
 * them.
 */
TEST(stacks_stay_complete_when_the_mappings_exceed_their_memory_budget)
{
	require_root();
	const char *path = record("--memory-limit 32M --buffer-size 64M -- %s mappings 5000", MULTIPLY);
	const char *stacks = folded(path, "");
	assert_share(stacks, ";leaf", ";main;new_mappings;", 0.6);
	assert_true(weight_of(stacks, ";new_mappings;leaf") > 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(segments_rotate_when_distinct_stacks_reach_the_limit),
		cmocka_unit_test(segments_rotate_when_distinct_thread_names_reach_the_limit),
		cmocka_unit_test(timed_rotation_continues_after_the_limit_has_rotated_a_segment),
		cmocka_unit_test(a_profile_with_too_many_stacks_is_pushed_in_parts),
		cmocka_unit_test(stacks_stay_complete_when_the_mappings_exceed_their_memory_budget),
	};
	return RUN_TESTS(tests);
}
