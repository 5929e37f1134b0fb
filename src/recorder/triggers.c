#include "recorder/triggers.h"

#include <ctype.h>
#include <string.h>

#include "base/map.h"
#include "base/units.h"
#include "query/resolve.h"
#include "query/span.h"

/* A thread's last span events may come after the news of its exit. */
#define EXIT_GRACE_NS (2 * NS_PER_SECOND)

/* More async events than this are paired at once, in whatever order they have come so far. */
#define UNSORTED_LIMIT (1u << 20)

struct begun {
	uint64_t start_ns;
	/* Stands for the site, whose id does not outlast its catalog. */
	size_t name_hash;
	/* NULL if its name has none. */
	const struct trigger *trigger;
};

/* A thread's birth and tid, or an async span's process and id. */
struct lane_key {
	uint64_t owner;
	uint64_t id;
};

/* What is open on a thread, or for an async id from its outermost span with a trigger on. */
struct lane {
	struct lane_key key;
	/* An array, outermost first. */
	ARRAY(struct begun) open;
	struct begun frame;
	uint64_t exit_ns;
};

struct async_event {
	struct lane_key key;
	/* `start_ns` is the event's time. */
	struct begun begun;
	enum event_kind kind;
	/* Keeps the order of a thread's events of one time. */
	uint32_t order;
};

struct triggers {
	/* An array. */
	ARRAY(struct trigger) rules;
	pthread_mutex_t lock;
	MAP(struct lane) threads;
	MAP(struct lane) tasks;
	/* An array of those that are not old enough to be paired. */
	ARRAY(struct async_event) unsorted;
	struct firing firing;
	uint64_t forgotten;
};

void firing_merge(struct firing *firing, struct firing later)
{
	if (!firing->count) {
		*firing = later;
	} else if (later.count) {
		firing->count += later.count;
		firing->earliest_ns = MIN(firing->earliest_ns, later.earliest_ns);
	}
}

static struct trigger *find_rule(const struct triggers *triggers, const char *span)
{
	FOR_EACH(rule, triggers->rules)
		if (strcmp(rule->span, span) == 0)
			return rule;
	return NULL;
}

/* The last '>' counts, since a C++ name may hold others. */
static struct error *add_rule(struct triggers *triggers, const char *text)
{
	const char *sign = strrchr(text, '>'), *name = text, *name_end = sign ? sign : text;
	while (name < name_end && isspace((unsigned char)*name))
		name++;
	while (name < name_end && isspace((unsigned char)name_end[-1]))
		name_end--;
	if (name == name_end)
		return error_usage("--trigger '%s' is not SPAN>DURATION (write it in quotes, as in 'request>50ms')",
		                   text);
	uint64_t limit_ns;
	bool or_equal = sign[1] == '=';
	TRY(error_prefix(parse_duration(sign + 1 + or_equal, &limit_ns), "--trigger '%s'", text));
	limit_ns -= or_equal && limit_ns;

	AUTO_FREE char *span = format_string("%.*s", (int)(name_end - name), name);
	struct trigger *same = find_rule(triggers, span);
	if (same) {
		same->limit_ns = MIN(same->limit_ns, limit_ns);
		return NULL;
	}
	struct trigger rule = { .span = TAKE(span), .limit_ns = limit_ns };
	arrput(triggers->rules, rule);
	return NULL;
}

struct error *triggers_create(ARRAY(const char *const) rules, struct triggers **out)
{
	AUTO(triggers_free) struct triggers *triggers = NEW(struct triggers);
	pthread_mutex_init(&triggers->lock, NULL);
	FOR_EACH(text, rules)
		TRY(add_rule(triggers, *text));
	*out = TAKE(triggers);
	return NULL;
}

/* Moves the last lane into its place. */
static void remove_lane(MAP(struct lane) *lanes, struct lane *lane)
{
	struct lane_key key = lane->key;
	arrfree(lane->open);
	map_remove(*lanes, key);
}

void triggers_free(struct triggers *triggers)
{
	if (!triggers)
		return;
	while (arrlen(triggers->threads))
		remove_lane(&triggers->threads, triggers->threads);
	while (arrlen(triggers->tasks))
		remove_lane(&triggers->tasks, triggers->tasks);
	map_free(triggers->threads);
	map_free(triggers->tasks);
	FOR_EACH(rule, triggers->rules)
		free(rule->span);
	arrfree(triggers->rules);
	arrfree(triggers->unsorted);
	free(triggers);
}

static struct lane *find_or_add_lane(MAP(struct lane) *lanes, struct lane_key key)
{
	struct lane *lane = map_find(*lanes, key);
	if (lane)
		return lane;
	map_put_entry(*lanes, (struct lane){ .key = key });
	return map_find(*lanes, key);
}

