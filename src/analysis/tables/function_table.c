/* Weights are summed by stack while the recording is read. One walk over all stacks then adds them to the rows. */
#include "analysis/tables/function_table.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/tables/process_list.h"
#include "analysis/variance.h"
#include "base/array.h"
#include "base/text.h"
#include "query/code_origin.h"
#include "recording/reader.h"

const char *const grouping_names[BY_END + 1] = { "function", "line", "module", "thread", "process", NULL };

struct figure_sums {
	struct catalog *catalog;
	const struct session *session;
	struct function_table *table;
	bool by_thread;
	/* `figure_count` figures for each stack, or for each thread if `by_thread` is set. */
	ARRAY(double) figures;
	size_t figure_count;
};

static double *figures_at(const struct figure_sums *sums, uint32_t id)
{
	return &sums->figures[id * sums->figure_count];
}

static void add_figures(const struct figure_sums *sums, double *to, const double *from)
{
	for (size_t i = 0; i < sums->figure_count; i++)
		to[i] += from[i];
}

static bool has_figures(const struct figure_sums *sums, const double *figures)
{
	for (size_t i = 0; i < sums->figure_count; i++) {
		if (figures[i] > 0)
			return true;
	}
	return false;
}

/* The critical-path profile adds stacks to the catalog while it is read. */
static void make_room(struct figure_sums *sums)
{
	size_t count =
		sums->figure_count * catalog_count(sums->catalog, sums->by_thread ? TABLE_THREADS : TABLE_STACKS);
	size_t missing = count - arrlenu(sums->figures);
	if (missing)
		memset(arraddnptr(sums->figures, missing), 0, missing * sizeof(*sums->figures));
}

static void on_slice(void *context, const struct profile_slice *slice)
{
	struct figure_sums *sums = context;
	make_room(sums);
	double *figures = figures_at(sums, sums->by_thread ? slice->awaited ?: slice->thread : slice->stack);
	double weight = (double)slice->weight;
	figures[FIGURE_WEIGHT] += weight;
	figures[FIGURE_VARIANCE] += slice_run_variance(slice, sums->session);
	if (slice->event && slice->event->flags & EVENT_FLAG_KERNEL)
		figures[FIGURE_KERNEL] += weight;
	sums->table->activities[slice->activity] += weight;
}

static void on_sample(void *context, const struct profile_slice *slice)
{
	struct figure_sums *sums = context;
	double *figures = figures_at(sums, sums->by_thread ? slice->thread : slice->stack);
	figures[FIGURE_EVENTS + slice->event->source] += (double)slice->weight;
}

static struct error *collect_sums(struct query *query, bool by_thread, struct figure_sums *sums)
{
	*sums = (struct figure_sums){ .catalog = recording_catalog(query_recording(query)),
		                      .session = query_session(query),
		                      .table = NEW(struct function_table),
		                      .by_thread = by_thread,
		                      .figure_count = FIGURE_EVENTS + MAX(query_session(query)->source_count, 1) };
	make_room(sums);
	TRY(query_run(query, &(struct visitor){ .context = sums, .slice = on_slice, .sample = on_sample }));
	make_room(sums);
	return NULL;
}

static void sums_deinit(struct figure_sums *sums)
{
	arrfree(sums->figures);
	function_table_free(sums->table);
}

static int compare_rows(const void *left_row, const void *right_row)
{
	const struct function_row *left = left_row, *right = right_row;
	if (left->self[FIGURE_WEIGHT] != right->self[FIGURE_WEIGHT])
		return COMPARE(right->self[FIGURE_WEIGHT], left->self[FIGURE_WEIGHT]);
	if (left->total[FIGURE_WEIGHT] != right->total[FIGURE_WEIGHT])
		return COMPARE(right->total[FIGURE_WEIGHT], left->total[FIGURE_WEIGHT]);
	return strcmp(left->name, right->name) ?: COMPARE(left->thread, right->thread);
}

/* Adds a row that has no callees, so that its self and total figures are equal. */
static void add_plain_row(struct figure_sums *sums, struct function_row row, const double *figures)
{
	if (!has_figures(sums, figures))
		return;
	add_figures(sums, row.self, figures);
	add_figures(sums, row.total, figures);
	arrput(sums->table->rows, row);
}

struct stack_walk {
	struct figure_sums *sums;
	struct row_rules rules;
	/* Indexed by frame and by name: the index of the row plus 1, or 0 if there is no row yet. */
	uint32_t *row_of_frame;
	ARRAY(uint32_t) row_of_name;
	/* Indexed by row: how many times the row occurs in the stack that is being visited. */
	ARRAY(uint32_t) on_path;
};

