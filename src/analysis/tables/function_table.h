/* Self and total weight for each function, line, module or thread. A stack counts once, however it recurses. */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

enum grouping {
	BY_FUNCTION,
	BY_LINE,
	BY_MODULE,
	BY_THREAD,
	BY_END
};

/* As --by takes them. Ends in NULL. */
extern const char *const grouping_names[BY_END + 1];

enum figure {
	/* The profile. */
	FIGURE_WEIGHT,
	/* The part of it that was sampled in kernel mode. */
	FIGURE_KERNEL,
	/* The sum of its slices' squared weights: the variance that sampling gives it. */
	FIGURE_SQUARES,
	/* The events of the first source, followed by those of the others. */
	FIGURE_EVENTS,
	FIGURE_END = FIGURE_EVENTS + SESSION_SOURCE_LIMIT
};

struct function_row {
	/* Functions of one name share a row. */
	const char *name;
	/* By function or line: the first that was seen. */
	frame_id frame;
	/* By thread. */
	thread_id thread;
	double self[FIGURE_END];
	double total[FIGURE_END];
};

struct function_table {
	/* An array of those with any weight or event, with the largest self weight first. */
	ARRAY(struct function_row) rows;
	double total[FIGURE_END];
	/* The profile's weight by activity. */
	double activities[ACTIVITY_END];
};

/* How frames become rows. */
struct row_rules {
	/* The name of a frame's row. It may add to the catalog. */
	string_id (*name)(const void *context, struct catalog *catalog, frame_id frame);
	const void *context;
	/* Self weight goes to the last of the program's own functions, not to the C library or the kernel below it. */
	bool self_includes_system_code;
};

struct error *function_table_of_query(struct query *query, enum grouping grouping, struct function_table **out);
struct error *function_table_with_rules(struct query *query, struct row_rules rules, struct function_table **out);

/* By function. The same pass fills and finishes an empty call tree. */
struct error *function_table_with_tree(struct query *query, struct call_tree *tree, struct function_table **out);

void function_table_free(struct function_table *table);
DEFINE_CLEANUP(struct function_table *, function_table_free)
