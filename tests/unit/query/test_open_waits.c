/* Tests how a query handles EVENT_OPEN_WAIT, which announces a wait that is still going on. */
#include "tests/support/scene.h"

static void announce(struct builder *builder, thread_id thread, uint64_t start_ns, uint64_t time_ns)
{
	builder->session.features |= FEATURE_OFF_CPU;
	builder_add(builder, (struct event){ .time_ns = time_ns,
	                                     .kind = EVENT_OPEN_WAIT,
	                                     .wait_kind = WAIT_LOCK,
	                                     .thread = thread,
	                                     .stack = builder_stack(builder, "lock"),
	                                     .weight = time_ns - start_ns,
	                                     .duration_ns = time_ns - start_ns });
}

/* Builds a recording whose recorder is killed at 900 ms, when the thread "stuck" has been waiting since 100 ms. */
static struct builder *killed_run(thread_id *stuck)
{
	struct builder *builder = scene_create();
	*stuck = builder_thread(builder, 1, 1, "stuck");
	announce(builder, *stuck, MS(100), MS(300));
	builder_sample(builder, builder_thread(builder, 1, 2, "busy"), "work", MS(900));
	builder->session.ended_cleanly = false;
	return builder;
}

static void print_slice(void *out, const struct profile_slice *slice)
{
	fprintf(out, "%g-%g ", (double)slice->start_ns / 1e6, (double)(slice->start_ns + slice->duration_ns) / 1e6);
}

static const char *waits_of(struct recording *recording)
{
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(recording, &(struct selection){ .profile = "off-cpu" }, &query));
	char *text;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);
	assert_ok(query_run(query, &(struct visitor){ .context = out, .slice = print_slice }));
	fclose(out);
	return keep(text);
}

TEST(an_announced_wait_lasts_until_the_recorder_was_killed)
{
	thread_id stuck;
	assert_string_equal(waits_of(builder_open(killed_run(&stuck))), "100-900 ");
}

TEST(an_announced_wait_that_ends_counts_once)
{
	thread_id stuck;
	struct builder *builder = killed_run(&stuck);
	builder_wait(builder, stuck, "lock", WAIT_LOCK, MS(100), MS(500));
	announce(builder, stuck, MS(600), MS(800));
	assert_string_equal(waits_of(builder_open(builder)), "100-500 600-900 ");
}

TEST(a_wait_whose_end_was_lost_does_not_go_on_while_its_thread_runs)
{
	thread_id stuck;
	struct builder *builder = killed_run(&stuck);
	builder_sample(builder, stuck, "work", MS(700));
	assert_string_equal(waits_of(builder_open(builder)), "");
}

TEST(an_announced_wait_does_not_reach_into_a_later_run)
{
	thread_id stuck;
	struct builder *first = killed_run(&stuck), *second = scene_create();
	second->session.id = first->session.id + 1;
	second->session.start_unix_ns = first->session.start_unix_ns + MS(5000);
	builder_wait(second, builder_thread(second, 1, 1, "stuck"), "lock", WAIT_LOCK, MS(50), MS(200));
	const char *paths[] = { builder_save(first, scratch_path("first.data")),
		                builder_save(second, scratch_path("second.data")) };
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open(paths, COUNT_OF(paths), &recording));
	assert_string_equal(waits_of(recording), "100-900 950-1100 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_announced_wait_lasts_until_the_recorder_was_killed),
		cmocka_unit_test(an_announced_wait_that_ends_counts_once),
		cmocka_unit_test(a_wait_whose_end_was_lost_does_not_go_on_while_its_thread_runs),
		cmocka_unit_test(an_announced_wait_does_not_reach_into_a_later_run),
	};
	return RUN_TESTS(tests);
}
