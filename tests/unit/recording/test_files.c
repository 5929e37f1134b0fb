#include <sys/resource.h>

#include "tests/support/builder.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

static struct recording *open_two(const char *first, const char *second)
{
	struct recording *recording = NULL;
	assert_ok(recording_open((const char *[]){ first, second }, 2, &recording));
	return recording;
}

static struct error *try_path(const char *path)
{
	AUTO(recording_free) struct recording *recording = NULL;
	return recording_open(&path, 1, &recording);
}

static struct error *try_content(const char *content)
{
	write_whole_file(scratch_path("other"), content, strlen(content));
	return try_path(scratch_path("other"));
}

TEST(a_file_that_is_not_a_recording_is_identified)
{
	assert_fails_with(try_path(scratch_path("absent")), "no such file or directory (name a recording");
	assert_fails_with(try_path(scratch_path("")), "is a directory");
	assert_fails_with(try_path("/dev/zero"), "is not an spperf recording");
	assert_fails_with(try_content(""), "is empty");
	assert_fails_with(try_content("PERFILE2h"), "is a perf.data file");
	assert_fails_with(try_content("{\"$schema\":"), "is JSON");
	assert_fails_with(try_content("\x1f\x8b\x08"), "gunzip");
	assert_fails_with(try_content("\177ELF\2"), "spperf record -- PROGRAM");
	assert_fails_with(try_content("app;main 3\n"), "is not an spperf recording");
}

/* The file has one segment of 100 ms that lost a sample, with a span's end at 10 ms and a span's begin at 20 ms. */
static struct builder *build_window(uint64_t start_ns)
{
	struct builder *builder = builder_create();
	builder->session.start_ns = start_ns;
	builder->session.start_unix_ns += start_ns;
	builder->session.end_ns = start_ns + MS(100);
	builder->session.losses[LOSS_SAMPLES] = 1;
	thread_id thread = builder_thread(builder, 1, 1, "t");
	builder_end(builder, thread, start_ns + MS(10));
	builder_begin(builder, thread, "s", NULL, start_ns + MS(20));
	return builder;
}

static const char *save(struct builder *builder, const char *name)
{
	const char *path = builder_save(builder, scratch_path(name));
	builder_free(builder);
	return path;
}

TEST(consecutive_files_merge_in_either_order_and_spans_go_on_across_them)
{
	AUTO(recording_free)
	struct recording *recording = open_two(save(build_window(MS(100)), "b"), save(build_window(0), "a"));
	assert_string_equal(list_events(recording),
	                    "10000000 t end\n20000000 t begin s\n110000000 t end\n120000000 t begin s\n");
	const struct session *session = recording_session(recording);
	assert_int_equal(session->end_ns - session->start_ns, MS(200));
	assert_int_equal(session->losses[LOSS_SAMPLES], 2);
	assert_true(session->ended_cleanly);
}

TEST(uncounted_losses_add_up_across_runs_but_not_within_one)
{
	for (uint64_t run = 0; run < 2; run++) {
		struct builder *first = build_window(0), *second = build_window(MS(100));
		first->session.losses[LOSS_UNCOUNTED] = 1;
		second->session.losses[LOSS_UNCOUNTED] = 2;
		second->session.id += run;
		AUTO(recording_free) struct recording *recording = open_two(save(first, "a"), save(second, "b"));
		assert_int_equal(recording_session(recording)->losses[LOSS_UNCOUNTED], 2 + run);
	}
}

TEST(a_dump_s_cause_is_read_back_as_printable_text_and_leaves_the_file_clean)
{
	size_t size_bytes;
	const char *saved = read_whole_file(save(build_window(MS(100)), "a"), &size_bytes);
	AUTO_ARRAY(uint8_t) file = NULL;
	put_bytes(&file, saved, size_bytes);
	struct chunk_header first;
	memcpy(&first, saved + sizeof(struct file_header), sizeof(first));
	struct dump_cause written = { DUMP_TRIGGER, 3, { "a\033b", MS(5), true, false, MS(120), MS(190), 10, 11 } };
	put_dump_cause_chunk(&file, first.segment, 0, &written);
	put_dump_cause_chunk(&file, first.segment, 1, &(struct dump_cause){ .reason = DUMP_REASON_END });

	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open_bytes("dump", file, arrlenu(file), &recording));
	assert_true(recording_session(recording)->ended_cleanly);
	assert_null(recording_warnings(recording));
	assert_int_equal(arrlen(recording_dump_causes(recording)), 1);
	const struct dump_cause *cause = recording_dump_causes(recording);
	assert_string_equal(cause->span.name, "a\\x1bb");
	assert_true(cause->span_count == 3 && cause->span.is_open && cause->span.limit_ns == MS(5));
	assert_true(cause->span.start_ns == MS(120) && cause->span.end_ns == MS(190) && cause->span.tid == 11);
}

