/* When the flight recorder decides on a dump. These tests supply the time, so they do not wait for it. */
#include "recorder/outputs/flight.h"
#include "tests/support/builder.h"
#include "tests/support/testing.h"

#define STEP_MS 100

static const struct user self;
static const struct recorder_listener listener;

static struct flight_settings settings;
static struct output output;
static uint64_t now_ms;

static void start_flight(uint64_t cooldown_ms)
{
	if (output.type)
		output.type->free(output.state);
	arrfree(settings.triggers);
	settings = (struct flight_settings){ .window_ns = MS(1000),
		                             .memory_bytes = 1 << 20,
		                             .cooldown_ns = MS(cooldown_ms) };
	arrput(settings.triggers, "request>100ms");
	assert_ok(flight_output_create(&settings, scratch_path("f.data"), 0, &self, &listener, &output));
	now_ms = 1000;
	assert_ok(output.type->start(output.state, MS(now_ms)));
}

static void see(enum event_kind kind, uint32_t tid, uint64_t time_ms)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	struct event event = {
		MS(time_ms), kind, .thread = catalog_add_thread(catalog, (struct thread){ .pid = 1, .tid = tid }),
		.site = catalog_add_site(catalog, (struct site){ .name = catalog_add_string(catalog, "request") })
	};
	output.type->observe(output.state, catalog, &event);
}

/* Steps up to `until_ms`. Returns the time of the first dump, at which it stops, or 0 if there is none. */
static uint64_t run_until(uint64_t until_ms)
{
	while (now_ms < until_ms) {
		now_ms += STEP_MS;
		if (output.type->step(output.state, MS(now_ms), MS(now_ms)) == ROTATE_FILE)
			return now_ms;
	}
	return 0;
}

TEST(a_hang_is_dumped_once_soon_after_its_limit)
{
	start_flight(0);
	see(EVENT_SPAN_BEGIN, 1, 1000);
	assert_in_range(run_until(10000), 2700, 2800);
	assert_int_equal(run_until(10000), 0);
}

TEST(a_hang_that_begins_in_a_long_cooldown_is_dumped_after_it)
{
	start_flight(60000);
	see(EVENT_SPAN_BEGIN, 1, 1000);
	see(EVENT_SPAN_END, 1, 1200);
	uint64_t first_ms = run_until(10000);
	assert_in_range(first_ms, 1700, 1800);
	see(EVENT_SPAN_BEGIN, 2, first_ms);
	assert_int_equal(run_until(100000), first_ms + 60000);
}

TEST(a_span_that_ended_while_the_recorder_was_stopped_is_no_hang)
{
	start_flight(0);
	see(EVENT_SPAN_BEGIN, 1, 1000);
	assert_int_equal(run_until(1100), 0);
	/* The recorder resumes, and takes two steps before its other threads have drained the rings. */
	now_ms = 9000;
	assert_int_equal(run_until(9200), 0);
	see(EVENT_SPAN_END, 1, 1090);
	assert_int_equal(run_until(20000), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hang_is_dumped_once_soon_after_its_limit),
		cmocka_unit_test(a_hang_that_begins_in_a_long_cooldown_is_dumped_after_it),
		cmocka_unit_test(a_span_that_ended_while_the_recorder_was_stopped_is_no_hang),
	};
	return RUN_TESTS(tests);
}
