/* Each test builds the events of a Go process with two threads, and compares a profile with the scene's design. */
#include "model/snapshot_section.h"
#include "tests/support/exporting.h"
#include "tests/support/folded_profile.h"
#include "tests/support/scene.h"

#define MUTEX_WAIT "sync.(*Mutex).Lock;runtime.gopark"

struct go_process {
	struct builder *builder;
	thread_id first, second;
};

static struct go_process go_process_create(void)
{
	struct builder *builder = scene_create();
	thread_id first = builder_thread(builder, 1, 1, "first");
	builder->session.features |= FEATURE_OFF_CPU;
	return (struct go_process){ builder, first, builder_thread(builder, 1, 2, "second") };
}

/* Adds a sample at the end of each millisecond. */
static void run_on(struct go_process go, thread_id thread, uint64_t goroutine, const char *stack, int from_ms,
                   int to_ms)
{
	for (int ms = from_ms + 1; ms <= to_ms; ms++)
		builder_add(go.builder, (struct event){ .time_ns = MS(ms),
		                                        .kind = EVENT_SAMPLE,
		                                        .thread = thread,
		                                        .stack = builder_stack(go.builder, stack),
		                                        .weight = MS(1),
		                                        .duration_ns = MS(1),
		                                        .goroutine = goroutine });
}

static void add_edge(struct go_process go, enum event_kind kind, thread_id thread, uint64_t goroutine, const char *name,
                     int ms)
{
	site_id site = builder_site(go.builder, name);
	builder_add(go.builder, (struct event){ .time_ns = MS(ms),
	                                        .kind = kind,
	                                        .thread = thread,
	                                        .site = site,
	                                        .id = goroutine << 32 | site,
	                                        .goroutine = goroutine });
}

struct park {
	uint64_t goroutine;
	const char *stack;
	int from_ms, to_ms, runnable_ms;
	uint64_t waker;
	uint64_t semaphore;
};

/* The goroutine is parked from `from_ms` to `to_ms`, then runnable, and then runs on `thread`. */
static void park(struct go_process go, thread_id thread, struct park wait)
{
	uint64_t duration_ns = MS(wait.to_ms + wait.runnable_ms - wait.from_ms);
	builder_add(go.builder, (struct event){ .time_ns = MS(wait.from_ms) + duration_ns,
	                                        .kind = EVENT_GOROUTINE_WAIT,
	                                        .thread = thread,
	                                        .stack = builder_stack(go.builder, wait.stack),
	                                        .weight = duration_ns,
	                                        .duration_ns = duration_ns,
	                                        .runnable_ns = MS(wait.runnable_ms),
	                                        .id = wait.semaphore,
	                                        .goroutine = wait.goroutine,
	                                        .peer_goroutine = wait.waker });
}

static void wait_in_kernel(struct go_process go, thread_id thread, uint64_t goroutine, const char *stack, int from_ms,
                           int to_ms)
{
	builder_add(go.builder, (struct event){ .time_ns = MS(to_ms),
	                                        .kind = EVENT_WAIT,
	                                        .wait_kind = WAIT_IO,
	                                        .flags = goroutine ? 0 : EVENT_FLAG_NO_GOROUTINE,
	                                        .thread = thread,
	                                        .stack = builder_stack(go.builder, stack),
	                                        .weight = MS(to_ms - from_ms),
	                                        .duration_ns = MS(to_ms - from_ms),
	                                        .goroutine = goroutine });
}

static const char *profile_of(struct go_process go, const char *profile, const char *span)
{
	return fold_profile(scene_query(go.builder, (struct selection){ .profile = profile, .span = span }));
}

TEST(nested_calls_follow_their_goroutine_to_another_thread)
{
	struct go_process go = go_process_create();
	add_edge(go, EVENT_ASYNC_BEGIN, go.first, 7, "handle", 10);
	run_on(go, go.first, 7, "handle;parse", 10, 12);
	add_edge(go, EVENT_ASYNC_BEGIN, go.first, 7, "hash", 12);
	run_on(go, go.first, 7, "handle;hash", 12, 15);
	run_on(go, go.first, 8, "unrelated", 15, 30);
	run_on(go, go.second, 7, "handle;hash", 17, 21);
	wait_in_kernel(go, go.second, 7, "handle;hash;read", 21, 26);
	add_edge(go, EVENT_ASYNC_END, go.second, 7, "hash", 26);
	add_edge(go, EVENT_ASYNC_END, go.second, 7, "handle", 26);
	assert_string_equal(
		profile_of(go, "wall", "handle"),
		"handle;parse;cpu 2\nhandle;hash;cpu 7\n[goroutine not running];other 2\nhandle;hash;read;io 5\n");
	assert_string_equal(profile_of(go, "cpu", "hash"), "handle;hash;cpu 7\n");
	assert_string_equal(fold_profile(scene_query(go.builder, (struct selection){ .thread = "second" })),
	                    "handle;hash;cpu 4\n");
}