TEST(no_span_is_paired_across_a_missing_file)
{
	struct builder *later = build_window(MS(200));
	builder_add(later,
	            (struct event){ MS(205), EVENT_ASYNC_END, .thread = builder_thread(later, 1, 2, "new"), .id = 7 });
	AUTO(recording_free) struct recording *recording = open_two(save(build_window(0), "a"), save(later, "c"));
	assert_contains(list_events(recording),
	                "begin s\n205000000 new gap\n205000000 new other\n210000000 t gap\n210000000 t end\n");
}

TEST(a_segment_in_two_files_counts_once)
{
	AUTO(builder_free) struct builder *builder = build_window(0);
	builder_next_segment(builder);
	write_whole_file(scratch_path("early"), builder->bytes, arrlenu(builder->bytes));
	builder_sample(builder, builder_thread(builder, 1, 1, "t"), "main", MS(150));
	AUTO(recording_free)
	struct recording *recording = open_two(builder_save(builder, scratch_path("late")), scratch_path("early"));
	assert_string_equal(list_events(recording), "10000000 t end\n20000000 t begin s\n150000000 t sample main\n");
	assert_int_equal(recording_session(recording)->losses[LOSS_SAMPLES], 1);
	assert_false(recording_session(recording)->ended_cleanly);
}

static struct recording *merge_with_other_boot(uint64_t later_by_ns)
{
	struct builder *first = build_window(MS(900));
	struct builder *second = build_window(MS(5));
	second->session.id = 2;
	second->session.start_unix_ns = first->session.start_unix_ns + later_by_ns;
	return open_two(save(second, "second"), save(first, "first"));
}

TEST(runs_that_are_days_apart_follow_each_other)
{
	AUTO(recording_free) struct recording *recording = merge_with_other_boot(200000 * NS_PER_SECOND);
	assert_string_equal(
		list_events(recording),
		"910000000 t end\n920000000 t begin s\n1010000000 t gap\n1010000000 t end\n1020000000 t begin s\n");
	assert_int_equal(recording_session(recording)->end_ns, MS(1100));
	assert_contains(join_lines(recording_notices(recording)), "2 runs");
}

TEST(runs_at_the_same_time_of_day_keep_their_offset_and_their_own_threads)
{
	AUTO(recording_free) struct recording *recording = merge_with_other_boot(MS(3));
	assert_contains(list_events(recording), "913000000 t end\n920000000 t begin s\n923000000 t begin s\n");
	assert_int_equal(catalog_count(recording_catalog(recording), TABLE_THREADS), 3);
}

static const char *save_with_sources(const char *first, const char *second)
{
	struct builder *builder = builder_create();
	builder->session.source_count = 2;
	for (uint8_t i = 0; i < 2; i++) {
		builder->session.sources[i] = (struct sample_source){ .period = 1 };
		snprintf(builder->session.sources[i].name, sizeof(builder->session.sources[i].name), "%s",
		         i ? second : first);
		builder_add(builder,
		            (struct event){ 1, EVENT_SAMPLE, .source = i, .thread = builder_thread(builder, 1, 1, "t"),
		                            .weight = (uint64_t)(i ? second : first)[0] });
	}
	return save(builder, first);
}

TEST(sources_merge_by_name)
{
	AUTO(recording_free)
	struct recording *recording = open_two(save_with_sources("a", "b"), save_with_sources("b", "c"));
	assert_int_equal(recording_session(recording)->source_count, 3);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (int i = 0; i < 4; i++) {
		const struct event *event = event_stream_next(stream);
		assert_int_equal(recording_session(recording)->sources[event->source].name[0], event->weight);
	}
}

