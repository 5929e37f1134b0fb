/*
 * Tests explain, report, spans and diff on real recordings of tests/workloads/slow_requests.c, a server with planted
 * causes. The expected figures come from what the server itself measured.
 */
#include <math.h>
#include <sys/resource.h>

#include "tests/support/profile.h"

struct server_run {
	const char *path;
	/* What the server printed. */
	yajl_val measured;
};

/* A reason that the server stalls for, and the kind and the function by which explain must name it. */
struct planted_cause {
	const char *reason;
	const char *kind;
	const char *function;
};

static const struct planted_cause cpu_work = { "cpu", "cpu", "rehash_table" };
static const struct planted_cause lock_wait = { "lock", "lock", "cache_lookup" };
static const struct planted_cause timed_sleep = { "sleep", "sleep", "back_off" };
static const struct planted_cause blocking_read = { "read", "io", "fetch_backend" };
static const struct planted_cause preemption = { "preempt", "runqueue", "handle" };
static const struct planted_cause queueing = { "queue", "other", "[not being worked on]" };

static struct server_run record_server(const char *options, const char *reasons)
{
	require_root();
	const char *path = fresh_recording_path(), *server = built_path("workloads/slow_requests");
	return (struct server_run){
		path, json_parse(run_ok("spperf record -o %s %s -- %s %s", path, options, server, reasons).out)
	};
}

static size_t request_count(struct server_run server)
{
	return json_length_at(server.measured, "requests");
}

static double stall_ns(struct server_run server)
{
	return 1000 * json_number_at(server.measured, "stall_us");
}

static double length_ns(yajl_val request)
{
	return 1000 * json_number_at(request, "length_us");
}

static bool has_reason(yajl_val request, const char *reason)
{
	return !strcmp(json_text_at(request, "reason"), reason);
}

static yajl_val ask(const char *command, struct server_run server)
{
	return json_parse(run_ok("spperf %s --json %s", command, server.path).out);
}

static bool has_function(yajl_val cause, const char *key, const char *function)
{
	JSON_FOR_EACH(name, cause, key) {
		if (!strcmp(json_text_at(name, ""), function))
			return true;
	}
	return false;
}

static bool is_planted(yajl_val cause, const struct planted_cause *planted)
{
	return !strcmp(json_text_at(cause, "kind"), planted->kind) && has_function(cause, "stack", planted->function);
}

/* The time that a cause added to all slow requests together. */
static double total_excess_ns(yajl_val explanation, yajl_val cause)
{
	return json_number_at(cause, "excess_ns") * json_number_at(explanation, "slow_count");
}

/* By the server's clocks, the total time that its requests were off the CPU for any reason but a planted wait. */
static double measured_delay_ns(struct server_run server)
{
	double delay_ns = 0;
	JSON_FOR_EACH(request, server.measured, "requests") {
		bool has_planted_wait = !has_reason(request, "") && !has_reason(request, "cpu");
		delay_ns += fmax(0, length_ns(request) - 1000 * json_number_at(request, "cpu_us") -
		                            (has_planted_wait ? stall_ns(server) : 0));
	}
	return delay_ns;
}

/*
 * Whether a cause is a wait for a CPU that the server saw too. On a busy machine that is a true cause, and a longer
 * stall cannot outgrow it: a request that computes for longer is preempted for longer.
 */
static bool is_measured_delay(struct server_run server, yajl_val explanation, yajl_val cause)
{
	return !strcmp(json_text_at(cause, "kind"), "runqueue") &&
	       total_excess_ns(explanation, cause) <= 1.1 * measured_delay_ns(server);
}

/*
 * The length from which a request must count as slow. That takes in all stalled requests, unless the machine delayed
 * another request by so much that they no longer lie apart. Only then is explain's own threshold accepted.
 */
static double slow_threshold_ns(struct server_run server, yajl_val explanation)
{
	double shortest_stalled_ns = INFINITY, longest_other_ns = 0;
	JSON_FOR_EACH(request, server.measured, "requests") {
		if (has_reason(request, ""))
			longest_other_ns = fmax(longest_other_ns, length_ns(request));
		else
			shortest_stalled_ns = fmin(shortest_stalled_ns, length_ns(request));
	}
	return shortest_stalled_ns > 2.1 * longest_other_ns ? shortest_stalled_ns
	                                                    : json_number_at(explanation, "threshold_ns");
}

