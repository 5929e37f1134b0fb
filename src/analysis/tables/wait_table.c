#include "analysis/tables/wait_table.h"

#include "analysis/lock_holders.h"
#include "base/map.h"
#include "query/wait.h"

#define GROUPS_PER_LOCK 3

struct lock_key {
	uint64_t pid;
	uint64_t address;
};

struct lock_totals {
	struct lock_key key;
	struct lock_row row;
	struct stack_set waiters;
	struct stack_set releasers;
};

struct wait_table_builder {
	const struct catalog *catalog;
	struct call_tree *tree;
	/* NULL unless the table lists locks. */
	struct lock_holders *holders;
	struct stack_set waiting[ACTIVITY_END];
	MAP(struct lock_totals) locks;
};

static struct stack_observation observation_of(struct wait_table_builder *builder, thread_id thread, stack_id stack,
                                               enum activity activity)
{
	return (struct stack_observation){ call_tree_stack(builder->tree, CALL_TREE_ROOT, stack),
		                           catalog_thread(builder->catalog, thread)->name, activity };
}

/* To the kernel, a lock and a condition are both futexes. Only the library functions in the stack tell them apart. */
static bool waits_for_condition(const struct wait_table_builder *builder, uint32_t node)
{
	static const char *const name_parts[] = { "pthread_cond_", "condition_variable", "Condvar", "sem_", "join",
		                                  "barrier" };
	for (const struct call_node *call; node; node = call->parent) {
		call = call_tree_node(builder->tree, node);
		if (call_tree_origin(builder->tree, node) != ORIGIN_SYSTEM)
			return false;
		for (size_t i = 0; i < COUNT_OF(name_parts); i++) {
			if (strstr(catalog_string(builder->catalog, call->name), name_parts[i]))
				return true;
		}
	}
	return false;
}

static void add_lock_wait(struct wait_table_builder *builder, const struct profile_slice *slice,
                          struct stack_observation waiter)
{
	const struct event *wait = slice->event;
	struct lock_key key = { catalog_thread(builder->catalog, slice->thread)->pid, wait->id };
	if (!map_contains(builder->locks, key)) {
		struct lock_row row = { (uint32_t)key.pid, key.address,
			                .is_condition = waits_for_condition(builder, waiter.node) };
		map_put_entry(builder->locks, (struct lock_totals){ .key = key, .row = row });
	}
	struct lock_totals *lock = map_find(builder->locks, key);
	uint64_t before_ns = lock_holders_earlier_pieces_ns(builder->holders, slice);
	/* A wait that is stored in pieces counts once. A sampled wait counts for as many waits as it stands for. */
	if (!before_ns || !lock->row.total_ns)
		lock->row.waits += wait_is_exact(wait) ? 1 : (double)wait->weight / (double)wait->duration_ns;
	lock->row.total_ns += slice->weight;
	lock->row.longest_ns =
		MAX(lock->row.longest_ns,
	            wait_is_exact(wait) ? MIN(before_ns + slice->weight, lock->row.total_ns) : slice->duration_ns);
	stack_set_add(&lock->waiters, waiter, slice->weight);

	ARRAY(const struct lock_blame) blames = lock_holders_blame(builder->holders, slice);
	FOR_EACH(blame, blames)
		stack_set_add(&lock->releasers, observation_of(builder, blame->thread, blame->stack, blame->activity),
		              blame->weight);
}

static void on_slice(void *context, const struct profile_slice *slice)
{
	struct wait_table_builder *builder = context;
	if (slice->activity == ACTIVITY_CPU)
		return;
	struct stack_observation waiter = observation_of(builder, slice->thread, slice->stack, slice->activity);
	if (builder->holders)
		add_lock_wait(builder, slice, waiter);
	else
		stack_set_add(&builder->waiting[slice->activity], waiter, slice->weight);
}

static void on_event(void *context, const struct event *event)
{
	lock_holders_observe(((struct wait_table_builder *)context)->holders, event);
}

static int compare_locks(const void *left_lock, const void *right_lock)
{
	const struct lock_row *left = &(*(const struct lock_totals *const *)left_lock)->row;
	const struct lock_row *right = &(*(const struct lock_totals *const *)right_lock)->row;
	return left->is_condition != right->is_condition ? left->is_condition - right->is_condition
	                                                 : COMPARE(right->total_ns, left->total_ns);
}

static void list_locks(struct wait_table_builder *builder, size_t limit, struct wait_table *table)
{
	table->lock_count = arrlenu(builder->locks);
	AUTO_ARRAY(struct lock_totals *) sorted = NULL;
	FOR_EACH(lock, builder->locks)
		arrput(sorted, lock);
	ARRAY_SORT(sorted, compare_locks);
	for (size_t i = 0; i < arrlenu(sorted); i++) {
		struct lock_totals *lock = sorted[i];
		if (i < limit) {
			lock->row.waiters = stack_set_groups(&lock->waiters, builder->tree, builder->catalog,
			                                     GROUP_BY_CALL_PATH, GROUPS_PER_LOCK);
			lock->row.releasers = stack_set_groups(&lock->releasers, builder->tree, builder->catalog,
			                                       GROUP_BY_SUBTREE, GROUPS_PER_LOCK);
			arrput(table->locks, lock->row);
		}
		stack_set_deinit(&lock->waiters);
		stack_set_deinit(&lock->releasers);
	}
	map_free(builder->locks);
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
	bool lists_locks = query_profile(query)->kind == PROFILE_LOCK;
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(catalog);
	AUTO(lock_holders_free) struct lock_holders *holders = lists_locks ? lock_holders_create(catalog) : NULL;
	struct wait_table_builder builder = { .catalog = catalog, .tree = tree, .holders = holders };
	struct visitor visitor = { .context = &builder, .slice = on_slice, .event = holders ? on_event : NULL };
	struct error *error = query_run(query, &visitor);

	AUTO(wait_table_free) struct wait_table *table = NEW(struct wait_table);
	list_locks(&builder, limit, table);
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
	FOR_EACH(lock, table->locks) {
		stack_groups_free(lock->waiters);
		stack_groups_free(lock->releasers);
	}
	arrfree(table->locks);
	free(table);
}
