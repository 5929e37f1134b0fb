/* The identities are made as BPF makes them: each exec adds 1 to the `start_time` of the main thread. */
#include "ingest/program_table.h"

#include "tests/support/builder.h"
#include "tests/support/testing.h"

#define PID 10
#define LIMIT_BYTES 65536

static const struct program_start attached = { .pid = PID };
static const struct program_start forked = { PID, MS(1), MS(1.1) };
static const struct program_start executed = { PID, MS(1) + 1, MS(5) };

struct fixture {
	struct program_table *table;
	struct catalog *catalog;
};

static void fixture_deinit(struct fixture *fixture)
{
	program_table_free(fixture->table);
	catalog_free(fixture->catalog);
}

#define FIXTURE(name)                                                                                                  \
	__attribute__((cleanup(fixture_deinit))) struct fixture name = { program_table_create(LIMIT_BYTES),            \
		                                                         catalog_create() }

/* Adds the thread if it is new. */
static const char *command_line_of(const struct fixture *fixture, uint32_t pid, uint32_t tid, uint64_t start_time)
{
	uint32_t count = catalog_count(fixture->catalog, TABLE_THREADS);
	thread_id id = catalog_add_thread(fixture->catalog,
	                                  (struct thread){ .pid = pid, .tid = tid, .start_time = start_time });
	if (id == count)
		program_table_add_thread(fixture->table, fixture->catalog, id);
	return catalog_string(fixture->catalog, catalog_thread(fixture->catalog, id)->command_line);
}

static const char *all_four_threads(const struct fixture *fixture)
{
	return text_of("%s,%s,%s,%s", command_line_of(fixture, PID, PID, forked.start_time),
	               command_line_of(fixture, PID, 11, MS(3)),
	               command_line_of(fixture, PID, PID, executed.start_time),
	               command_line_of(fixture, PID, 12, MS(6)));
}

TEST(each_thread_gets_its_own_program_in_any_order_and_in_later_segments)
{
	for (int order = 0; order < 6; order++) {
		FIXTURE(fixture);
		for (int step = 0; step < 3; step++) {
			int action = (order < 3 ? order + step : order + 3 - step) % 3;
			if (action == 0)
				all_four_threads(&fixture);
			else
				program_table_add(fixture.table, fixture.catalog, action == 1 ? forked : executed,
				                  action == 1 ? "make" : "cc");
		}
		assert_string_equal(all_four_threads(&fixture), "make,make,cc,cc");
		assert_null(program_table_take_unread(fixture.table));
		catalog_free(fixture.catalog);
		fixture.catalog = catalog_create();
		assert_string_equal(all_four_threads(&fixture), "make,make,cc,cc");
	}
}

TEST(a_program_whose_exec_was_not_reported_has_no_command_line)
{
	FIXTURE(fixture);
	program_table_add(fixture.table, fixture.catalog, forked, "make");
	assert_string_equal(command_line_of(&fixture, PID, PID, executed.start_time), "");
}

TEST(an_unknown_process_is_read_once_and_its_threads_are_completed)
{
	FIXTURE(fixture);
	assert_string_equal(all_four_threads(&fixture), ",,,");
	AUTO_ARRAY(struct program_start) unread = program_table_take_unread(fixture.table);
	assert_int_equal(arrlen(unread), 1);
	program_table_set_read(fixture.table, fixture.catalog, unread[0], "make", MS(4));
	program_table_add(fixture.table, fixture.catalog, executed, "cc");
	assert_string_equal(all_four_threads(&fixture), "make,make,cc,cc");
}

TEST(what_proc_showed_after_an_exec_is_not_given_to_the_earlier_program)
{
	static const uint64_t read_times_ns[] = { MS(4.9), MS(7) };
	for (int round = 0; round < 4; round++) {
		FIXTURE(fixture);
		all_four_threads(&fixture);
		if (round < 2)
			program_table_add(fixture.table, fixture.catalog, executed, "cc");
		program_table_set_read(fixture.table, fixture.catalog, attached, "cc", read_times_ns[round % 2]);
		program_table_add(fixture.table, fixture.catalog, executed, "cc");
		assert_string_equal(all_four_threads(&fixture), ",,cc,cc");
	}
}

TEST(a_child_inherits_only_what_was_read_before_its_fork)
{
	FIXTURE(fixture);
	program_table_add(fixture.table, fixture.catalog, attached, NULL);
	program_table_set_read(fixture.table, fixture.catalog, attached, "server", MS(5));
	program_table_add_child(fixture.table, fixture.catalog, (struct program_start){ 20, MS(4), MS(4) }, PID);
	program_table_add_child(fixture.table, fixture.catalog, (struct program_start){ 21, MS(6), MS(6) }, PID);
	assert_string_equal(command_line_of(&fixture, 20, 20, MS(4)), "");
	assert_string_equal(command_line_of(&fixture, 21, 21, MS(6)), "server");
}

TEST(memory_is_bounded_and_is_freed_when_processes_end)
{
	FIXTURE(fixture);
	for (uint64_t i = 1; i <= 1000; i++)
		program_table_add(fixture.table, fixture.catalog, (struct program_start){ PID, i, i },
		                  text_of("%01000d", (int)i));
	assert_int_equal(program_table_dropped_count(fixture.table), 0);
	for (uint32_t pid = 100; pid < 1100; pid++)
		program_table_add(fixture.table, fixture.catalog, (struct program_start){ pid, MS(1), MS(1) },
		                  text_of("%01000u", pid));
	assert_true(program_table_memory_bytes(fixture.table) <= LIMIT_BYTES);
	assert_true(program_table_dropped_count(fixture.table) > 900);

	program_table_forget(fixture.table, 100, MS(0.5));
	assert_string_equal(command_line_of(&fixture, 100, 100, MS(1)), text_of("%01000u", 100));
	AUTO_ARRAY(uint32_t) pids = program_table_pids(fixture.table);
	FOR_EACH(pid, pids)
		program_table_forget(fixture.table, *pid, MS(2));
	assert_int_equal(program_table_memory_bytes(fixture.table), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_thread_gets_its_own_program_in_any_order_and_in_later_segments),
		cmocka_unit_test(a_program_whose_exec_was_not_reported_has_no_command_line),
		cmocka_unit_test(an_unknown_process_is_read_once_and_its_threads_are_completed),
		cmocka_unit_test(what_proc_showed_after_an_exec_is_not_given_to_the_earlier_program),
		cmocka_unit_test(a_child_inherits_only_what_was_read_before_its_fork),
		cmocka_unit_test(memory_is_bounded_and_is_freed_when_processes_end),
	};
	return RUN_TESTS(tests);
}
