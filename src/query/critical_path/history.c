#include "query/critical_path/history.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "query/critical_path/thread_call.h"
#include "query/pairing.h"
#include "query/wait.h"

/* The history grows by at least this much between two attempts to drop a part of it. */
#define GROWTH_BYTES (4 << 20)

/* A thread that computes for longer than this between two timed waits is doing periodic work, and not retrying. */
#define RETRY_CPU_LIMIT_NS (5 * NS_PER_MS / 2)

struct thread_state {
	struct thread_history history;
	struct label_cache labels;
	/* When the thread last resumed a request. */
	uint64_t resume_ns;
	struct lone_call lone_call;
	/* The span that ended last. `last_tag` is reused, so that ending a span allocates nothing. */
	string_id last_name;
	ARRAY(char) last_tag;
	/* Since the last time that the thread was blocked: its latest sample, and the weight of all its samples. */
	stack_id last_stack;
	uint64_t cpu_ns;
	struct wait_site blocked_site;
	/*
	 * If the last wait timed out: the end of the first of the waits in a row that did so at that place. Otherwise
	 * 0.
	 */
	uint64_t retrying_since_ns;
	uint64_t first_try_start_ns;
	/* The end of the last wait if that was clipped, or else 0. */
	uint64_t clipped_ns;
	/* These come from events that precede the wait which they are about. */
	thread_id waker;
	stack_id waker_stack;
	struct path_peer cpu_holder;
	char *throttled_cgroup;
	uint64_t cpu_holder_ns;
};

struct exited_thread {
	/* The pid and the tid. */
	uint64_t key;
	thread_id value;
};

struct history {
	const struct catalog *catalog;
	struct wait_sites *sites;
	/* Indexed by thread id. An entry is NULL until it is needed, and after an exec has handed it on. */
	struct thread_state **threads;
	uint32_t thread_count;
	struct wake_log wakes;
	struct request_log requests;
	MAP(struct exited_thread) exited;
	/* Of the intervals and the labels. */
	size_t size_bytes;
	size_t size_after_drop_bytes;
	uint64_t dropped_until_ns;
	uint64_t now_ns;
	uint64_t sample_count;
	/* For each thread id that an exec has ended: the id that came next, or else 0. */
	thread_id *successors;
};

struct history *history_create(const struct catalog *catalog)
{
	struct history *history = NEW(struct history);
	uint32_t count = catalog_count(catalog, TABLE_THREADS);
	*history = (struct history){ .catalog = catalog,
		                     .sites = wait_sites_create(catalog),
		                     .threads = NEW_ARRAY(struct thread_state *, count),
		                     .successors = NEW_ARRAY(thread_id, count),
		                     .thread_count = count };
	return history;
}