/* The cause must have hit the requests that stalled for it, and account for their stalls. */
static void check_size(struct server_run server, yajl_val explanation, yajl_val cause,
                       const struct planted_cause *planted)
{
	double stalled_count = 0, stalled_ns = 0, all_ns = 0, threshold_ns = slow_threshold_ns(server, explanation);
	JSON_FOR_EACH(request, server.measured, "requests") {
		all_ns += length_ns(request);
		if (!has_reason(request, planted->reason) || length_ns(request) < threshold_ns)
			continue;
		stalled_count++;
		stalled_ns += length_ns(request);
	}
	assert_true(stalled_count > 0);
	/*
	 * Any request may be preempted, also while it is queued. The other causes occur only where they were planted.
	 */
	bool occurs_by_chance = planted == &preemption || planted == &queueing;
	assert_between(json_number_at(cause, "instances"), stalled_count,
	               occurs_by_chance ? (double)request_count(server) : stalled_count);
	assert_between(total_excess_ns(explanation, cause), 0.7 * stalled_count * stall_ns(server),
	               1.1 * (occurs_by_chance ? all_ns : stalled_ns));
}

/*
 * Fails unless explain's first causes are the planted ones, in any order, and each has the right size. Only a delay
 * that the server measured may come before one of them. Returns the cause that matches `planted[0]`.
 */
static yajl_val check_first_causes(struct server_run server, const struct planted_cause *const *planted, size_t count)
{
	yajl_val explanation = ask("explain", server), first = NULL;
	assert_int_equal(json_integer_at(explanation, "count"), request_count(server));
	unsigned missing = (1U << count) - 1;
	JSON_FOR_EACH(cause, explanation, "causes") {
		size_t i = 0;
		while (i < count && !is_planted(cause, planted[i]))
			i++;
		if (i == count && is_measured_delay(server, explanation, cause))
			continue;
		if (i == count)
			break;
		check_size(server, explanation, cause, planted[i]);
		first = i ? first : cause;
		missing &= ~(1U << i);
		if (!missing)
			return first;
	}
	fail_msg("the planted causes do not come first:\n%s", run("spperf explain %s", server.path).out);
	return NULL;
}

static yajl_val check_first_cause(struct server_run server, const struct planted_cause *planted)
{
	return check_first_causes(server, &planted, 1);
}

TEST(cpu_work_is_named_first)
{
	check_first_cause(record_server("--off-cpu", "cpu"), &cpu_work);
}

TEST(a_lock_is_named_first_with_its_holder)
{
	struct server_run server = record_server("--off-cpu", "lock");
	yajl_val cause = check_first_cause(server, &lock_wait);
	assert_true(has_function(cause, "waker_stack", "compact_cache"));
	assert_string_equal(json_text_at(cause, "waker_thread"), "janitor");

	yajl_val lock = json_at(ask("report --profile lock --span request", server), "locks.0");
	assert_true(has_function(lock, "waiters.0.stack", "cache_lookup"));
	assert_true(has_function(lock, "releasers.0.stack", "compact_cache"));
}

TEST(a_sleep_is_named_first)
{
	check_first_cause(record_server("--off-cpu", "sleep"), &timed_sleep);
}

TEST(a_blocking_read_is_named_first)
{
	check_first_cause(record_server("--off-cpu", "read"), &blocking_read);
}

TEST(preemption_is_named_first)
{
	check_first_cause(record_server("--off-cpu", "preempt"), &preemption);
}

TEST(time_in_a_queue_is_named_first_for_an_async_span)
{
	check_first_cause(record_server("--off-cpu", "queue"), &queueing);
}

TEST(a_mix_is_told_apart_and_wall_time_adds_up)
{
	struct server_run server = record_server("--off-cpu", "cpu lock sleep");
	const struct planted_cause *const planted[] = { &cpu_work, &lock_wait, &timed_sleep };
	check_first_causes(server, planted, COUNT_OF(planted));

	yajl_val request = json_at(ask("spans", server), "spans.0");
	assert_int_equal(json_integer_at(request, "count"), request_count(server));
	double all_ns = json_number_at(ask("report --profile wall --span request", server), "total");
	assert_between(all_ns / json_number_at(request, "total_ns"), 0.97, 1.03);
	double slowest_ns = json_number_at(ask("report --profile wall --span request --pick slowest", server), "total");
	assert_between(slowest_ns / json_number_at(request, "max_ns"), 0.97, 1.03);
}

