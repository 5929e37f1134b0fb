/*
 * Scores `spperf explain` on planted causes. Run it with `make bench-accuracy`, on a machine that runs nothing else.
 * tests/support/planted_cases.c lists the cases, and tests/support/root_causes.h has the rules for judging them.
 *
 * Each case runs as NAME, and again as NAME+busy beside a process that is not recorded, is not pinned, and keeps one
 * CPU busy. TEST='postgres*' chooses runs by name. For each run that is not right, the recording and the text of
 * `explain` are kept in build/accuracy. A run whose workload breaks fails the benchmark, and counts as not right.
 */
#include <fnmatch.h>
#include <signal.h>

#include "tests/support/figures.h"
#include "tests/support/planted.h"

static const struct stall_schedule SCHEDULE = { .stall_ms = 25, .gap_ms = 120, .stall_count = 9 };
static const char *const GRADE_NAMES[GRADE_END] = { "right", "MISS", "WRONG" };

struct trial {
	const char *name;
	const struct planted_case *planted;
	bool has_neighbour;
	/* It has no reason if the run broke. */
	struct judgement judgement;
};

static ARRAY(struct trial) trials;
static struct child neighbour;

static void print_trial(const struct trial *trial)
{
	const char *reason = trial->judgement.reason;
	printf("  %-6s %-33s %s\n", reason ? GRADE_NAMES[trial->judgement.grade] : "BROKEN", trial->name,
	       reason ? reason : "");
	fflush(stdout);
}

static void run_trial(void **state)
{
	struct trial *trial = *state;
	const char *kept = built_path(text_of("accuracy/%s", trial->name));
	run_ok("rm -f %s.data %s.txt", kept, kept);
	if (trial->has_neighbour)
		neighbour = start("sh -c 'while :; do :; done'");
	struct planted_result result = run_planted_case(trial->planted, SCHEDULE, neighbour.pid);
	trial->judgement = result.judgement;
	print_trial(trial);
	if (result.judgement.grade != GRADE_RIGHT) {
		run_ok("install -D -m 644 %s %s.data", result.recording, kept);
		write_whole_file(text_of("%s.txt", kept), result.text, strlen(result.text));
	}
}

static int stop_neighbour(__attribute__((unused)) void **state)
{
	if (neighbour.pid)
		stop(&neighbour, SIGKILL);
	neighbour.pid = 0;
	return 0;
}

TEST(the_goals_are_met)
{
	size_t counts[2][GRADE_END] = { { 0 } }, total = arrlenu(trials);
	assert_true(total > 0);
	FOR_EACH(trial, trials) {
		enum grade grade = trial->judgement.reason ? trial->judgement.grade : GRADE_MISS;
		counts[trial->has_neighbour][grade]++;
		if (grade != GRADE_RIGHT)
			print_trial(trial);
	}
	for (int busy = 0; busy < 2; busy++)
		printf("  %-26s %3zu right, %3zu missed, %3zu confidently wrong\n",
		       busy ? "With a busy neighbour:" : "Without a neighbour:", counts[busy][GRADE_RIGHT],
		       counts[busy][GRADE_MISS], counts[busy][GRADE_WRONG]);
	size_t right = counts[0][GRADE_RIGHT] + counts[1][GRADE_RIGHT];
	printf("  The right root is first in %zu of %zu runs (%.1f%%).\n", right, total, 100.0 * right / total);
	if (right < total)
		printf("  The other runs are kept in %s.\n", built_path("accuracy"));
	expect_at_most("percentage of runs without the right root first", 100.0 * (total - right) / total, 5);
	expect_at_most("confident wrong answers", counts[0][GRADE_WRONG] + counts[1][GRADE_WRONG], 0);
	assert_goals_met();
}

int main(void)
{
	const char *pattern = getenv("TEST");
	for (const struct planted_case *planted = PLANTED_CASES; planted->name; planted++) {
		for (int busy = 0; busy < 2; busy++) {
			struct trial trial = {
				text_of("%s%s", planted->name, busy ? "+busy" : ""), planted, busy, { 0 }
			};
			if (!pattern || !*pattern || fnmatch(pattern, trial.name, 0) == 0)
				arrput(trials, trial);
		}
	}
	AUTO_ARRAY(struct CMUnitTest) tests = NULL;
	FOR_EACH(trial, trials)
		arrput(tests, ((struct CMUnitTest){ trial->name, run_trial, NULL, stop_neighbour, trial }));
	arrput(tests, ((struct CMUnitTest)cmocka_unit_test(the_goals_are_met)));
	return _cmocka_run_group_tests("accuracy", tests, arrlenu(tests), NULL, NULL);
}