static size_t hash_name(const char *name)
{
	return hash_string(name);
}

static struct begun begin(struct triggers *triggers, const char *name, uint64_t time_ns)
{
	struct trigger *trigger = find_rule(triggers, name);
	if (trigger)
		trigger->seen++;
	return (struct begun){ time_ns, hash_name(name), trigger };
}

static void end(struct triggers *triggers, struct begun span, uint64_t time_ns)
{
	if (span.trigger && time_ns > span.start_ns && time_ns - span.start_ns > span.trigger->limit_ns)
		firing_merge(&triggers->firing,
		             (struct firing){ 1, span.trigger, span.start_ns, time_ns, span.start_ns });
}

/* So many are open only where ends are missing, and those that are to come matter more. */
static void push(struct lane *lane, struct begun span)
{
	if (arrlen(lane->open) == SPAN_DEPTH_LIMIT)
		arrdeln(lane->open, 0, SPAN_DEPTH_LIMIT / 2);
	arrput(lane->open, span);
}

/* With a name, the spans inside the innermost of that name were jumped over. */
static void pop(struct triggers *triggers, struct lane *lane, const char *name, uint64_t time_ns)
{
	size_t depth = arrlenu(lane->open), name_hash = hash_name(name);
	while (depth && *name && lane->open[depth - 1].name_hash != name_hash)
		depth--;
	if (!depth)
		return;
	end(triggers, lane->open[depth - 1], time_ns);
	arrsetlen(lane->open, depth - 1);
}

static void observe_on_thread(struct triggers *triggers, const struct thread *thread, const struct event *event,
                              const char *name)
{
	struct lane *lane = find_or_add_lane(&triggers->threads, (struct lane_key){ thread->start_time, thread->tid });
	if (event->kind == EVENT_SPAN_BEGIN) {
		push(lane, begin(triggers, name, event->time_ns));
	} else if (event->kind == EVENT_SPAN_END) {
		pop(triggers, lane, name, event->time_ns);
	} else if (event->kind == EVENT_FRAME) {
		end(triggers, lane->frame, event->time_ns);
		lane->frame = begin(triggers, FRAME_SPAN_NAME, event->time_ns);
	} else if (event->kind == EVENT_SPAN_GAP) {
		ARRAY_CLEAR(lane->open);
		lane->frame = (struct begun){ 0 };
	} else {
		lane->exit_ns = event->time_ns;
	}
}

static void forget_older_tasks(struct triggers *triggers)
{
	unsigned __int128 sum_ns = 0;
	for (ptrdiff_t i = 0; i < arrlen(triggers->tasks); i++)
		sum_ns += triggers->tasks[i].open->start_ns;
	uint64_t mean_ns = (uint64_t)(sum_ns / TRIGGER_ASYNC_LIMIT);
	for (ptrdiff_t i = arrlen(triggers->tasks) - 1; i >= 0; i--) {
		if (triggers->tasks[i].open->start_ns <= mean_ns) {
			remove_lane(&triggers->tasks, &triggers->tasks[i]);
			triggers->forgotten++;
		}
	}
}

static void pair_async_event(struct triggers *triggers, const struct async_event *event)
{
	struct lane *lane = map_find(triggers->tasks, event->key);
	if (event->kind == EVENT_SPAN_GAP) {
		for (ptrdiff_t i = arrlen(triggers->tasks) - 1; i >= 0; i--)
			if (triggers->tasks[i].key.owner == event->key.owner)
				remove_lane(&triggers->tasks, &triggers->tasks[i]);
	} else if (event->kind == EVENT_ASYNC_BEGIN && (lane || event->begun.trigger)) {
		if (arrlen(triggers->tasks) == TRIGGER_ASYNC_LIMIT)
			forget_older_tasks(triggers);
		push(find_or_add_lane(&triggers->tasks, event->key), event->begun);
	} else if (event->kind == EVENT_ASYNC_END && lane) {
		pop(triggers, lane, "", event->begun.start_ns);
		if (!arrlen(lane->open))
			remove_lane(&triggers->tasks, lane);
	}
}

static int compare_async_events(const void *left_pointer, const void *right_pointer)
{
	const struct async_event *left = left_pointer, *right = right_pointer;
	return COMPARE(left->begun.start_ns, right->begun.start_ns) ?: COMPARE(left->order, right->order);
}

static void pair_async_events(struct triggers *triggers, uint64_t until_ns)
{
	AUTO_ARRAY(struct async_event) due = NULL;
	size_t kept = 0;
	FOR_EACH(event, triggers->unsorted) {
		event->order = (uint32_t)arrlen(due);
		if (event->begun.start_ns <= until_ns)
			arrput(due, *event);
		else
			triggers->unsorted[kept++] = *event;
	}
	arrsetlen(triggers->unsorted, kept);
	ARRAY_SORT(due, compare_async_events);
	FOR_EACH(event, due)
		pair_async_event(triggers, event);
}

