#include "analysis/tables/wait_table.h"

#include "analysis/holders.h"
#include "base/map.h"
#include "query/wait.h"

#define PARTIES_PER_LOCK 3

struct lock_key {
	uint64_t pid;
	uint64_t address;
};

struct lock {
	struct lock_key key;
	struct lock_row row;
	struct crowd waiters;
	struct crowd releasers;
};

struct collector {
	const struct catalog *catalog;
	struct call_tree *tree;
	/* NULL unless locks are listed. */
	struct holders *holders;
	struct crowd waiting[ACTIVITY_END];
	MAP(struct lock) locks;
};

static struct sighting sighting_of(struct collector *collector, thread_id thread, stack_id stack,
                                   enum activity activity)
{
	return (struct sighting){ call_tree_stack(collector->tree, CALL_TREE_ROOT, stack),
		                  catalog_thread(collector->catalog, thread)->name, activity };
}

/* The kernel sees a futex in either case: only the stack tells. */
static bool waits_for_signal(const struct collector *collector, uint32_t node)
{
	static const char *const parts[] = {
		"pthread_cond_", "condition_variable", "Condvar", "sem_", "join", "barrier"
	};
	for (const struct call_node *call; node; node = call->parent) {
		call = call_tree_node(collector->tree, node);
		if (!function_is_system(collector->catalog, call->function))
			return false;
		for (size_t i = 0; i < COUNT_OF(parts); i++) {
			if (strstr(catalog_string(collector->catalog, call->name), parts[i]))
				return true;
		}
	}
	return false;
}

static void add_lock_wait(struct collector *collector, const struct slice *slice, struct sighting waiter)
{
	const struct event *wait = slice->event;
	struct lock_key key = { catalog_thread(collector->catalog, slice->thread)->pid, wait->id };
	if (!map_contains(collector->locks, key)) {
		struct lock_row row = { (uint32_t)key.pid, key.address,
			                .is_signal = waits_for_signal(collector, waiter.node) };
		map_put_entry(collector->locks, (struct lock){ .key = key, .row = row });
	}
	struct lock *lock = map_find(collector->locks, key);
	uint64_t before_ns = holders_waited_before_ns(collector->holders, slice);
	if (!before_ns || !lock->row.total_ns)
		lock->row.waits += wait_is_exact(wait) ? 1 : (double)wait->weight / (double)wait->duration_ns;
	lock->row.total_ns += slice->weight;
	lock->row.longest_ns =
		MAX(lock->row.longest_ns,
	            wait_is_exact(wait) ? MIN(before_ns + slice->weight, lock->row.total_ns) : slice->duration_ns);
	crowd_add(&lock->waiters, waiter, slice->weight);

	ARRAY(const struct holding) holdings = holders_blame(collector->holders, slice);
	FOR_EACH(holding, holdings)
		crowd_add(&lock->releasers, sighting_of(collector, holding->thread, holding->stack, holding->activity),
		          holding->weight);
}

static void take_slice(void *context, const struct slice *slice)
{
	struct collector *collector = context;
	if (slice->activity == ACTIVITY_CPU)
		return;
	struct sighting waiter = sighting_of(collector, slice->thread, slice->stack, slice->activity);
	if (collector->holders)
		add_lock_wait(collector, slice, waiter);
	else
		crowd_add(&collector->waiting[slice->activity], waiter, slice->weight);
}

static void take_event(void *context, const struct event *event)
{
	holders_observe(((struct collector *)context)->holders, event);
}

static int compare_locks(const void *left_lock, const void *right_lock)
{
	const struct lock_row *left = &((const struct lock *)left_lock)->row;
	const struct lock_row *right = &((const struct lock *)right_lock)->row;
	return left->is_signal != right->is_signal ? left->is_signal - right->is_signal
	                                           : COMPARE(right->total_ns, left->total_ns);
}

static void list_locks(struct collector *collector, size_t limit, struct wait_table *table)
{
	table->lock_count = arrlenu(collector->locks);
	if (table->lock_count)
		qsort(collector->locks, table->lock_count, sizeof(*collector->locks), compare_locks);
	for (size_t i = 0; i < table->lock_count; i++) {
		struct lock *lock = &collector->locks[i];
		if (i < limit) {
			lock->row.waiters = crowd_parties(&lock->waiters, collector->tree, collector->catalog,
			                                  GROUP_BY_STACK, PARTIES_PER_LOCK);
			lock->row.releasers = crowd_parties(&lock->releasers, collector->tree, collector->catalog,
			                                    GROUP_BY_TRUNK, PARTIES_PER_LOCK);
			arrput(table->locks, lock->row);
		}
		crowd_deinit(&lock->waiters);
		crowd_deinit(&lock->releasers);
	}
	map_free(collector->locks);
}

static void list_places(struct collector *collector, size_t limit, struct wait_table *table)
{
	for (enum activity activity = 0; activity < ACTIVITY_END; activity++) {
		AUTO_ARRAY(struct party) parties = crowd_parties(&collector->waiting[activity], collector->tree,
		                                                 collector->catalog, GROUP_BY_STACK, limit);
		FOR_EACH(party, parties)
			arrput(table->places, *party);
		crowd_deinit(&collector->waiting[activity]);
	}
	parties_sort(table->places);
	while (arrlenu(table->places) > limit) {
		struct party dropped = arrpop(table->places);
		place_deinit(&dropped.place);
	}
}

struct error *wait_table_of_query(struct query *query, size_t limit, struct wait_table **out)
{
	const struct catalog *catalog = query_catalog(query);
	bool lists_locks = query_profile(query)->kind == PROFILE_LOCK;
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(catalog);
	AUTO(holders_free) struct holders *holders = lists_locks ? holders_create(catalog) : NULL;
	struct collector collector = { .catalog = catalog, .tree = tree, .holders = holders };
	struct visitor visitor = { .context = &collector, .slice = take_slice, .event = holders ? take_event : NULL };
	struct error *error = query_run(query, &visitor);

	AUTO(wait_table_free) struct wait_table *table = NEW(struct wait_table);
	list_locks(&collector, limit, table);
	list_places(&collector, limit, table);
	TRY(error);
	*out = TAKE(table);
	return NULL;
}

void wait_table_free(struct wait_table *table)
{
	if (!table)
		return;
	parties_free(table->places);
	FOR_EACH(lock, table->locks) {
		parties_free(lock->waiters);
		parties_free(lock->releasers);
	}
	arrfree(table->locks);
	free(table);
}