TEST(files_joined_by_cat_and_sent_through_a_pipe_are_read)
{
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	for (uint64_t i = 0; i < 2; i++) {
		size_t size_bytes;
		const char *bytes = read_whole_file(save(build_window(i * MS(100)), "part"), &size_bytes);
		assert_int_equal(write(ends[1], bytes, size_bytes), size_bytes);
	}
	close(ends[1]);
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open((const char *[]){ text_of("/dev/fd/%d", ends[0]) }, 1, &recording));
	close(ends[0]);
	assert_contains(list_events(recording), "20000000 t begin s\n110000000 t end\n");
	assert_null(recording_warnings(recording));
}

TEST(more_files_than_descriptors_are_read)
{
	enum {
		FILES = 150
	};
	const char *paths[FILES];
	for (int i = 0; i < FILES; i++)
		paths[i] = save(build_window(i * MS(100)), text_of("rotated-%d", i));
	struct rlimit limit;
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, limit.rlim_max });
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open(paths, FILES, &recording));
	ARRAY(char *) lines = describe_events(recording);
	setrlimit(RLIMIT_NOFILE, &limit);
	assert_int_equal(arrlen(lines), 2 * FILES);
	strings_free(lines);
}

static void note_share(void *shares, double share)
{
	arrput(*(ARRAY(double) *)shares, share);
}

TEST(opening_reports_progress_and_ends_it)
{
	AUTO_ARRAY(double) shares = NULL;
	AUTO(recording_free) struct recording *recording = NULL;
	const char *path = save(build_window(0), "a");
	assert_ok(recording_open_with_progress(&path, 1, note_share, &shares, &recording));
	assert_between(shares[0], 0.1, 0.9);
	assert_true(arrlast(shares) == 1);
}

TEST(a_file_that_shrinks_while_it_is_open_gives_a_warning)
{
	const char *path = save(build_window(0), "shrinking");
	AUTO(recording_free) struct recording *recording = open_two(path, path);
	assert_int_equal(truncate(path, 20), 0);
	assert_string_equal(list_events(recording), "");
	assert_contains(join_lines(recording_warnings(recording)), "changed while it was read");
}

TEST(merging_runs_that_recorded_different_things_gives_a_warning)
{
	struct builder *plain = build_window(0), *rich = build_window(0);
	rich->session.id = plain->session.id + 1;
	rich->session.features = FEATURE_OFF_CPU | FEATURE_ALLOCATIONS;
	rich->session.sources[rich->session.source_count++] = (struct sample_source){ "page-faults", .period = 1 };
	AUTO(recording_free) struct recording *unlike = open_two(save(plain, "plain"), save(rich, "rich"));
	const char *warnings = join_lines(recording_warnings(unlike));
	assert_contains(warnings, "made with --off-cpu");
	assert_contains(warnings, "made with --alloc");
	assert_contains(warnings, "made with -e page-faults");
	assert_lacks(warnings, "cpu-clock");
	AUTO(recording_free) struct recording *alike = merge_with_other_boot(MS(3));
	assert_null(recording_warnings(alike));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_that_is_not_a_recording_is_identified),
		cmocka_unit_test(consecutive_files_merge_in_either_order_and_spans_go_on_across_them),
		cmocka_unit_test(uncounted_losses_add_up_across_runs_but_not_within_one),
		cmocka_unit_test(a_dump_s_cause_is_read_back_as_printable_text_and_leaves_the_file_clean),
		cmocka_unit_test(no_span_is_paired_across_a_missing_file),
		cmocka_unit_test(a_segment_in_two_files_counts_once),
		cmocka_unit_test(runs_that_are_days_apart_follow_each_other),
		cmocka_unit_test(runs_at_the_same_time_of_day_keep_their_offset_and_their_own_threads),
		cmocka_unit_test(sources_merge_by_name),
		cmocka_unit_test(files_joined_by_cat_and_sent_through_a_pipe_are_read),
		cmocka_unit_test(more_files_than_descriptors_are_read),
		cmocka_unit_test(opening_reports_progress_and_ends_it),
		cmocka_unit_test(a_file_that_shrinks_while_it_is_open_gives_a_warning),
		cmocka_unit_test(merging_runs_that_recorded_different_things_gives_a_warning),
	};
	return RUN_TESTS(tests);
}