static size_t text_bytes(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static size_t interval_bytes(const struct thread_interval *interval)
{
	const struct recorded_wait *wait = interval->wait;
	if (!wait)
		return sizeof(*interval);
	return sizeof(*interval) + sizeof(*wait) + text_bytes(wait->object) + text_bytes(wait->throttled_cgroup) +
	       (wait->call ? sizeof(*wait->call) + text_bytes(wait->call->label.tag) : 0);
}

static void drop_intervals(struct history *history, struct thread_history *thread, size_t count)
{
	for (struct thread_interval *interval = thread->intervals; interval < thread->intervals + count; interval++) {
		history->size_bytes -= interval_bytes(interval);
		thread->dropped_until_ns = interval->end_ns;
		shared_label_release(interval->span, &history->size_bytes);
		if (!interval->wait)
			continue;
		shared_label_release(interval->wait->last_span, &history->size_bytes);
		awaited_call_free(interval->wait->call);
		free(interval->wait->object);
		free(interval->wait->throttled_cgroup);
		free(interval->wait);
	}
	if (count == arrlenu(thread->intervals))
		arrfree(thread->intervals);
	else
		arrdeln(thread->intervals, 0, count);
}

void history_free(struct history *history)
{
	for (thread_id id = 0; id < history->thread_count; id++) {
		struct thread_state *thread = history->threads[id];
		if (!thread)
			continue;
		if (thread->history.intervals)
			drop_intervals(history, &thread->history, arrlenu(thread->history.intervals));
		shared_label_release(thread->labels.label, &history->size_bytes);
		arrfree(thread->last_tag);
		lone_call_deinit(&thread->lone_call);
		free(thread->throttled_cgroup);
		free(thread);
	}
	wake_log_deinit(&history->wakes);
	request_log_deinit(&history->requests);
	map_free(history->exited);
	wait_sites_free(history->sites);
	free(history->threads);
	free(history->successors);
	free(history);
}

static uint64_t pid_and_tid(const struct history *history, thread_id id)
{
	const struct thread *thread = catalog_thread(history->catalog, id);
	return (uint64_t)thread->pid << 32 | thread->tid;
}

/* The id under which the thread's state is now, after any execs. */
static thread_id latest_id(const struct history *history, thread_id id)
{
	thread_id latest = id;
	while (history->successors[latest])
		latest = history->successors[latest];
	if (latest != id)
		history->successors[id] = latest;
	return latest;
}

/* A new thread id takes over the state of one that had its pid and tid and has ended, as happens at an exec. */
static struct thread_state *state_of(struct history *history, thread_id id)
{
	id = latest_id(history, id);
	if (history->threads[id])
		return history->threads[id];
	uint64_t key = pid_and_tid(history, id);
	thread_id earlier = map_get(history->exited, key);
	if (!earlier)
		return history->threads[id] = NEW(struct thread_state);
	map_remove(history->exited, key);
	history->successors[earlier] = id;
	return history->threads[id] = TAKE(history->threads[earlier]);
}

static struct path_peer peer_of(const struct history *history, thread_id peer, uint32_t outside_pid)
{
	const struct thread *thread = catalog_thread(history->catalog, peer);
	return (struct path_peer){ peer, thread->pid ?: outside_pid, peer && !thread->pid };
}

/* The async track that the thread was working for. A wait that began before a request was resumed is not for it. */
static const struct track *async_track_during(const struct thread_state *thread, const struct track *track,
                                              const struct recorded_wait *wait)
{
	return wait && wait->blocked.start_ns < thread->resume_ns ? NULL : current_async_track(track);
}

static void add_interval(struct history *history, struct thread_state *thread, const struct track *track,
                         const struct event *event, struct recorded_wait *wait)
{
	struct thread_interval interval = { .end_ns = event->time_ns,
		                            .weight = wait ? event->weight : event->duration_ns,
		                            .stack = event->stack,
		                            .thread = event->thread,
		                            .span = label_cache_take(&thread->labels, track,
		                                                     async_track_during(thread, track, wait),
		                                                     &history->size_bytes),
		                            .wait = wait,
		                            .is_in_kernel = !wait && event->flags & EVENT_FLAG_KERNEL };
	arrput(thread->history.intervals, interval);
	history->size_bytes += interval_bytes(&interval);
}

static void add_sample(struct history *history, struct thread_state *thread, const struct track *track,
                       const struct event *event)
{
	add_interval(history, thread, track, event, NULL);
	history->sample_count++;
	thread->history.sample_ns = event->duration_ns;
	thread->last_stack = event->stack;
	thread->cpu_ns += event->duration_ns;
	if (thread->cpu_ns > RETRY_CPU_LIMIT_NS)
		thread->retrying_since_ns = 0;
}

/* Gives the waits that timed out the waker of `last`, which retried them. */
static void join_retried_waits(struct thread_state *thread, const struct recorded_wait *last)
{
	ARRAY(struct thread_interval) intervals = thread->history.intervals;
	for (ptrdiff_t i = arrlen(intervals) - 1; i >= 0 && intervals[i].end_ns >= thread->retrying_since_ns; i--) {
		struct recorded_wait *wait = intervals[i].wait;
		if (!wait || wait->activity == ACTIVITY_RUNQUEUE)
			continue;
		wait->activity = last->activity;
		wait->waker = last->waker;
		wait->waker_stack = last->waker_stack;
		wait->lock_address = wait->lock_address ?: last->lock_address;
	}
}

/* A wait that is clipped at the end of a segment goes on in the next, just as if it had timed out and been retried. */
static bool may_be_retried(const struct event *event)
{
	return event->wait_kind == WAIT_SLEEP || event->flags & (EVENT_FLAG_TIMED_OUT | EVENT_FLAG_CLIPPED);
}

static bool is_retry_of_last_wait(const struct thread_state *thread, const struct recorded_wait *wait)
{
	const struct wait_site *last = &thread->blocked_site;
	bool is_same_lock = last->type == SITE_LOCK && wait->site.type == SITE_LOCK && last->is_in_condition_variable &&
	                    last->innermost_calls == wait->site.innermost_calls;
	return thread->retrying_since_ns && (last->user_stack == wait->site.user_stack || is_same_lock ||
	                                     (thread->clipped_ns && thread->clipped_ns == wait->blocked.start_ns));
}

/* Relates a wait to the thread's last one, and makes it the last. */
static void follow_retries(struct thread_state *thread, const struct event *event, struct recorded_wait *wait)
{
	bool is_retry = is_retry_of_last_wait(thread, wait);
	if (!is_retry)
		thread->first_try_start_ns = wait->blocked.start_ns;
	wait->earlier_tries_ns = wait->blocked.start_ns - MIN(thread->first_try_start_ns, wait->blocked.start_ns);
	if (is_retry && wait->waker.thread)
		join_retried_waits(thread, wait);
	if (wait->waker.thread || !may_be_retried(event))
		thread->retrying_since_ns = 0;
	else if (!is_retry)
		thread->retrying_since_ns = MAX(event->time_ns, 1);
	wait->previous_user_stack = thread->blocked_site.user_stack;
	wait->last_stack = is_retry ? 0 : thread->last_stack;
	thread->clipped_ns = event->flags & EVENT_FLAG_CLIPPED ? event->time_ns : 0;
	thread->blocked_site = wait->site;
	thread->last_stack = 0;
	thread->cpu_ns = 0;
}

static void describe_blocking(struct history *history, struct thread_state *thread, const struct event *event,
                              struct recorded_wait *wait)
{
	wait->site = wait_site_of(history->sites, event->stack);
	/* The recorder calls any futex wait that timed out a sleep. */
	if (wait->activity == ACTIVITY_SLEEP && wait->site.type == SITE_LOCK)
		wait->activity = ACTIVITY_LOCK;
	wait->object = event->text && *event->text ? copy_string(event->text) : NULL;
	wait->lock_address = event->id;
	if (wait_has_trusted_waker(event)) {
		bool needs_wake_event = !event->peer && event->wait_kind == WAIT_LOCK;
		wait->waker = peer_of(history, needs_wake_event ? thread->waker : event->peer, event->peer_pid);
		wait->waker_stack = wait->waker.thread == thread->waker ? thread->waker_stack : 0;
	}
	follow_retries(thread, event, wait);
	if (!wait->waker.thread)
		return;
	/* This may be the first sign of the waker since an exec, and then links it to its earlier history. */
	const struct thread_state *waker = state_of(history, wait->waker.thread);
	wait->waker_arrival_ns = waker->history.progress.newest_arrival_ns;
	struct logged_wake wake = { wait->blocked.end_ns, thread->first_try_start_ns, wait->waker, wait->waker_stack,
		                    event->thread };
	uint32_t pid = catalog_thread(history->catalog, event->thread)->pid;
	if (wait->lock_address)
		wake_log_add(&history->wakes, futex_key_of(pid, wait->lock_address, wait->site), wake);
	if (waker->history.has_resumed)
		wake_log_add(&history->wakes, waker_key_of(wait->waker.thread), wake);
}

static void add_wait(struct history *history, struct thread_state *thread, const struct track *track,
                     const struct event *event)
{
	struct recorded_wait *wait = NEW(struct recorded_wait);
	*wait = (struct recorded_wait){ .blocked = blocked_part(event),
		                        .activity = blocked_activity(event),
		                        .is_exact = wait_is_exact(event) };
	if (thread->cpu_holder_ns == event->time_ns) {
		wait->cpu_holder = thread->cpu_holder;
		wait->throttled_cgroup = TAKE(thread->throttled_cgroup);
	}
	if (wait->activity != ACTIVITY_RUNQUEUE) {
		describe_blocking(history, thread, event, wait);
		if (wait->activity == ACTIVITY_IO || wait->site.type == SITE_POLL)
			wait->call = awaited_call_create(&thread->lone_call, async_track_during(thread, track, wait),
			                                 wait->blocked);
		thread->waker = thread->waker_stack = 0;
	}
	add_interval(history, thread, track, event, wait);
	if (!arrlast(thread->history.intervals).span && thread->last_name && wait->activity != ACTIVITY_RUNQUEUE)
		wait->last_span =
			shared_label_create((struct span_label){ .name = thread->last_name, .tag = thread->last_tag },
		                            &history->size_bytes);
}

static void note_cpu_holder(struct history *history, struct thread_state *thread, const struct event *event)
{
	free(thread->throttled_cgroup);
	thread->throttled_cgroup = event->flags & EVENT_FLAG_THROTTLED ? copy_string(event->text ?: "") : NULL;
	thread->cpu_holder = peer_of(history, event->peer, event->peer_pid);
	thread->cpu_holder_ns = event->time_ns;
}

void history_add(struct history *history, const struct track *track, const struct event *event, bool is_cpu_sample)
{
	struct thread_state *thread = state_of(history, event->thread);
	history->now_ns = event->time_ns;
	if (is_cpu_sample) {
		add_sample(history, thread, track, event);
	} else if (event->kind == EVENT_WAIT) {
		add_wait(history, thread, track, event);
	} else if (event->kind == EVENT_WAKE && event->peer) {
		struct thread_state *woken = state_of(history, event->peer);
		woken->waker = event->thread;
		woken->waker_stack = event->stack;
	} else if (event->kind == EVENT_ASYNC_RESUME) {
		thread->history.has_resumed = true;
	} else if (event->kind == EVENT_CPU_HOLDER) {
		note_cpu_holder(history, thread, event);
	} else if (event->kind == EVENT_THREAD_START) {
		thread->history.creator = peer_of(history, event->peer, event->peer_pid);
		thread->history.start_ns = event->time_ns;
		thread->last_name = thread->last_stack = 0;
	} else if (event->kind == EVENT_THREAD_EXIT) {
		thread->retrying_since_ns = 0;
		map_put(history->exited, pid_and_tid(history, event->thread), latest_id(history, event->thread));
	}
}

void history_add_to_carrier(struct history *history, const struct track *track, const struct event *event,
                            bool is_cpu_sample, thread_id carrier)
{
	struct thread_state *goroutine = state_of(history, event->thread);
	const struct thread_state *thread = state_of(history, carrier);
	/* The events that precede a wait in the kernel, and say more about it, name only the thread. */
	if (event->kind == EVENT_WAIT && goroutine != thread) {
		goroutine->waker = thread->waker;
		goroutine->waker_stack = thread->waker_stack;
		goroutine->cpu_holder = thread->cpu_holder;
		goroutine->cpu_holder_ns = thread->cpu_holder_ns;
		free(goroutine->throttled_cgroup);
		goroutine->throttled_cgroup = thread->throttled_cgroup ? copy_string(thread->throttled_cgroup) : NULL;
	}
	struct event on_carrier = *event;
	on_carrier.thread = carrier;
	history_add(history, track, &on_carrier, is_cpu_sample);
}

void history_set_lone_call(struct history *history, const struct open_span *open, bool is_open)
{
	lone_call_update(&state_of(history, open->span.thread)->lone_call, open, is_open);
}

void history_end_span(struct history *history, const struct track *track, const struct open_span *open)
{
	struct thread_state *thread = state_of(history, track->thread);
	const char *tag = open->span.tag ?: "";
	thread->last_name = open->span.name;
	if (open->span.flags & SPAN_ASYNC)
		thread->history.progress.work_end_ns = history->now_ns;
	arrsetlen(thread->last_tag, text_bytes(tag));
	memcpy(thread->last_tag, tag, text_bytes(tag));
	thread->retrying_since_ns = 0;
}

void history_take_up_request(struct history *history, thread_id id, uint64_t arrival_ns)
{
	struct thread_state *thread = state_of(history, id);
	thread->resume_ns = history->now_ns;
	thread->history.progress.newest_arrival_ns = MAX(thread->history.progress.newest_arrival_ns, arrival_ns);
}

bool history_may_retry(const struct history *history, thread_id id)
{
	const struct thread_state *thread = history->threads[latest_id(history, id)];
	return thread && thread->retrying_since_ns;
}

const struct thread_history *history_of(const struct history *history, thread_id id)
{
	static const struct thread_history empty;
	const struct thread_state *thread = history->threads[latest_id(history, id)];
	return thread ? &thread->history : &empty;
}

size_t history_first_after(const struct thread_history *thread, uint64_t time_ns)
{
	size_t low = 0;
	for (size_t high = arrlenu(thread->intervals); low < high;) {
		size_t middle = low + (high - low) / 2;
		if (thread->intervals[middle].end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t history_sample_count(const struct history *history)
{
	return history->sample_count;
}

const struct wake_log *history_wakes(const struct history *history)
{
	return &history->wakes;
}

struct request_log *history_requests(struct history *history)
{
	return &history->requests;
}

const struct logged_request *history_request(const struct history *history, struct call_reply reply)
{
	struct request_key key = { catalog_thread(history->catalog, reply.server)->pid, reply.request_id };
	return reply.server ? request_log_find(&history->requests, key) : NULL;
}

uint64_t history_dropped_until_ns(const struct history *history)
{
	return history->dropped_until_ns;
}

static size_t total_bytes(const struct history *history)
{
	return history->size_bytes + history->requests.size_bytes + history->wakes.count * sizeof(struct logged_wake);
}

bool history_has_grown(const struct history *history)
{
	/* Dropping visits every thread, so it is done less often if there are very many. */
	size_t growth_bytes = MAX(GROWTH_BYTES, MAX(history->size_after_drop_bytes / 2, history->thread_count * 16UL));
	return total_bytes(history) >= history->size_after_drop_bytes + growth_bytes;
}

void history_drop_before(struct history *history, uint64_t time_ns)
{
	time_ns = MIN(time_ns, history->now_ns + 1);
	history->dropped_until_ns = MAX(MIN(history->dropped_until_ns, history->now_ns), time_ns);
	for (thread_id id = 0; id < history->thread_count && time_ns; id++) {
		struct thread_state *thread = history->threads[id];
		size_t count = thread ? history_first_after(&thread->history, time_ns - 1) : 0;
		if (count)
			drop_intervals(history, &thread->history, count);
	}
	wake_log_drop_before(&history->wakes, time_ns);
	request_log_drop_before(&history->requests, time_ns);
	history->size_after_drop_bytes = total_bytes(history);
}

uint64_t history_excess_until_ns(const struct history *history)
{
	/* The history grows by half before the next drop, and must be within its limit then. */
	if (total_bytes(history) <= HISTORY_LIMIT_BYTES / 3 * 2 || history->dropped_until_ns > history->now_ns)
		return 0;
	return history->dropped_until_ns + (history->now_ns - history->dropped_until_ns) / 4 + 1;
}
