/*
 * Tests the spans that --runtime-spans makes of Node's garbage collections, against what `node --trace-gc` prints.
 * $SPPERF_TEST_NODE chooses the program.
 */
#include <signal.h>

#include "tests/support/binaries.h"
#include "tests/support/probed.h"

/* The last option turns off the collections that V8 starts on its own while the process is idle. */
#define WORKLOAD                                                                                                       \
	"--expose-gc --trace-gc --max-semi-space-size=1 --no-memory-reducer tests/workloads/symbols/collections.js"

static const char *node(void)
{
	require_root();
	const char *program = getenv("SPPERF_TEST_NODE");
	program = program && *program ? program : "node";
	require_program(program);
	return program;
}

/* The tags that the collections in the output of --trace-gc should have, separated by spaces. */
static const char *traced_kinds(const char *trace)
{
	const char *kinds = "";
	for (const char *at = trace; (at = strstr(at, " ms: "));) {
		at += strlen(" ms: ");
		/* V8 has called a full collection Mark-sweep, Mark-Compact and Incremental Mark-Compact. */
		const char *kind = strncmp(at, "Scavenge", strlen("Scavenge")) == 0 ? "scavenge" : "mark-compact";
		kinds = text_of("%s%s%s", kinds, *kinds ? " " : "", kind);
	}
	assert_contains(kinds, "scavenge mark-compact");
	return kinds;
}

TEST(each_collection_of_a_launched_process_is_a_span_with_its_kind)
{
	const char *path = fresh_recording_path();
	const char *trace = run_ok("spperf record -o %s --runtime-spans -- %s " WORKLOAD, path, node()).out;
	assert_string_equal(span_tags(path, "node gc"), traced_kinds(trace));
	assert_int_equal(json_integer_at(span_row(path, "node gc"), "incomplete"), 0);
	assert_share(folded(path, "--interpreter-frames --span 'node gc'"), "", "Heap::PerformGarbageCollection", 0.5);
}

TEST(collections_are_spans_on_attach_too)
{
	/* Node would otherwise buffer the trace, so that what it printed before the recording could not be told apart.
	 */
	struct child target = start("stdbuf -oL %s " WORKLOAD " wait", node());
	await_output(&target, "ready");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--runtime-spans -p %d", target.pid);
	size_t earlier_bytes;
	read_whole_file(target.out_path, &earlier_bytes);
	struct outcome outcome = stop(&target, SIGUSR2);
	assert_int_equal(outcome.status, 0);
	assert_int_equal(finish(&recorder).status, 0);
	assert_string_equal(span_tags(path, "node gc"), traced_kinds(outcome.out + earlier_bytes));
}

TEST(a_build_without_the_symbol_gets_a_notice)
{
	require_root();
	const char *directory =
		build_in("stripped", "echo 'void _ZN2v87Isolate10GetCurrentEv(void) {} int main() {}' | "
	                             "cc -rdynamic -x c - -o v8");
	assert_contains(transcribe(record("--runtime-spans -- %s/v8", directory)).notices,
	                "has no symbol for V8's Heap::PerformGarbageCollection");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_collection_of_a_launched_process_is_a_span_with_its_kind),
		cmocka_unit_test(collections_are_spans_on_attach_too),
		cmocka_unit_test(a_build_without_the_symbol_gets_a_notice),
	};
	return RUN_TESTS(tests);
}