TEST(a_gap_on_any_thread_closes_the_calls_of_the_process)
{
	struct go_process go = go_process_create();
	add_edge(go, EVENT_ASYNC_BEGIN, go.first, 7, "handle", 10);
	run_on(go, go.first, 7, "before", 10, 12);
	builder_add(go.builder, (struct event){ .time_ns = MS(12), .kind = EVENT_SPAN_GAP, .thread = go.second });
	run_on(go, go.first, 7, "after", 12, 20);
	add_edge(go, EVENT_ASYNC_END, go.first, 7, "handle", 20);
	assert_string_equal(profile_of(go, "cpu", "handle"), "before;cpu 2\n");
}

TEST(a_wait_for_a_mutex_goes_to_each_holder_on_whichever_threads_it_ran)
{
	struct go_process go = go_process_create();
	add_edge(go, EVENT_ASYNC_BEGIN, go.second, 7, "handle", 10);
	run_on(go, go.first, 3, "rebuild", 0, 15);
	run_on(go, go.second, 3, "rebuild", 15, 28);
	park(go, go.second, (struct park){ 8, "other;" MUTEX_WAIT, 5, 28, 1, .waker = 3, .semaphore = 64 });
	/* Goroutine 9 takes the mutex without waiting, while 8 is on its way to a thread. */
	run_on(go, go.first, 9, "unrelated", 15, 28);
	run_on(go, go.first, 9, "update", 28, 30);
	park(go, go.first, (struct park){ 7, "get;" MUTEX_WAIT, 10, 30, 0, .waker = 9, .semaphore = 64 });
	add_edge(go, EVENT_ASYNC_END, go.first, 7, "handle", 30);
	const char *profile = profile_of(go, "critical-path", "handle");
	assert_contains(profile, "[waiting for goroutine];rebuild;cpu 18\n");
	assert_contains(profile, "[waiting for goroutine];update;cpu 2\n");
	assert_lacks(profile, "unrelated");
}

TEST(a_request_stays_with_its_goroutine_while_that_is_parked)
{
	struct go_process go = go_process_create();
	struct event event = { .time_ns = MS(10),
		               .kind = EVENT_ASYNC_BEGIN,
		               .flags = EVENT_FLAG_REQUEST,
		               .thread = go.first,
		               .site = builder_site(go.builder, "http request"),
		               .id = 5 };
	builder_add(go.builder, event);
	event.kind = EVENT_ASYNC_RESUME, event.goroutine = 7;
	builder_add(go.builder, event);
	run_on(go, go.first, 7, "parse", 10, 12);
	builder_add(go.builder,
	            (struct event){ .time_ns = MS(12), .kind = EVENT_ASYNC_SUSPEND, .thread = go.first, .id = 5 });
	wait_in_kernel(go, go.first, 0, "runtime.stopm", 12, 25);
	park(go, go.second, (struct park){ 7, "nap;time.Sleep", 12, 22, 3, .waker = 0 });
	event.time_ns = MS(25), event.thread = go.second;
	builder_add(go.builder, event);
	run_on(go, go.second, 7, "reply", 25, 26);
	builder_add(go.builder,
	            (struct event){ .time_ns = MS(26), .kind = EVENT_ASYNC_END, .thread = go.second, .id = 5 });
	const char *expected = "parse;cpu 2\nnap;time.Sleep;sleep 10\nnap;time.Sleep;runqueue 3\nreply;cpu 1\n";
	assert_string_equal(profile_of(go, "wall", "http request"), expected);
	assert_string_equal(profile_of(go, "wall", NULL), expected);
	assert_contains(
		fold_profile(scene_query(go.builder, (struct selection){ .profile = "wall", .thread = "first" })),
		"runtime.stopm;io 13\n");
}

TEST(a_thread_that_waits_while_it_parks_a_goroutine_is_not_counted_twice)
{
	struct go_process go = go_process_create();
	add_edge(go, EVENT_ASYNC_BEGIN, go.first, 7, "handle", 10);
	wait_in_kernel(go, go.first, 7, "runtime.park_m", 10, 14);
	park(go, go.first, (struct park){ 7, "runtime.chanrecv", 10, 20, 0, .waker = 0 });
	add_edge(go, EVENT_ASYNC_END, go.first, 7, "handle", 20);
	assert_string_equal(profile_of(go, "wall", "handle"), "runtime.park_m;io 4\nruntime.chanrecv;lock 6\n");
}

