/*
 * Measures the share of stacks that are complete and named, on a real server of each runtime. spperf attaches with no
 * option for the runtime, while wrk keeps the server busy. The server has had only a brief load before, so its JIT
 * compiler is still at work. Run it with `make bench-runtimes`. SPPERF_TEST_JAVA, SPPERF_TEST_NODE and
 * SPPERF_TEST_DOTNET choose other versions.
 */
#include <signal.h>

#include "tests/support/figures.h"
#include "tests/support/profile.h"
#include "tests/support/servers.h"

#define SOURCES "tests/bench/runtimes"
#define JETTY_JAR(name) "/usr/share/java/jetty9-" name ".jar:"
#define JETTY_JARS                                                                                                     \
	JETTY_JAR("server")                                                                                            \
	JETTY_JAR("servlet")                                                                                           \
	JETTY_JAR("security") JETTY_JAR("http") JETTY_JAR("io") JETTY_JAR("util") "/usr/share/java/servlet-api.jar"

#define WARM_UP_SECONDS 2
#define RECORDED_SECONDS 10
#define GOAL_PERCENT 99.5

/*
 * A stack is faulty if it is truncated, or has JIT code without a name or a function whose name was not found. An
 * interpreter's own frames are folded away only where its language's frames were found, so they show a fault too.
 */
#define FAULTY_STACK                                                                                                   \
	"\\[truncated\\]|\\[unknown function\\]|\\[jit [0-9]+\\]|_PyEval_EvalFrameDefault|Builtins_Interpreter"

static void run_wrk(uint16_t port, const char *path, unsigned seconds)
{
	assert_lacks(run_ok("wrk -t 1 -c 8 -d %u http://127.0.0.1:%u%s", seconds, port, path).out, "Non-2xx");
}

static const char *chosen_program(const char *variable, const char *usual)
{
	const char *chosen = getenv(variable);
	return chosen && *chosen ? chosen : usual;
}

/* `handler` is a function that every request runs. */
static void measure(const char *name, struct server server, const char *request_path, const char *handler)
{
	require_program("wrk");
	run_wrk(server.port, request_path, WARM_UP_SECONDS);
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", server.pid);
	run_wrk(server.port, request_path, RECORDED_SECONDS);
	struct outcome outcome = stop(&recorder, SIGINT);
	assert_int_equal(outcome.status, 0);

	const char *samples = folded(path, ""), *waits = folded(path, "--profile off-cpu");
	double faulty_samples = percent_of(samples, FAULTY_STACK), faulty_waits = percent_of(waits, FAULTY_STACK);
	printf("%s: %.2f%% of the CPU time and %.2f%% of the waiting time have complete, named stacks. %.0f%% of the "
	       "CPU time is in %s. The recorder took %.1f s of CPU time.\n%s",
	       name, 100 - faulty_samples, 100 - faulty_waits, percent_of(samples, handler), handler,
	       outcome.cpu_seconds, outcome.err);
	assert_true(weight_of(samples, handler) > 0);
	expect_at_most("percentage of the CPU time with a faulty stack", faulty_samples, 100 - GOAL_PERCENT);
	expect_at_most("percentage of the waiting time with a faulty stack", faulty_waits, 100 - GOAL_PERCENT);
	assert_goals_met();
}

TEST(stacks_of_flask)
{
	uint16_t port = free_port();
	const char *arguments =
		text_of("-B -m gunicorn --chdir " SOURCES " -b 127.0.0.1:%u -w 2 --threads 4 shop", port);
	measure("Flask in gunicorn", start_http_server("/usr/bin/python3", arguments, port, "Booting worker"),
	        "/orders", "list_orders");
}

TEST(stacks_of_jetty)
{
	uint16_t port = free_port();
	const char *arguments = text_of("-cp " JETTY_JARS " " SOURCES "/Shop.java %u", port);
	measure("Jetty", start_http_server(chosen_program("SPPERF_TEST_JAVA", "java"), arguments, port, "ready\n"),
	        "/orders", "Shop.listOrders");
}

TEST(stacks_of_express)
{
	uint16_t port = free_port();
	const char *arguments = text_of(SOURCES "/shop.js %u", port);
	measure("Express", start_http_server(chosen_program("SPPERF_TEST_NODE", "node"), arguments, port, "ready\n"),
	        "/orders", "listOrders");
}

/* Only .NET needs settings. It leaves its perf map behind, so it gets a /tmp of its own. */
TEST(stacks_of_dotnet)
{
	const char *dotnet = chosen_program("SPPERF_TEST_DOTNET", built_path("bench/dotnet/lib/dotnet/dotnet"));
	run_ok("tests/workloads/dotnet/build.sh %s " SOURCES "/Server.cs %s", dotnet, scratch_path(""));
	uint16_t port = free_port();
	const char *arguments =
		text_of("-m sh -c 'cd %s && mount -t tmpfs none /tmp && cp Server.* /tmp && cd /tmp && exec env "
	                "DOTNET_LTTNG=0 DOTNET_PerfMapEnabled=3 DOTNET_ReadyToRun=0 %s Server.dll %u'",
	                scratch_path(""), dotnet, port);
	measure("ASP.NET", start_http_server("unshare", arguments, port, "ready\n"), "/", "Program");
}

TEST(stacks_of_go)
{
	measure("Go's net/http", start_go_server(), "/stock", "main.serveStock");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(stacks_of_flask, stop_servers),
		cmocka_unit_test_teardown(stacks_of_jetty, stop_servers),
		cmocka_unit_test_teardown(stacks_of_express, stop_servers),
		cmocka_unit_test_teardown(stacks_of_dotnet, stop_servers),
		cmocka_unit_test_teardown(stacks_of_go, stop_servers),
	};
	return RUN_TESTS(tests);
}