static uint32_t find_row(struct stack_walk *walk, frame_id frame)
{
	if (walk->row_of_frame[frame])
		return walk->row_of_frame[frame] - 1;

	struct figure_sums *sums = walk->sums;
	string_id name = walk->rules.name(walk->rules.context, sums->catalog, frame);
	while (arrlenu(walk->row_of_name) <= name)
		arrput(walk->row_of_name, 0);
	if (!walk->row_of_name[name]) {
		struct function_row row = { .name = catalog_string(sums->catalog, name), .frame = frame };
		arrput(sums->table->rows, row);
		arrput(walk->on_path, 0);
		walk->row_of_name[name] = (uint32_t)arrlenu(sums->table->rows);
	}
	walk->row_of_frame[frame] = walk->row_of_name[name];
	return walk->row_of_name[name] - 1;
}

static frame_id leaf_frame(const struct catalog *catalog, stack_id stack)
{
	return catalog_location(catalog, catalog_stack(catalog, stack)->location)->frame;
}

static void enter_stack(struct stack_walk *walk, stack_id stack)
{
	struct figure_sums *sums = walk->sums;
	for (frame_id frame = leaf_frame(sums->catalog, stack); frame;
	     frame = catalog_frame(sums->catalog, frame)->inlined_into) {
		uint32_t row = find_row(walk, frame);
		if (!walk->on_path[row]++)
			add_figures(sums, sums->table->rows[row].total, figures_at(sums, stack));
	}
}

static void leave_stack(struct stack_walk *walk, stack_id stack)
{
	const struct catalog *catalog = walk->sums->catalog;
	for (frame_id frame = leaf_frame(catalog, stack); frame; frame = catalog_frame(catalog, frame)->inlined_into)
		walk->on_path[find_row(walk, frame)]--;
}

static void add_stacks_to_rows(struct stack_walk *walk)
{
	struct figure_sums *sums = walk->sums;
	uint32_t count = catalog_count(sums->catalog, TABLE_STACKS);
	AUTO(code_origins_free) struct code_origins *origins = code_origins_create(sums->catalog);
	for (stack_id stack = 1; stack < count; stack++) {
		if (!has_figures(sums, figures_at(sums, stack)))
			continue;
		frame_id application =
			walk->rules.self_includes_system_code ? innermost_frame_outside_system(origins, stack) : 0;
		uint32_t row = find_row(walk, application ? application : leaf_frame(sums->catalog, stack));
		add_figures(sums, sums->table->rows[row].self, figures_at(sums, stack));
	}

	/*
	 * Stacks form a tree through their callers. From here on, a stack's figures include those of its descendants. A
	 * depth-first walk then adds them to the total of each row, at the row's outermost occurrence.
	 */
	AUTO_FREE stack_id *first_callee = NEW_ARRAY(stack_id, count);
	AUTO_FREE stack_id *next_sibling = NEW_ARRAY(stack_id, count);
	for (stack_id stack = count - 1; stack > 0; stack--) {
		if (!has_figures(sums, figures_at(sums, stack)))
			continue;
		stack_id caller = catalog_stack(sums->catalog, stack)->caller;
		add_figures(sums, caller ? figures_at(sums, caller) : sums->table->total, figures_at(sums, stack));
		next_sibling[stack] = first_callee[caller];
		first_callee[caller] = stack;
	}
	for (stack_id stack = first_callee[0]; stack;) {
		enter_stack(walk, stack);
		stack_id next = first_callee[stack];
		for (; !next && stack; stack = catalog_stack(sums->catalog, stack)->caller) {
			leave_stack(walk, stack);
			next = next_sibling[stack];
		}
		stack = next;
	}
}

static void fill_tree(const struct figure_sums *sums, struct call_tree *tree)
{
	for (stack_id stack = 0; stack < catalog_count(sums->catalog, TABLE_STACKS); stack++) {
		uint64_t weight = round_weight(figures_at(sums, stack)[FIGURE_WEIGHT]);
		if (weight)
			call_tree_add(tree, call_tree_stack(tree, CALL_TREE_ROOT, stack), weight);
	}
	call_tree_finish(tree);
}

