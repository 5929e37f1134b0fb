#include "analysis/tables/lock_table.h"

#include "base/map.h"
#include "query/critical_path/joined_stacks.h"
#include "query/wait.h"

#define GROUPS_PER_ROW 3

/* A pid and an address, or else a call site and a hash of a holder's name. */
struct lock_key {
	uint64_t first;
	uint64_t second;
};

struct lock_totals {
	struct lock_key key;
	struct lock_row row;
	struct stack_set waiters;
	struct stack_set holders;
	/* The number of the wait that was added last, and how much of that wait this row has. */
	uint64_t wait_number;
	uint64_t wait_ns;
};

struct lock_table_builder {
	const struct catalog *catalog;
	struct call_tree *tree;
	MAP(struct lock_totals) by_address;
	MAP(struct lock_totals) by_holder;
	uint64_t wait_count;
	uint64_t idle_ns;
};

/* A part of a wait, with the holder that it is blamed on. The holder has no name if none is known. */
struct blamed_part {
	struct stack_observation waiter;
	struct stack_observation holder;
	uint64_t weight;
};

static struct stack_observation observation_of(struct lock_table_builder *builder, const struct path_hop *hop)
{
	return (struct stack_observation){ call_tree_stack(builder->tree, CALL_TREE_ROOT, hop->stack),
		                           catalog_thread(builder->catalog, hop->thread)->name, hop->activity };
}

static void add_part(struct lock_table_builder *builder, struct lock_totals *totals, const struct profile_slice *slice,
                     const struct path_hop *wait, struct blamed_part part)
{
	struct lock_row *row = &totals->row;
	uint32_t pid = catalog_thread(builder->catalog, slice->thread)->pid;
	if (!totals->wait_number)
		*row = (struct lock_row){ pid, wait->lock_address, .is_condition = wait->site == SITE_CONDITION,
			                  .state = runtime_state_of_stack(builder->catalog, wait->stack) };
	row->has_other_processes |= pid != row->pid;
	row->has_other_addresses |= pid != row->pid || wait->lock_address != row->address;
	if (totals->wait_number != builder->wait_count) {
		/* A wait that was retried counts once. A sampled wait counts for as many waits as it stands for. */
		if (!wait->earlier_tries_ns || !row->total_ns)
			row->waits += slice_is_exact(slice)
			                      ? 1
			                      : (double)slice->event->weight / (double)slice->event->duration_ns;
		totals->wait_number = builder->wait_count;
		totals->wait_ns = wait->earlier_tries_ns;
	}
	row->total_ns += part.weight;
	totals->wait_ns += part.weight;
	row->longest_ns =
		MAX(row->longest_ns, MIN(totals->wait_ns, slice_is_exact(slice) ? row->total_ns : slice->duration_ns));
	stack_set_add(&totals->waiters, part.waiter, part.weight);
	if (part.holder.thread_name)
		stack_set_add(&totals->holders, part.holder, part.weight);
}

static void blame(struct lock_table_builder *builder, const struct profile_slice *slice, const struct path_hop *wait,
                  struct blamed_part part)
{
	const struct catalog *catalog = builder->catalog;
	struct lock_key address = { catalog_thread(catalog, slice->thread)->pid, wait->lock_address };
	add_part(builder, map_find_or_add(builder->by_address, address), slice, wait, part);
	if (wait->site == SITE_CONDITION && !wait->span.name) {
		builder->idle_ns += part.weight;
		return;
	}
	const char *holder = catalog_string(catalog, part.holder.thread_name);
	struct lock_key site = { wait->innermost_calls ?: call_path_last_node(builder->tree, catalog, part.waiter.node),
		                 hash_bytes(holder, thread_pool_name_length(holder), 0) };
	add_part(builder, map_find_or_add(builder->by_holder, site), slice, wait, part);
}

