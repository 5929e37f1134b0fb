#include "analysis/explain/meanwhile.h"

#include "analysis/explain/counters_and_marks.h"
#include "analysis/explain/other_threads.h"
#include "base/units.h"

/* Other threads are searched if at least this share of the slowdown may be spinning or polling, or is unexplained. */
#define NOTABLE_SLOWDOWN_SHARE 0.2

struct meanwhile_readers {
	/* NULL if other threads are not searched. */
	struct bursts *bursts;
	struct instant_series_set *series;
};

/*
 * A thread that spins is on the CPU, one that yields is waiting for a CPU, and one that polls is asleep. A wait that
 * another thread ended has been followed to its root already.
 */
static bool may_be_polling(const struct cause *cause)
{
	bool has_timed_out = cause->kind == ACTIVITY_LOCK && !cause->holders && !cause->is_lower_bound;
	return arrlen(cause->hops) <= 1 && (cause->kind == ACTIVITY_CPU || cause->kind == ACTIVITY_RUNQUEUE ||
	                                    cause->kind == ACTIVITY_SLEEP || has_timed_out);
}

static bool is_notable(const struct explanation *explanation, double excess_ns)
{
	return excess_ns >= NOTABLE_SLOWDOWN_SHARE * ((double)explanation->slow_ns - (double)explanation->typical_ns);
}

static bool may_other_threads_matter(const struct explanation *explanation)
{
	if (explanation->measure != MEASURE_NANOSECONDS)
		return true;
	double open_ns = (double)explanation->unexplained_ns;
	FOR_EACH(cause, explanation->causes)
		open_ns += may_be_polling(cause) ? (double)cause->excess : 0;
	return is_notable(explanation, open_ns);
}

/* Whether the distinctive function of `path` occurs in `other`. False if `path` has none. */
static bool shares_distinctive_name(const struct call_path *path, const struct call_path *other)
{
	FOR_EACH(name, other->names) {
		if (path->distinctive && *name == path->names[path->distinctive])
			return true;
	}
	return false;
}

/*
 * Whether the thread spun or polled in the same function as the slow instances did, and so was held up as they were.
 * That function must be distinctive on one side, since unrelated work may end in the same helper function.
 */
static bool is_fellow_victim(const struct explanation *explanation, const struct other_thread *other)
{
	FOR_EACH(cause, explanation->causes) {
		if (explanation->measure == MEASURE_NANOSECONDS && cause->kind == other->kind &&
		    is_notable(explanation, (double)cause->excess) &&
		    (shares_distinctive_name(&cause->path, &other->path) ||
		     shares_distinctive_name(&other->path, &cause->path)))
			return true;
	}
	return false;
}

/* Whether the critical path has led to the same function, so that a cause names it already. */
static bool is_known_root(const struct explanation *explanation, const struct other_thread *other)
{
	FOR_EACH(cause, explanation->causes) {
		if (arrlen(cause->hops) > 1 && shares_distinctive_name(&other->path, &arrlast(cause->hops).path))
			return true;
	}
	return false;
}

static void add_other_threads(struct bursts *bursts, struct explanation *explanation)
{
	bursts_finish(bursts);
	AUTO_ARRAY(struct other_thread) found = other_threads_find(bursts);
	FOR_EACH(other, found) {
		if (is_fellow_victim(explanation, other) || is_known_root(explanation, other))
			other_thread_deinit(other);
		else
			arrput(explanation->coincidences.other_threads, *other);
	}
	if (bursts->is_truncated)
		notices_add(&explanation->notices,
		            "Other threads did too many different things to compare them all. Narrow the time with "
		            "--from and --to.");
}

static void add_counters_and_marks(struct instant_series_set *series, struct explanation *explanation)
{
	instant_series_finish(series);
	explanation->coincidences.counters = counter_differences_find(series);
	explanation->coincidences.marks = mark_differences_find(series);
	if (series->is_truncated)
		notices_add(&explanation->notices, "Only the first %d counters and the first %d marks were compared.",
		            SERIES_LIMIT, SERIES_LIMIT);
}

static void on_slice(void *readers, const struct profile_slice *slice)
{
	bursts_add(((struct meanwhile_readers *)readers)->bursts, slice);
}

static void on_counter(void *readers, const struct instant *counter)
{
	instant_series_add_counter(((struct meanwhile_readers *)readers)->series, counter);
}

static void on_mark(void *readers, const struct instant *mark)
{
	instant_series_add_mark(((struct meanwhile_readers *)readers)->series, mark);
}

static struct error *read_all_threads(const struct query *instances, const struct slow_periods *periods,
                                      uint64_t head_ns, bool searches_threads, struct explanation *explanation)
{
	bool is_time = explanation->measure == MEASURE_NANOSECONDS;
	const struct selection *selected = query_selection(instances);
	struct selection selection = { .profile = is_time ? NULL : selected->profile,
		                       .from_ns = selected->from_ns,
		                       .to_ns = selected->to_ns };
	AUTO(query_free) struct query *query = NULL;
	TRY(query_create(query_recording(instances), &selection, &query));

	AUTO(bursts_free)
	struct bursts *bursts = searches_threads ? bursts_create(query, periods, explanation->measure) : NULL;
	AUTO(instant_series_free)
	struct instant_series_set *series = instant_series_create(query_catalog(query), periods, head_ns);
	struct meanwhile_readers readers = { bursts, series };
	TRY(query_run(query, &(struct visitor){ .context = &readers,
	                                        .time = bursts && is_time ? on_slice : NULL,
	                                        .slice = bursts && !is_time ? on_slice : NULL,
	                                        .counter = on_counter,
	                                        .mark = on_mark,
	                                        .owner = OWNER_GOROUTINE }));
	if (bursts)
		add_other_threads(bursts, explanation);
	add_counters_and_marks(series, explanation);
	return NULL;
}

struct error *explain_meanwhile(struct query *instances, const struct outliers *outliers, struct slow_periods *periods,
                                struct explanation *explanation)
{
	/* Row 0 of the table of threads stands for none. */
	bool has_other_threads = catalog_count(query_catalog(instances), TABLE_THREADS) > 2;
	bool searches_threads =
		has_other_threads && (query_selection(instances)->all_threads || may_other_threads_matter(explanation));
	if (!explanation->slow_count || !(searches_threads || outliers->has_instants))
		return NULL;

	slow_periods_finish(periods, outliers, query_window(instances));
	if (!periods->periods)
		return NULL;
	TRY(read_all_threads(instances, periods, outliers->lower_quartile_ns, searches_threads, explanation));

	const struct coincidences *found = &explanation->coincidences;
	if (periods->is_partial && (found->other_threads || found->counters || found->marks))
		notices_add(&explanation->notices,
		            "Other threads, counters and marks were compared with only the %s slowest instances.",
		            format_count(LISTED_SLOW_LIMIT).text);
	return NULL;
}