static struct error *table_of_frames(struct query *query, struct row_rules rules, struct call_tree *tree,
                                     struct function_table **out)
{
	__attribute__((cleanup(sums_deinit))) struct figure_sums sums = { 0 };
	TRY(collect_sums(query, false, &sums));
	if (tree)
		fill_tree(&sums, tree);
	AUTO_FREE uint32_t *row_of_frame = NEW_ARRAY(uint32_t, catalog_count(sums.catalog, TABLE_FRAMES));
	struct stack_walk walk = { .sums = &sums, .rules = rules, .row_of_frame = row_of_frame };
	add_stacks_to_rows(&walk);
	arrfree(walk.row_of_name);
	arrfree(walk.on_path);

	add_plain_row(&sums, (struct function_row){ .name = "[no stack]" }, figures_at(&sums, 0));
	add_figures(&sums, sums.table->total, figures_at(&sums, 0));
	ARRAY_SORT(sums.table->rows, compare_rows);
	*out = TAKE(sums.table);
	return NULL;
}

static struct error *table_of_threads(struct query *query, struct function_table **out)
{
	__attribute__((cleanup(sums_deinit))) struct figure_sums sums = { 0 };
	TRY(collect_sums(query, true, &sums));
	for (thread_id thread = 1; thread < catalog_count(sums.catalog, TABLE_THREADS); thread++) {
		const char *name = catalog_thread_name(sums.catalog, thread);
		add_plain_row(&sums, (struct function_row){ .name = name, .thread = thread },
		              figures_at(&sums, thread));
		add_figures(&sums, sums.table->total, figures_at(&sums, thread));
	}
	ARRAY_SORT(sums.table->rows, compare_rows);
	*out = TAKE(sums.table);
	return NULL;
}

static struct error *table_of_processes(struct query *query, struct function_table **out)
{
	__attribute__((cleanup(sums_deinit))) struct figure_sums sums = { 0 };
	TRY(collect_sums(query, true, &sums));
	struct process_list processes = process_list_of(query_recording(query));
	for (thread_id thread = 1; thread < catalog_count(sums.catalog, TABLE_THREADS); thread++) {
		thread_id first = processes.all[processes.of_thread[thread]].thread;
		if (thread != first)
			add_figures(&sums, figures_at(&sums, first), figures_at(&sums, thread));
	}
	FOR_EACH(process, processes.all) {
		struct function_row row = { .name = catalog_string(sums.catalog, process->name),
			                    .thread = process->thread,
			                    .command_line = catalog_string(sums.catalog, process->command_line) };
		add_plain_row(&sums, row, figures_at(&sums, process->thread));
		add_figures(&sums, sums.table->total, figures_at(&sums, process->thread));
	}
	process_list_deinit(&processes);
	ARRAY_SORT(sums.table->rows, compare_rows);
	*out = TAKE(sums.table);
	return NULL;
}

static string_id name_by_function(__attribute__((unused)) const void *context, struct catalog *catalog, frame_id frame)
{
	return catalog_function(catalog, catalog_frame(catalog, frame)->function)->name;
}

static string_id name_by_line(const void *context, struct catalog *catalog, frame_id id)
{
	const struct frame *frame = catalog_frame(catalog, id);
	if (!frame->line)
		return name_by_function(context, catalog, id);
	AUTO_FREE char *name = format_string("%s:%" PRIu32 " %s", path_basename(catalog_string(catalog, frame->file)),
	                                     frame->line, catalog_frame_name(catalog, id));
	return catalog_add_string(catalog, name);
}

static string_id name_by_module(const void *context, struct catalog *catalog, frame_id frame)
{
	module_id module = catalog_function(catalog, catalog_frame(catalog, frame)->function)->module;
	const char *path = catalog_string(catalog, catalog_module(catalog, module)->path);
	return *path ? catalog_add_string(catalog, path_basename(path)) : name_by_function(context, catalog, frame);
}

struct error *function_table_of_query(struct query *query, enum grouping grouping, struct function_table **out)
{
	static const struct row_rules rules[] = {
		[BY_FUNCTION] = { .name = name_by_function },
		[BY_LINE] = { .name = name_by_line },
		[BY_MODULE] = { .name = name_by_module },
	};
	if (grouping == BY_THREAD)
		return table_of_threads(query, out);
	if (grouping == BY_PROCESS)
		return table_of_processes(query, out);
	return table_of_frames(query, rules[grouping], NULL, out);
}

struct error *function_table_with_rules(struct query *query, struct row_rules rules, struct function_table **out)
{
	return table_of_frames(query, rules, NULL, out);
}

struct error *function_table_with_tree(struct query *query, struct call_tree *tree, struct function_table **out)
{
	return table_of_frames(query, (struct row_rules){ .name = name_by_function }, tree, out);
}

void function_table_free(struct function_table *table)
{
	if (table)
		arrfree(table->rows);
	free(table);
}
