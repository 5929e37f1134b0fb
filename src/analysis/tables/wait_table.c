#include "analysis/tables/wait_table.h"

struct wait_table_builder {
	const struct catalog *catalog;
	struct call_tree *tree;
	struct stack_set waiting[ACTIVITY_END];
};

static void on_slice(void *context, const struct profile_slice *slice)
{
	struct wait_table_builder *builder = context;
	if (slice->activity == ACTIVITY_CPU)
		return;
	struct stack_observation waiter = { call_tree_stack(builder->tree, CALL_TREE_ROOT, slice->stack),
		                            catalog_thread(builder->catalog, slice->awaited ?: slice->thread)->name,
		                            slice->activity };
	stack_set_add(&builder->waiting[slice->activity], waiter, slice->weight);
}

static void list_groups(struct wait_table_builder *builder, size_t limit, struct wait_table *table)
{
	for (enum activity activity = 0; activity < ACTIVITY_END; activity++) {
		AUTO_ARRAY(struct stack_group) groups = stack_set_groups(&builder->waiting[activity], builder->tree,
		                                                         builder->catalog, GROUP_BY_CALL_PATH, limit);
		FOR_EACH(group, groups)
			arrput(table->groups, *group);
		stack_set_deinit(&builder->waiting[activity]);
	}
	stack_groups_sort(table->groups);
	while (arrlenu(table->groups) > limit) {
		struct stack_group dropped = arrpop(table->groups);
		call_path_deinit(&dropped.path);
	}
}

struct error *wait_table_of_query(struct query *query, size_t limit, struct wait_table **out)
{
	const struct catalog *catalog = query_catalog(query);
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(catalog);
	struct wait_table_builder builder = { .catalog = catalog, .tree = tree };
	struct visitor visitor = { .context = &builder, .slice = on_slice };
	struct error *error = query_run(query, &visitor);

	AUTO(wait_table_free) struct wait_table *table = NEW(struct wait_table);
	list_groups(&builder, limit, table);
	TRY(error);
	*out = TAKE(table);
	return NULL;
}

void wait_table_free(struct wait_table *table)
{
	if (!table)
		return;
	stack_groups_free(table->groups);
	free(table);
}