static void observe_async(struct triggers *triggers, const struct thread *thread, const struct event *event,
                          const char *name)
{
	if (arrlen(triggers->unsorted) == UNSORTED_LIMIT)
		pair_async_events(triggers, UINT64_MAX);
	struct async_event held = { .key = { thread->pid, event->id },
		                    .begun = { .start_ns = event->time_ns },
		                    .kind = event->kind };
	if (event->kind == EVENT_ASYNC_BEGIN)
		held.begun = begin(triggers, name, event->time_ns);
	arrput(triggers->unsorted, held);
}

void triggers_observe(struct triggers *triggers, const struct catalog *catalog, const struct event *event)
{
	enum event_kind kind = event->kind;
	bool is_async = kind == EVENT_ASYNC_BEGIN || kind == EVENT_ASYNC_END || kind == EVENT_SPAN_GAP;
	bool is_on_thread = kind == EVENT_SPAN_BEGIN || kind == EVENT_SPAN_END || kind == EVENT_FRAME ||
	                    kind == EVENT_SPAN_GAP || kind == EVENT_THREAD_EXIT;
	if (!triggers->rules || (!is_async && !is_on_thread))
		return;
	const struct thread *thread = catalog_thread(catalog, event->thread);
	const char *name = catalog_string(catalog, catalog_site(catalog, event->site)->name);
	LOCK_SCOPE(&triggers->lock);
	if (is_on_thread)
		observe_on_thread(triggers, thread, event, name);
	if (is_async)
		observe_async(triggers, thread, event, name);
}

static void forget_idle_threads(struct triggers *triggers, uint64_t now_ns)
{
	for (ptrdiff_t i = arrlen(triggers->threads) - 1; i >= 0; i--) {
		struct lane *lane = &triggers->threads[i];
		if (lane->exit_ns ? lane->exit_ns + EXIT_GRACE_NS < now_ns
		                  : !arrlen(lane->open) && !lane->frame.trigger)
			remove_lane(&triggers->threads, lane);
	}
}

struct firing triggers_take(struct triggers *triggers, uint64_t now_ns)
{
	LOCK_SCOPE(&triggers->lock);
	pair_async_events(triggers, MAX(now_ns, TRIGGER_DELAY_NS) - TRIGGER_DELAY_NS);
	forget_idle_threads(triggers, now_ns);
	struct firing firing = triggers->firing;
	triggers->firing = (struct firing){ 0 };
	return firing;
}

static void consider(const struct begun *span, uint64_t from_ns, uint64_t *earliest_ns)
{
	if (span->trigger && span->start_ns >= from_ns)
		*earliest_ns = MIN(*earliest_ns, span->start_ns);
}

static void consider_lanes(ARRAY(const struct lane) lanes, uint64_t from_ns, uint64_t *earliest_ns)
{
	for (ptrdiff_t i = 0; i < arrlen(lanes); i++) {
		consider(&lanes[i].frame, from_ns, earliest_ns);
		FOR_EACH(span, lanes[i].open)
			consider(span, from_ns, earliest_ns);
	}
}

uint64_t triggers_earliest_start_ns(struct triggers *triggers, uint64_t from_ns)
{
	LOCK_SCOPE(&triggers->lock);
	uint64_t earliest_ns = triggers->firing.count ? MAX(triggers->firing.earliest_ns, from_ns) : UINT64_MAX;
	consider_lanes(triggers->threads, from_ns, &earliest_ns);
	consider_lanes(triggers->tasks, from_ns, &earliest_ns);
	FOR_EACH(event, triggers->unsorted)
		consider(&event->begun, from_ns, &earliest_ns);
	return earliest_ns;
}

ARRAY(char *) triggers_doubts(struct triggers *triggers)
{
	LOCK_SCOPE(&triggers->lock);
	ARRAY(char *) lines = NULL;
	FOR_EACH(rule, triggers->rules)
		if (!rule->seen)
			arrput(lines,
			       format_string("no span named '%s' began, so its trigger could not fire (spperf spans "
			                     "lists the names)",
			                     rule->span));
	if (triggers->forgotten)
		arrput(lines, format_string("triggers lost sight of %s async span%s, as more than %s were open at once "
		                            "(is an end missing?)",
		                            format_count(triggers->forgotten).text, plural(triggers->forgotten),
		                            format_count(TRIGGER_ASYNC_LIMIT).text));
	return lines;
}
