/* Tests the rules by which the accuracy suite judges `explain`, since its score means only as much as they do. */
#include "tests/support/root_causes.h"

#define WAITER "{'thread':'handler','kind':'lock','stack':['look_up']}"
#define REHASH "{'thread':'janitor','kind':'cpu','stack':['maintain','rehash','hash']}"
#define DECOY "{'thread':'metrics','kind':'cpu','stack':['collect']}"

static const struct truth JANITOR = { .roots = { { .thread = "janitor", .kind = "cpu", .function = "rehash" } },
	                              .through = "proxy maintain",
	                              .neighbour_pid = 7 };

/* `text` is JSON with single quotes. */
static enum grade grade_of(const struct truth *truth, const char *text)
{
	char *json = keep(copy_string(text));
	for (char *quote; (quote = strchr(json, '\''));)
		*quote = '"';
	return judge_explanation(json_parse(json), truth).grade;
}

static enum grade grade_of_path(const struct truth *truth, const char *hops)
{
	return grade_of(truth, text_of("{'causes':[{'path':[%s]}]}", hops));
}

TEST(only_the_last_hop_of_the_first_cause_counts)
{
	assert_int_equal(grade_of_path(&JANITOR, WAITER "," REHASH), GRADE_RIGHT);
	assert_int_equal(grade_of_path(&JANITOR, WAITER "," REHASH "," DECOY), GRADE_WRONG);
	assert_int_equal(grade_of(&JANITOR, "{'causes':[{'path':[" WAITER "]},{'path':[" REHASH "]}]}"), GRADE_MISS);
	assert_int_equal(grade_of(&JANITOR, "{'causes':[]}"), GRADE_MISS);
}

TEST(a_path_that_stops_short_is_a_miss)
{
	assert_int_equal(grade_of_path(&JANITOR, WAITER), GRADE_MISS);
	assert_int_equal(grade_of_path(&JANITOR, WAITER ",{'thread':'proxy','kind':'io'}"), GRADE_MISS);
	assert_int_equal(grade_of_path(&JANITOR, WAITER ",{'thread':'janitor','kind':'cpu','stack':['maintain']}"),
	                 GRADE_MISS);
}

TEST(blaming_another_thread_or_function_is_wrong_unless_it_is_rough)
{
	assert_int_equal(grade_of_path(&JANITOR, WAITER "," WAITER), GRADE_WRONG);
	assert_int_equal(grade_of_path(&JANITOR, "{'thread':'handler','kind':'sleep'}"), GRADE_WRONG);
	assert_int_equal(grade_of_path(&JANITOR, WAITER ",{'thread':'proxy','kind':'cpu'}"), GRADE_WRONG);
	assert_int_equal(grade_of_path(&JANITOR, WAITER ",{'thread':'janitor','kind':'cpu','stack':['choose']}"),
	                 GRADE_WRONG);
	assert_int_equal(grade_of(&JANITOR, "{'causes':[{'samples':3,'path':[" DECOY "]}]}"), GRADE_MISS);
}

TEST(a_wait_for_the_neighbours_cpu_is_a_miss)
{
#define BEHIND(pid) "{'thread':'handler','kind':'runqueue','cpu_holder':{'thread':'sh','outside':true,'pid':" pid "}}"
	assert_int_equal(grade_of_path(&JANITOR, BEHIND("7")), GRADE_MISS);
	assert_int_equal(grade_of_path(&JANITOR, BEHIND("8")), GRADE_WRONG);
}

TEST(an_absent_detail_is_a_miss_and_a_false_one_is_wrong)
{
	const struct truth file = { .roots = { { .thread = "server", .object = "journal" } } };
	assert_int_equal(grade_of_path(&file, "{'thread':'server','kind':'io','object':'/a/journal'}"), GRADE_RIGHT);
	assert_int_equal(grade_of_path(&file, "{'thread':'server','kind':'io','object':null}"), GRADE_MISS);
	assert_int_equal(grade_of_path(&file, "{'thread':'server','kind':'io','object':'/a/log'}"), GRADE_WRONG);

#define WOKEN_BY(pid) "{'thread':'server','kind':'io','outside_waker':{'thread':'backend','pid':" pid "}}"
	const struct truth peer = { .roots = { { .thread = "server", .outside_waker = "backend", .outside_pid = 5 } } };
	assert_int_equal(grade_of_path(&peer, WOKEN_BY("5")), GRADE_RIGHT);
	assert_int_equal(grade_of_path(&peer, WOKEN_BY("6")), GRADE_WRONG);
}

TEST(several_roots_must_all_be_found_with_their_counts)
{
#define JOB(name, count) "{'instances':" count ",'path':[{'thread':'worker','stack':['" name "']}]}"
	const struct truth jobs = { .roots = { { .thread = "worker", .function = "plan" },
		                               { .thread = "worker", .function = "load" } },
		                    .instances_each = 3 };
	assert_int_equal(grade_of(&jobs, "{'causes':[" JOB("load", "3") "," JOB("plan", "3") "]}"), GRADE_RIGHT);
	assert_int_equal(grade_of(&jobs, "{'causes':[" JOB("load", "3") "," JOB("load", "3") "]}"), GRADE_MISS);
	assert_int_equal(grade_of(&jobs, "{'causes':[" JOB("load", "3") "]}"), GRADE_MISS);
	assert_int_equal(grade_of(&jobs, "{'causes':[" JOB("load", "6") "]}"), GRADE_WRONG);
}

TEST(a_spinner_is_judged_by_the_other_threads)
{
	struct truth spinner = JANITOR;
	spinner.spins = true;
	assert_int_equal(grade_of(&spinner, "{'other_threads':[" REHASH "," DECOY "]}"), GRADE_RIGHT);
	assert_int_equal(grade_of(&spinner, "{'other_threads':[" DECOY "," REHASH "]}"), GRADE_WRONG);
	assert_int_equal(grade_of_path(&spinner, REHASH), GRADE_MISS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_last_hop_of_the_first_cause_counts),
		cmocka_unit_test(a_path_that_stops_short_is_a_miss),
		cmocka_unit_test(blaming_another_thread_or_function_is_wrong_unless_it_is_rough),
		cmocka_unit_test(a_wait_for_the_neighbours_cpu_is_a_miss),
		cmocka_unit_test(an_absent_detail_is_a_miss_and_a_false_one_is_wrong),
		cmocka_unit_test(several_roots_must_all_be_found_with_their_counts),
		cmocka_unit_test(a_spinner_is_judged_by_the_other_threads),
	};
	return RUN_TESTS(tests);
}
