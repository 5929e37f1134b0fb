/*
 * The table of `spperf report`: the self and total weight of each function, source line, module, thread or process.
 * A stack counts once in the total of a row, even if recursion puts that row in the stack several times.
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

enum grouping {
	BY_FUNCTION,
	BY_LINE,
	BY_MODULE,
	BY_THREAD,
	BY_PROCESS,
	BY_END
};

/* The values of --by, followed by NULL. */
extern const char *const grouping_names[BY_END + 1];

/* What is summed for each row. These index the arrays `self` and `total`. */
enum figure {
	/* The weight in the query's profile. */
	FIGURE_WEIGHT,
	/* The part of that weight that was sampled in kernel mode. */
	FIGURE_KERNEL,
	/* The variance of the weight (analysis/variance.h). */
	FIGURE_VARIANCE,
	/* The figure FIGURE_EVENTS + N is the estimated number of events of the session's event source N. */
	FIGURE_EVENTS,
	FIGURE_END = FIGURE_EVENTS + SESSION_SOURCE_LIMIT
};

struct function_row {
	/* Different functions that have the same name share a row. */
	const char *name;
	/* The first frame that was seen for this row. 0 in a table by thread or process, and in the row "[no stack]".
	 */
	frame_id frame;
	/* In a table by thread, the thread, and in a table by process, one of its threads. Otherwise 0. */
	thread_id thread;
	/* Only in a table by process. It is "" if the command line was not recorded. */
	const char *command_line;
	double self[FIGURE_END];
	double total[FIGURE_END];
};

struct function_table {
	/* The rows that have any weight or any event, with the largest self weight first. */
	ARRAY(struct function_row) rows;
	/* The figures of the whole selection. */
	double total[FIGURE_END];
	/* The profile's weight in each activity. */
	double activities[ACTIVITY_END];
};

/* Says which row each frame belongs to. */
struct row_rules {
	/* Returns the name of the frame's row, and may add that string to the catalog. */
	string_id (*name)(const void *context, struct catalog *catalog, frame_id frame);
	const void *context;
	/*
	 * Self weight goes to the innermost application function (see query/code_origin.h), and not to the library or
	 * kernel function that it called.
	 */
	bool self_includes_system_code;
};

/* Each of these runs the query once. The table borrows its names from the recording's catalog. */
struct error *function_table_of_query(struct query *query, enum grouping grouping, struct function_table **out);
struct error *function_table_with_rules(struct query *query, struct row_rules rules, struct function_table **out);

/* Makes a table by function. The same run of the query fills and finishes `tree`, which must be empty. */
struct error *function_table_with_tree(struct query *query, struct call_tree *tree, struct function_table **out);

void function_table_free(struct function_table *table);
DEFINE_CLEANUP(struct function_table *, function_table_free)