static uint64_t share_of(const struct path_piece *piece)
{
	return piece->hop || piece->is_waker_cleared ? MAX(piece->event.weight, 1) : 0;
}

/* The whole wait is divided among the pieces that were found for it, however few those are. */
static void on_path(void *context, const struct profile_slice *slice, const struct critical_path *path)
{
	struct lock_table_builder *builder = context;
	if (slice->activity != ACTIVITY_LOCK)
		return;
	builder->wait_count++;
	const struct path_hop *wait = path->hops;
	struct blamed_part part = { .waiter = observation_of(builder, wait), .weight = slice->weight };
	double total = 0, so_far = 0;
	FOR_EACH(piece, path->pieces)
		total += (double)share_of(piece);
	if (total <= 0) {
		part.holder.thread_name = catalog_thread(builder->catalog, wait->waker.thread)->name;
		blame(builder, slice, wait, part);
		return;
	}
	uint64_t blamed_ns = 0;
	FOR_EACH(piece, path->pieces) {
		so_far += (double)share_of(piece);
		part.holder =
			piece->hop ? observation_of(builder, &path->hops[piece->hop]) : (struct stack_observation){ 0 };
		part.weight = round_weight(so_far / total * (double)slice->weight) - blamed_ns;
		blamed_ns += part.weight;
		if (part.weight)
			blame(builder, slice, wait, part);
	}
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(((const struct lock_totals *)right)->row.total_ns,
	               ((const struct lock_totals *)left)->row.total_ns);
}

static int compare_locks_first(const void *left, const void *right)
{
	int order = ((const struct lock_totals *)left)->row.is_condition -
	            ((const struct lock_totals *)right)->row.is_condition;
	return order ?: compare_times(left, right);
}

/* Frees the map. */
static ARRAY(struct lock_row) take_rows(const struct lock_table_builder *builder, MAP(struct lock_totals) map,
                                        int (*compare)(const void *, const void *), size_t limit)
{
	AUTO_ARRAY(struct lock_totals) sorted = NULL;
	FOR_EACH(totals, map)
		arrput(sorted, *totals);
	map_free(map);
	ARRAY_SORT(sorted, compare);
	ARRAY(struct lock_row) rows = NULL;
	FOR_EACH(totals, sorted) {
		if (arrlenu(rows) < limit) {
			totals->row.waiters = stack_set_groups(&totals->waiters, builder->tree, builder->catalog,
			                                       GROUP_BY_CALL_PATH, GROUPS_PER_ROW);
			totals->row.holders = stack_set_groups(&totals->holders, builder->tree, builder->catalog,
			                                       GROUP_BY_SUBTREE, GROUPS_PER_ROW);
			arrput(rows, totals->row);
		}
		stack_set_deinit(&totals->waiters);
		stack_set_deinit(&totals->holders);
	}
	return rows;
}

struct error *lock_table_of_query(struct query *query, size_t limit, struct lock_table **out)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(query_catalog(query));
	struct lock_table_builder builder = { .catalog = query_catalog(query), .tree = tree };
	struct error *error =
		query_run(query, &(struct visitor){ .context = &builder, .holders_only = true, .path = on_path });
	AUTO(lock_table_free) struct lock_table *table = NEW(struct lock_table);
	table->idle_ns = builder.idle_ns;
	table->contention_count = arrlenu(builder.by_holder);
	table->contention = take_rows(&builder, builder.by_holder, compare_times, limit);
	table->locks = take_rows(&builder, builder.by_address, compare_locks_first, limit);
	TRY(error);
	*out = TAKE(table);
	return NULL;
}

static void rows_free(ARRAY(struct lock_row) rows)
{
	FOR_EACH(row, rows) {
		stack_groups_free(row->waiters);
		stack_groups_free(row->holders);
	}
	arrfree(rows);
}

void lock_table_free(struct lock_table *table)
{
	if (!table)
		return;
	rows_free(table->contention);
	rows_free(table->locks);
	free(table);
}
