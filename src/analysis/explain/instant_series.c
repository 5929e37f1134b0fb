#include "analysis/explain/instant_series.h"

#include <math.h>

struct thread_value {
	thread_id key;
	uint64_t time_ns;
	double value;
};

enum instance_edge_kind {
	INSTANCE_START,
	INSTANCE_HEAD_END,
	INSTANCE_END,
};

struct instance_edge {
	uint64_t time_ns;
	enum instance_edge_kind kind;
	/* The index of the instance's reading. */
	uint32_t reading;
	const struct timed_instance *instance;
};

static int compare_edges(const void *left, const void *right)
{
	return COMPARE(((const struct instance_edge *)left)->time_ns, ((const struct instance_edge *)right)->time_ns);
}

static void add_edges(struct instant_series_set *set, ARRAY(const struct timed_instance) instances, uint64_t head_ns)
{
	FOR_EACH(instance, instances) {
		struct window time = instance->time;
		uint32_t reading = (uint32_t)(arrlenu(set->edges) / 3);
		uint64_t head_end_ns = time.start_ns + MIN(head_ns, time.end_ns - time.start_ns);
		arrput(set->edges, ((struct instance_edge){ time.start_ns, INSTANCE_START, reading, instance }));
		arrput(set->edges, ((struct instance_edge){ head_end_ns, INSTANCE_HEAD_END, reading, instance }));
		arrput(set->edges, ((struct instance_edge){ time.end_ns, INSTANCE_END, reading, instance }));
	}
}

struct instant_series_set *instant_series_create(const struct catalog *catalog, const struct slow_periods *periods,
                                                 uint64_t head_ns)
{
	struct instant_series_set *set = NEW(struct instant_series_set);
	*set = (struct instant_series_set){ .periods = periods, .catalog = catalog };
	add_edges(set, periods->slow, head_ns);
	add_edges(set, periods->typical, head_ns);
	ARRAY_SORT(set->edges, compare_edges);
	return set;
}

static void free_series(MAP(struct instant_series) all)
{
	FOR_EACH(series, all) {
		free(series->readings);
		map_free(series->by_thread);
	}
	map_free(all);
}

void instant_series_free(struct instant_series_set *set)
{
	if (!set)
		return;
	free_series(set->counters);
	free_series(set->marks);
	arrfree(set->edges);
	free(set);
}

/* A new series starts with `first_value`. Returns NULL if there is no room for it. */
static struct instant_series *series_of(struct instant_series_set *set, MAP(struct instant_series) *all,
                                        const struct instant *instant, double first_value)
{
	struct series_key key = { catalog_thread(set->catalog, instant->thread)->pid,
		                  catalog_site(set->catalog, instant->site)->name };
	struct instant_series *series = map_find(*all, key);
	if (series)
		return series;
	if (arrlen(*all) >= SERIES_LIMIT) {
		set->is_truncated = true;
		return NULL;
	}
	series = map_find_or_add(*all, key);
	series->readings =
		NEW_ARRAY(struct series_reading, arrlenu(set->periods->slow) + arrlenu(set->periods->typical));
	series->value = first_value;
	return series;
}

/* Returns the next edge that the series has not passed, if it lies at or before `time_ns`. Otherwise NULL. */
static const struct instance_edge *pass_edge(const struct instant_series_set *set, struct instant_series *series,
                                             uint64_t time_ns)
{
	if (series->edges_passed == arrlenu(set->edges) || set->edges[series->edges_passed].time_ns > time_ns)
		return NULL;
	return &set->edges[series->edges_passed++];
}

static void read_counter_until(const struct instant_series_set *set, struct instant_series *counter, uint64_t time_ns)
{
	for (const struct instance_edge *edge; (edge = pass_edge(set, counter, time_ns));) {
		if (edge->kind != INSTANCE_END)
			continue;
		const struct thread_value *own = map_find(counter->by_thread, edge->instance->thread);
		bool is_own = own && !edge->instance->is_async && own->time_ns >= edge->instance->time.start_ns;
		counter->readings[edge->reading].value = is_own ? own->value : counter->value;
	}
}

static void read_mark_until(const struct instant_series_set *set, struct instant_series *mark, uint64_t time_ns)
{
	for (const struct instance_edge *edge; (edge = pass_edge(set, mark, time_ns));) {
		struct series_reading *reading = &mark->readings[edge->reading];
		double change = edge->kind == INSTANCE_START ? -mark->value : mark->value;
		reading->value += edge->kind != INSTANCE_HEAD_END ? change : 0;
		reading->in_head += edge->kind != INSTANCE_END ? change : 0;
	}
}

void instant_series_add_counter(struct instant_series_set *set, const struct instant *counter)
{
	struct instant_series *series = series_of(set, &set->counters, counter, NAN);
	if (!series)
		return;
	read_counter_until(set, series, counter->time_ns);
	series->value = isfinite(counter->value) ? counter->value : NAN;
	map_put_entry(series->by_thread, (struct thread_value){ counter->thread, counter->time_ns, series->value });
}

void instant_series_add_mark(struct instant_series_set *set, const struct instant *mark)
{
	struct instant_series *series = series_of(set, &set->marks, mark, 0);
	if (!series)
		return;
	read_mark_until(set, series, mark->time_ns);
	series->value++;
	if (slow_overlap_ns(set->periods, (struct window){ mark->time_ns, mark->time_ns + 1 }) > 0) {
		series->in_slow_periods++;
		series->thread = mark->thread;
	}
}

void instant_series_finish(struct instant_series_set *set)
{
	FOR_EACH(counter, set->counters)
		read_counter_until(set, counter, UINT64_MAX);
	FOR_EACH(mark, set->marks)
		read_mark_until(set, mark, UINT64_MAX);
}