/* Only the last request stalls. That explain finds its cause shows that it could find one in this recording. */
TEST(no_code_is_blamed_when_none_is_to_blame)
{
	struct server_run server = record_server("--off-cpu", "extra-sleep");
	check_first_cause(server, &timed_sleep);

	yajl_val stalled = json_find(ask("spans --slowest 200", server), "spans.0.slowest", "tag", "sleep");
	assert_non_null(stalled);
	/* The selection ends just before the stalled request begins. */
	double end_us = floor(json_number_at(stalled, "start_ns") / 1000);
	yajl_val explanation = ask(text_of("explain --to %.0fus", end_us), server);
	assert_int_equal(json_integer_at(explanation, "count"), request_count(server) - 1);
	/* On a busy machine, a request may truly have waited for a CPU. */
	JSON_FOR_EACH(cause, explanation, "causes")
		assert_string_equal(json_text_at(cause, "kind"), "runqueue");
}

TEST(without_off_cpu_the_missing_time_is_reported)
{
	struct server_run server = record_server("", "sleep");
	struct outcome outcome = run_ok("spperf explain %s", server.path);
	assert_contains(outcome.out, "Record with --off-cpu");
	assert_contains(outcome.out, text_of("spperf view %s --span request --pick slowest", server.path));
	assert_lacks(outcome.out, "\033");
}

/*
 * `new` does no more work than `old`, so no function may fail the gate. The span may fail it only if the server's own
 * clocks show that the machine delayed the requests of `new` by a large part of the allowed growth.
 */
static void check_gate_passes(struct server_run old, struct server_run new, const char *options)
{
	double old_cpu_ns = 0;
	JSON_FOR_EACH(request, old.measured, "requests")
		old_cpu_ns += 1000 * json_number_at(request, "cpu_us");
	bool was_delayed = measured_delay_ns(new) > 0.25 * old_cpu_ns;

	struct outcome outcome = run("spperf diff %s %s %s --fail-above 60 --json", old.path, new.path, options);
	yajl_val comparison = json_parse(outcome.out);
	JSON_FOR_EACH(regression, comparison, "regressions") {
		if (!was_delayed || !json_lookup(regression, "span"))
			fail_msg("%s", outcome.err);
	}
	assert_int_equal(outcome.status, json_length_at(comparison, "regressions") > 0);
}

TEST(diff_is_a_gate)
{
	struct server_run old = record_server("", ""), same = record_server("", ""),
			  slower = record_server("", "slow-parse");
	check_gate_passes(old, same, "--span request");
	check_gate_passes(slower, old, "");
	run_ok("spperf diff %s %s", old.path, slower.path);

	struct outcome outcome = run("spperf diff %s %s --span request --fail-above 60 --json", old.path, slower.path);
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "function parse: total grew");
	assert_lacks(outcome.err, "function main");
	assert_string_equal(json_text_at(json_parse(outcome.out), "functions.0.name"), "burn");
}

int main(void)
{
	/* Lets the server take a real-time priority, even if it runs as another user. */
	setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 3, 3 });
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpu_work_is_named_first),
		cmocka_unit_test(a_lock_is_named_first_with_its_holder),
		cmocka_unit_test(a_sleep_is_named_first),
		cmocka_unit_test(a_blocking_read_is_named_first),
		cmocka_unit_test(preemption_is_named_first),
		cmocka_unit_test(time_in_a_queue_is_named_first_for_an_async_span),
		cmocka_unit_test(a_mix_is_told_apart_and_wall_time_adds_up),
		cmocka_unit_test(no_code_is_blamed_when_none_is_to_blame),
		cmocka_unit_test(without_off_cpu_the_missing_time_is_reported),
		cmocka_unit_test(diff_is_a_gate),
	};
	return RUN_TESTS(tests);
}
