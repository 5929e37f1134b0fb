/*
 * Measures how many samples a second one thread of the recorder can unwind. It takes snapshots of real programs, and
 * replays them through one unwinder twice: first while the unwinder is new and has to look up the rule for each
 * address, and then while it is warm and has those rules cached. Run it with `make bench-unwind`.
 */
#include "base/clock.h"
#include "tests/support/figures.h"
#include "tests/support/tracee.h"

enum {
	SNAPSHOT_LIMIT = 3000,
	ROUNDS = 9,
	FRAME_LIMIT = 4096
};

/* The recorder has one unwinding thread for every 8 CPUs, and by default samples each CPU at 999 Hz. */
enum {
	CPUS_PER_THREAD = 8,
	FREQUENCY_HZ = 999
};

struct saved_snapshot {
	struct snapshot snapshot;
	struct stack_piece stack;
};

static struct saved_snapshot *save(const struct snapshot *snapshot)
{
	struct saved_snapshot *saved = keep(NEW(struct saved_snapshot));
	*saved = (struct saved_snapshot){ *snapshot, snapshot->pieces[0] };
	saved->stack.bytes =
		memcpy(keep(allocate(saved->stack.size_bytes + 1, 1)), saved->stack.bytes, saved->stack.size_bytes);
	saved->snapshot.pieces = &saved->stack;
	return saved;
}

/*
 * Takes snapshots of the running program. Each snapshot is unwound once here, so that the files mapped at its addresses
 * are looked up while the process still exists.
 */
static ARRAY(struct saved_snapshot *) collect(struct tracee *tracee)
{
	struct unwinder *unwinder = unwinder_create(FRAME_LIMIT);
	ARRAY(struct saved_snapshot *) snapshots = NULL;
	while (arrlen(snapshots) < SNAPSHOT_LIMIT && tracee_run_for(tracee, 500 * NS_PER_US) != TRACEE_ENDED) {
		struct saved_snapshot *saved = save(tracee_snapshot(tracee));
		unwinder_run(unwinder, &saved->snapshot, tracee_find_code, tracee);
		arrput(snapshots, saved);
	}
	unwinder_free(unwinder);
	return snapshots;
}

/* Unwinds every snapshot, and returns the mean CPU time for one, in nanoseconds. */
static double replay(struct unwinder *unwinder, struct tracee *tracee, ARRAY(struct saved_snapshot *) snapshots,
                     double *frames_per_sample)
{
	size_t frame_count = 0;
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	FOR_EACH(saved, snapshots)
		frame_count += unwinder_run(unwinder, &(*saved)->snapshot, tracee_find_code, tracee).count;
	*frames_per_sample = (double)frame_count / (double)arrlen(snapshots);
	return (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)arrlen(snapshots);
}

static void measure(const char *const *command)
{
	AUTO(tracee_free) struct tracee *tracee = tracee_start(command);
	AUTO_ARRAY(struct saved_snapshot *) snapshots = collect(tracee);
	AUTO_ARRAY(double) new_hz = NULL, warm_hz = NULL, frame_ns = NULL;
	double frames = 0;
	for (int round = 0; round < ROUNDS; round++) {
		struct unwinder *unwinder = unwinder_create(FRAME_LIMIT);
		double new_ns = replay(unwinder, tracee, snapshots, &frames);
		double warm_ns = replay(unwinder, tracee, snapshots, &frames);
		unwinder_free(unwinder);
		arrput(new_hz, NS_PER_SECOND / new_ns);
		arrput(warm_hz, NS_PER_SECOND / warm_ns);
		arrput(frame_ns, warm_ns / frames);
	}
	printf("%s: %td snapshots, of %.1f frames on average\n", command[0], arrlen(snapshots), frames);
	double slowest_hz = report_figure("a new unwinder", new_hz, "samples/s");
	report_figure("a warm unwinder", warm_hz, "samples/s");
	report_figure("a cached frame", frame_ns, "ns");
	expect_at_most("share of its time that a thread needs for 8 busy CPUs",
	               CPUS_PER_THREAD * FREQUENCY_HZ / slowest_hz, 0.5);
	assert_goals_met();
}

TEST(sqlite3)
{
	measure((const char *[]){ "sqlite3", ":memory:", ".read tests/workloads/queries.sql", NULL });
}

TEST(clang)
{
	measure((const char *[]){ "/usr/bin/clang++", "-O1", "-c", "-o", "/dev/null", "tests/workloads/templates.cpp",
	                          NULL });
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(sqlite3), cmocka_unit_test(clang) };
	return RUN_TESTS(tests);
}
