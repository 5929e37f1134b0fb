/* At the smallest --memory-limit, the recorder begins new segments and loses nothing. tests/bench measures its memory.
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

/* 300 ms give 300 stacks of 3,000 rows, which take 11 MB where a segment may have 4. */
TEST(ever_new_stacks_go_into_new_segments)
{
	const char *const ways[] = { "", "--flight 1m" };
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		const char *path = record_within_limit(ways[i], "recursion 300");
		assert_true(count_segments(path) >= 3);
		assert_int_equal(span_figure(path, "unit", "count"), 300);
		const char *stacks = folded(path, "--span unit");
		assert_share(stacks, "", "^multiply;_start;.*;main;new_stacks;", 0.99);
		assert_true(weight_of(stacks, "") > 200);
	}
}

TEST(ever_new_thread_names_go_into_new_segments)
{
	const char *path = record_within_limit("", "names 150000");
	assert_true(count_segments(path) >= 3);
	assert_int_equal(span_figure(path, "unit", "count"), 150000);
}

TEST(rotation_goes_on_after_segments_that_the_limit_began)
{
	require_root();
	const char *folder = scratch_path("rotated");
	run_ok("spperf record --memory-limit 32M --buffer-size 64M --rotate 500ms --keep 100 -o %s/r.data -- sh -c '%s "
	       "recursion 600; sleep 2'",
	       folder, MULTIPLY);
	assert_true(strtol(run_ok("ls %s | wc -l", folder).out, NULL, 10) >= 4);
	assert_int_equal(span_figure(text_of("%s/*", folder), "unit", "count"), 600);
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

/* One copy of the mappings takes a seventh of their share, and a hundred children inherit them. */
TEST(stacks_stay_whole_when_the_mappings_outgrow_their_share)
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
		cmocka_unit_test(ever_new_stacks_go_into_new_segments),
		cmocka_unit_test(ever_new_thread_names_go_into_new_segments),
		cmocka_unit_test(rotation_goes_on_after_segments_that_the_limit_began),
		cmocka_unit_test(a_profile_with_too_many_stacks_is_pushed_in_parts),
		cmocka_unit_test(stacks_stay_whole_when_the_mappings_outgrow_their_share),
	};
	return RUN_TESTS(tests);
}
