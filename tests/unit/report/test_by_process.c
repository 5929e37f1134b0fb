/* Tests `report --by process`. As in a real recording, each exec adds 1 to the `start_time` of the main thread. */
#include "analysis/tables/process_list.h"
#include "report/functions.h"
#include "tests/support/scene.h"

static thread_id add_thread(struct builder *builder, struct thread thread, const char *name, const char *command_line)
{
	thread.name = catalog_add_string(builder->catalog, name);
	thread.command_line = catalog_add_string(builder->catalog, command_line);
	return catalog_add_thread(builder->catalog, thread);
}

/* Adds a thread of the process 10 that works for `count` milliseconds from `start_ns` on. */
static thread_id add_worker(struct builder *builder, uint32_t tid, uint64_t start_time, const char *name,
                            uint64_t start_ns, size_t count)
{
	thread_id thread = add_thread(builder, (struct thread){ 10, tid, .start_time = start_time }, name, NULL);
	builder_samples(builder, thread, "main;work", start_ns, count);
	return thread;
}

static void end_program(struct builder *builder, thread_id thread, uint64_t time_ns)
{
	builder_add(builder,
	            (struct event){ time_ns, EVENT_THREAD_EXIT, .flags = EVENT_FLAG_PROCESS_END, .thread = thread });
}

static const char *rows_of(struct builder *builder)
{
	AUTO(function_table_free) struct function_table *table = NULL;
	assert_ok(function_table_of_query(scene_query(builder, (struct selection){ 0 }), BY_PROCESS, &table));
	const char *text = "";
	FOR_EACH(row, table->rows)
		text = text_of("%s%s[%s]=%.0f ", text, row->name, row->command_line,
		               row->self[FIGURE_WEIGHT] / NS_PER_MS);
	return text;
}

TEST(without_command_lines_threads_still_count_for_the_program_that_started_them)
{
	struct builder *builder = scene_create();
	end_program(builder, add_worker(builder, 10, MS(1), "launcher", MS(1), 1), MS(10));
	add_worker(builder, 11, MS(2), "helper", MS(2), 2);
	end_program(builder, add_worker(builder, 10, MS(1) + 1, "server", MS(10), 4), MS(30));
	add_worker(builder, 12, MS(11), "worker", MS(11), 8);
	/* This thread is first seen while the process exits. */
	add_worker(builder, 13, MS(12), "idler", MS(30), 1);
	end_program(builder, add_worker(builder, 10, MS(40), "reuser", MS(40), 2), MS(50));
	/* The main thread of this last program has no events. */
	add_worker(builder, 14, MS(51), "orphan", MS(51), 5);
	add_worker(builder, 15, MS(52), "sibling", MS(52), 1);
	assert_string_equal(rows_of(builder), "server[]=13 orphan[]=6 launcher[]=3 reuser[]=2 ");
}

TEST(a_command_line_from_any_segment_names_a_process_whose_main_thread_is_idle)
{
	struct builder *builder = scene_create();
	for (uint64_t i = 0; i < 3; i++) {
		struct thread row = { 10, 11, .start_time = 1 };
		builder_samples(builder, add_thread(builder, row, "GC", i == 1 ? "/usr/bin/java -jar a.jar" : NULL),
		                "run", MS(i), 1);
		builder_next_segment(builder);
	}
	assert_string_equal(rows_of(builder), "java[/usr/bin/java -jar a.jar]=3 ");
}

static struct query *query_of_build(void)
{
	struct builder *builder = scene_create();
	for (uint32_t pid = 20; pid < 22; pid++) {
		const char *command_line =
			text_of("/usr/lib/gcc/x86_64-linux-gnu/12/cc1 -quiet -imultiarch x86_64-linux-gnu "
		                "%s -mtune=generic -fasynchronous-unwind-tables",
		                pid == 20 ? "quick.c" : "slow.c");
		builder_samples(builder,
		                add_thread(builder, (struct thread){ .pid = pid, .tid = pid }, "cc1", command_line),
		                "main;compile", 0, pid == 20 ? 1 : 9);
	}
	return scene_query(builder, (struct selection){ 0 });
}

TEST(a_narrow_table_keeps_the_source_file)
{
	struct query *query = query_of_build();
	AUTO(function_table_free) struct function_table *table = NULL;
	assert_ok(function_table_of_query(query, BY_PROCESS, &table));
	AUTO_FREE char *text = NULL;
	size_t length;
	struct printer printer = { open_memstream(&text, &length), .width = 60 };
	functions_print_text(&printer, query, table, BY_PROCESS, 1);
	fclose(printer.out);
	assert_contains(text, " 21  cc1      …/cc1 -quiet … slow.c …\n");
	assert_lacks(text, "quick.c");
}

TEST(the_tree_has_a_root_for_each_process)
{
	struct query *query = query_of_build();
	AUTO(call_tree_free) struct call_tree *tree = NULL;
	assert_ok(process_tree_of_query(query, &tree));
	const struct call_node *first = call_tree_node(tree, call_tree_node(tree, CALL_TREE_ROOT)->first_child);
	assert_contains(catalog_string(query_catalog(query), first->name), "slow.c");
	assert_contains(catalog_string(query_catalog(query), first->name), "(pid 21)");
	assert_int_equal(call_tree_node(tree, first->first_child)->total, MS(9));
	assert_int_equal(call_tree_node(tree, first->next_sibling)->total, MS(1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_command_lines_threads_still_count_for_the_program_that_started_them),
		cmocka_unit_test(a_command_line_from_any_segment_names_a_process_whose_main_thread_is_idle),
		cmocka_unit_test(a_narrow_table_keeps_the_source_file),
		cmocka_unit_test(the_tree_has_a_root_for_each_process),
	};
	return RUN_TESTS(tests);
}
