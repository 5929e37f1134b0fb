/*
 * Tests the stacks of .NET, with its perf map and with its jitdump. Debian has no .NET, so `make test-runtimes` runs
 * this, with the path of an SDK's `dotnet` in $SPPERF_TEST_DOTNET. tests/workloads/dotnet/Shop.cs gives the stacks.
 */
#include <signal.h>

#include "tests/support/profile.h"

/* Without the second variable, .NET 10 stops writing its jitdump at once. */
#define JITDUMP "DOTNET_PerfMapEnabled=2 DOTNET_PerfMapStubGranularity=2"
#define PERF_MAP "DOTNET_PerfMapEnabled=3"

/* A frame such as "void [Shop] Shop::Serve()[QuickJitted]". */
#define METHOD(name) ";[^;]* " name "\\([^;]*"
/* Between the start of the process and Main() is the runtime, which is stripped. */
#define TO_SERVE                                                                                                       \
	"^dotnet;[^;]+;__libc_start_main;.*;coreclr_execute_assembly;.*" METHOD("Shop::Main") METHOD("Shop::Serve")
#define SORT "(;[^;]* System\\.Array[^;]*)+"

/* The command that runs the workload with these variables. It has a private /tmp, so that it leaves no files. */
static const char *shop(const char *variables, const char *arguments)
{
	static bool is_built;
	require_root();
	const char *dotnet = getenv("SPPERF_TEST_DOTNET");
	if (!dotnet || !*dotnet)
		cannot_run("SPPERF_TEST_DOTNET is not set");
	if (!is_built)
		run_ok("tests/workloads/dotnet/build.sh %s tests/workloads/dotnet/Shop.cs %s", dotnet,
		       scratch_path(""));
	is_built = true;
	return text_of(
		"env DOTNET_LTTNG=0 DOTNET_EnableWriteXorExecute=1 DOTNET_TieredCompilation=1 %s unshare -m sh -c "
		"'cd %s && mount -t tmpfs none /tmp && cp Shop.* /tmp && exec %s /tmp/Shop.dll %s'",
		variables, scratch_path(""), dotnet, arguments);
}

static const char *record_launched(const char *variables)
{
	return record("--off-cpu -- %s", shop(variables, ""));
}

/* The recording covers at least one whole round. */
static const char *record_attached(const char *variables)
{
	struct child target = start("%s", shop(variables, "attach"));
	await_output(&target, "ready");
	assert_contains(run_ok("grep r-xs /proc/%d/maps", target.pid).out, "/memfd:doublemapper");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", target.pid);
	const char *output = read_whole_file(target.out_path, NULL), *last = strrchr(output, ' ');
	while (last && last > output && last[-1] != ' ')
		last--;
	await_output(&target, text_of("round %ld done", (last ? strtol(last, NULL, 10) : 0) + 2));
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	stop(&target, SIGKILL);
	assert_share(folded(path, ""), "Shop::Hash",
	             "coreclr_execute_assembly;.*;libcoreclr[^;]*;[^;]* Shop::Main[^;]*OSR\\]" METHOD("Shop::Serve"),
	             0.9);
	return path;
}

static void check_stacks(const char *path)
{
	const char *stacks = folded(path, "");
	assert_between(weight_of(stacks, "Shop::Price.*Shop::Hash") / weight_of(stacks, "Shop::Hash"), 0.25, 0.75);
	assert_share(stacks, "Shop::Price.*Shop::Hash", TO_SERVE METHOD("Shop::Price") METHOD("Shop::Hash"), 0.98);
	/* Code that has replaced a running method has a frame record that skips the method's caller. */
	assert_true(weight_of(stacks, "Shop::Price[^;]*OSR\\];[^;]*Shop::Hash") > 0);
	assert_share(stacks, "Order::Compare.*Shop::Hash",
	             TO_SERVE METHOD("Shop::Rank") SORT METHOD("Shop\\+Order::Compare") METHOD("Shop::Hash"), 0.98);
	assert_share(folded(path, "--profile off-cpu"), "Shop::Rest",
	             TO_SERVE METHOD("Shop::Rest") METHOD("System.Threading.Thread::Sleep") ";.*futex", 0.5);
}

TEST(a_jitdump_names_precompiled_methods_and_each_tier_of_a_launched_program)
{
	const char *path = record_launched(JITDUMP);
	check_stacks(path);
	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "System\\.Array[^;]*\\[PreJIT\\];.*Shop::Hash") > 0);
	assert_true(weight_of(stacks, "Shop::Serve\\(\\)\\[QuickJitted\\];.*Shop::Hash[^;]*\\[OptimizedTier1") > 0);
	assert_lacks(run_ok("spperf info %s", path).out, "ReadyToRun");
}

TEST(a_jitdump_is_read_on_attach)
{
	check_stacks(record_attached(JITDUMP));
}

TEST(a_perf_map_names_a_launched_program_that_uses_no_precompiled_code)
{
	check_stacks(record_launched(PERF_MAP " DOTNET_ReadyToRun=0"));
}

TEST(a_perf_map_is_read_on_attach)
{
	check_stacks(record_attached(PERF_MAP " DOTNET_ReadyToRun=0"));
}

TEST(precompiled_methods_that_a_perf_map_lacks_are_unwound_and_get_advice)
{
	const char *path = record_launched(PERF_MAP);
	assert_true(weight_of(folded(path, ""),
	                      TO_SERVE METHOD("Shop::Rank") "(;\\[jit [^;]*)+" METHOD("Shop\\+Order::Compare")) > 0);
	assert_contains(run_ok("spperf info %s", path).out, "DOTNET_ReadyToRun=0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_jitdump_names_precompiled_methods_and_each_tier_of_a_launched_program),
		cmocka_unit_test(a_jitdump_is_read_on_attach),
		cmocka_unit_test(a_perf_map_names_a_launched_program_that_uses_no_precompiled_code),
		cmocka_unit_test(a_perf_map_is_read_on_attach),
		cmocka_unit_test(precompiled_methods_that_a_perf_map_lacks_are_unwound_and_get_advice),
	};
	return RUN_TESTS(tests);
}