/* The goroutine naps once in a call, and is still parked in that call when its process exits. */
static struct recording *record_hang(uint64_t goroutine)
{
	struct go_process go = go_process_create();
	add_edge(go, EVENT_ASYNC_BEGIN, go.first, goroutine, "handle", 10);
	park(go, go.first, (struct park){ goroutine, "time.Sleep", 10, 20, 0, .waker = 0 });
	builder_add(go.builder, (struct event){ .time_ns = MS(90),
	                                        .kind = EVENT_THREAD_EXIT,
	                                        .flags = EVENT_FLAG_PROCESS_END,
	                                        .thread = go.first });
	return query_recording(scene_query(go.builder, (struct selection){ 0 }));
}

TEST(a_wait_that_ends_with_its_process_is_said_to_be_estimated)
{
	struct exported wall =
		export_as(record_hang(7), "folded", (struct selection){ .profile = "wall", .span = "handle" });
	assert_contains(wall.bytes, "[goroutine not running] 70000000\n");
	assert_contains(wall.notices, "whose end was not recorded");
	assert_lacks(wall.notices, "--runtime-spans");
	assert_lacks(wall.notices, "modulo");
}

TEST(exports_name_a_goroutine_by_its_number)
{
	assert_contains(export_as(record_hang(7), "speedscope", (struct selection){ 0 }).bytes,
	                "\"goroutine 7 spans\"");
	assert_contains(export_as(record_hang(7), "chrome", (struct selection){ 0 }).bytes, "\"goroutine 7\"");
	assert_contains(export_as(record_hang(GOROUTINE_TID_BASE + 7), "chrome", (struct selection){ 0 }).notices,
	                "modulo 2^30");
}

TEST(a_call_can_be_selected_by_the_thread_on_which_it_began)
{
	struct go_process go = go_process_create();
	add_edge(go, EVENT_ASYNC_BEGIN, go.first, 7, "handle", 10);
	add_edge(go, EVENT_ASYNC_END, go.second, 7, "handle", 20);
	struct recording *recording = query_recording(scene_query(go.builder, (struct selection){ 0 }));
	struct exported by_thread =
		export_as(recording, "chrome", (struct selection){ .span = "handle", .thread = "first" });
	assert_contains(by_thread.bytes, "\"name\":\"handle\"");
	assert_contains(by_thread.notices, "--thread goroutine");
	assert_contains(
		export_as(recording, "chrome", (struct selection){ .span = "handle", .thread = "goroutine" }).bytes,
		"\"goroutine 7\"");
}

TEST(a_goroutine_has_an_id_only_in_a_known_layout)
{
	const uint64_t pointer = 0xc000123000;
	assert_int_equal(goroutine_id_in(&(struct goroutine_id_words){ { GO_RUNNING, 3, pointer } }), 3);
	assert_int_equal(goroutine_id_in(&(struct goroutine_id_words){ { 0, GO_WAITING | GO_STATUS_SCAN_BIT, 42 } }),
	                 42);
	assert_int_equal(goroutine_id_in(&(struct goroutine_id_words){ { pointer, GO_RUNNING, 42 } }), 42);
	assert_int_equal(goroutine_id_in(&(struct goroutine_id_words){ { pointer, 0, GO_RUNNING } }), 0);
	assert_int_equal(goroutine_id_in(&(struct goroutine_id_words){ { 3, pointer, 0 } }), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nested_calls_follow_their_goroutine_to_another_thread),
		cmocka_unit_test(a_gap_on_any_thread_closes_the_calls_of_the_process),
		cmocka_unit_test(a_wait_for_a_mutex_goes_to_each_holder_on_whichever_threads_it_ran),
		cmocka_unit_test(a_request_stays_with_its_goroutine_while_that_is_parked),
		cmocka_unit_test(a_thread_that_waits_while_it_parks_a_goroutine_is_not_counted_twice),
		cmocka_unit_test(a_wait_that_ends_with_its_process_is_said_to_be_estimated),
		cmocka_unit_test(exports_name_a_goroutine_by_its_number),
		cmocka_unit_test(a_call_can_be_selected_by_the_thread_on_which_it_began),
		cmocka_unit_test(a_goroutine_has_an_id_only_in_a_known_layout),
	};
	return RUN_TESTS(tests);
}
