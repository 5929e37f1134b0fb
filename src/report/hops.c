#include "report/hops.h"

#include <inttypes.h>
#include <string.h>

#include "model/command_line.h"
#include "query/goroutines/goroutines.h"
#include "report/request_hops.h"
#include "report/wording.h"

static const struct cause_hop *next_hop(const struct cause *cause, const struct cause_hop *hop)
{
	return hop == &arrlast(cause->hops) ? NULL : hop + 1;
}

static char *describe_thread_and_process(const struct catalog *catalog, thread_id id)
{
	const struct thread *thread = catalog_thread(catalog, id);
	AUTO_FREE char *own = describe_thread(catalog, id);
	if (thread->pid == thread->tid)
		return format_string("process %s", own);
	const char *name = process_name(catalog, id);
	return name ? format_string("%s%s of process %s (%" PRIu32 ")", thread_noun(catalog, id), own, name,
	                            thread->pid)
	            : format_string("%s%s of process %" PRIu32, thread_noun(catalog, id), own, thread->pid);
}

static char *describe_peer(const struct catalog *catalog, struct path_peer peer)
{
	const char *name = catalog_thread_name(catalog, peer.thread);
	if (!peer.is_outside)
		return describe_thread_and_process(catalog, peer.thread);
	return peer.pid ? format_string("%s (pid %" PRIu32 ")", name, peer.pid) : copy_string(name);
}

static bool was_idle(const struct path_hop *hop)
{
	return is_idle_wait(hop->span, hop->site);
}

static bool is_goroutine(const struct catalog *catalog, const struct path_hop *hop)
{
	return thread_is_goroutine(catalog_thread(catalog, hop->thread));
}

static bool is_taker(const struct cause_hop *hop)
{
	return hop && (hop->hop.role == ROLE_TAKER || hop->hop.role == ROLE_LIKELY_TAKER);
}

/* The suspension of a request or a call, unless it went to the call. */
static char *describe_request_queue(const struct catalog *catalog, const struct cause *cause,
                                    const struct cause_hop *hop)
{
	const struct cause_hop *next = next_hop(cause, hop);
	if (!next && (hop->hop.has_unknown_reason || cause->has_scattered_roots))
		return copy_string(hop->hop.call.name            ? "waiting for a reply"
		                   : hop->hop.has_unknown_reason ? "suspended"
		                                                 : "queued or suspended");
	if (!next)
		return copy_string("not being worked on");
	const char *thread = catalog_thread_name(catalog, next->hop.thread);
	if (!is_taker(next))
		return format_string("waiting for thread %s", thread);
	if (hop->hop.has_unknown_reason && was_idle(&next->hop))
		return copy_string("suspended");
	return format_string("queued for thread %s%s", thread, hop->hop.call.name ? ", after a reply had arrived" : "");
}

static char *describe_queue(const struct catalog *catalog, const struct cause *cause, const struct cause_hop *hop)
{
	const struct cause_hop *taker = next_hop(cause, hop);
	if (hop->hop.span.is_request || hop->hop.call.name || hop != cause->hops)
		return describe_request_queue(catalog, cause, hop);
	if (!is_taker(taker) || was_idle(&taker->hop) || taker->hop.activity == ACTIVITY_RUNQUEUE)
		return format_string("not being worked on, in span %s", cause->idle_span);
	return format_string("queued for thread %s, in span %s", catalog_thread_name(catalog, taker->hop.thread),
	                     cause->idle_span);
}

char *describe_hop_state(const struct catalog *catalog, const struct cause *cause, const struct cause_hop *hop)
{
	const struct path_hop *state = &hop->hop;
	const struct cause_hop *next = next_hop(cause, hop);
	if (next && (next->hop.role == ROLE_SERVER || hop_is_call(&next->hop)))
		return describe_wait_for_call(catalog, next);
	if (state->is_queue)
		return describe_queue(catalog, cause, hop);
	if (state->is_unsampled)
		return copy_string("not sampled meanwhile");
	const struct runtime_state *runtime = cause_hop_runtime_state(catalog, hop);
	AUTO_FREE char *object = state->object ? format_string(" on %s", state->object) : copy_string("");
	if (runtime)
		return format_string("%s%s", runtime->phrase,
		                     state->object && strstr(runtime->phrase, state->object) ? "" : object);
	bool is_lock = state->activity == ACTIVITY_LOCK && state->site != SITE_CONDITION;
	if (next && !(is_lock && (state->site == SITE_LOCK || state->object))) {
		const struct thread *awaited = catalog_thread(catalog, next->hop.thread);
		if (thread_is_goroutine(awaited))
			return format_string("waiting for another goroutine%s", object);
		bool is_elsewhere = awaited->pid != catalog_thread(catalog, state->thread)->pid;
		return format_string("waiting for %s %s%s",
		                     is_elsewhere && awaited->pid == awaited->tid ? "process" : "thread",
		                     catalog_string(catalog, awaited->name), object);
	}
	if (state->activity == ACTIVITY_LOCK && !is_lock && is_goroutine(catalog, state))
		return format_string("waiting%s", object);
	if (state->activity == ACTIVITY_LOCK && !is_lock)
		return copy_string("waiting for another thread");
	return format_string("%s%s", activity_phrase(state->activity), object);
}

PRINTF_LIKE(3) static void add_line(ARRAY(struct path_line) *lines, bool is_hop, const char *format, ...)
{
	struct path_line line = { FORMAT_ARGUMENTS(format), is_hop };
	arrput(*lines, line);
}

static char *describe_label(const struct catalog *catalog, struct span_label label)
{
	AUTO_FREE char *tag = label.tag ? shorten_detail(label.tag) : NULL;
	return format_string("span %s%s%s", catalog_string(catalog, label.name), tag ? ", tagged " : "", tag ?: "");
}

static void describe_outside_waker(const struct catalog *catalog, const struct cause *cause, struct path_peer waker,
                                   ARRAY(struct path_line) *lines)
{
	AUTO_FREE char *who = describe_peer(catalog, waker);
	add_line(lines, true, "%s ended that wait, and was not recorded", who);
	if (cause->record_command)
		add_line(lines, false, "to record it too: %s", cause->record_command);
}

static void describe_lack_of_cpu(const struct catalog *catalog, const struct cause_hop *hop,
                                 ARRAY(struct path_line) *lines)
{
	struct path_peer holder = hop->hop.cpu_holder;
	if (hop->hop.throttled_cgroup) {
		add_line(lines, true, "the cgroup %s had used up its CPU quota", hop->hop.throttled_cgroup);
	} else if (holder.thread) {
		AUTO_FREE char *who = describe_peer(catalog, holder);
		AUTO_FREE char *path = describe_call_path(&hop->cpu_holder_path, false, CALL_PATH_COLUMNS);
		bool has_path = hop->cpu_holder_path.names;
		add_line(lines, true, "%s had the CPU%s%s", who, has_path ? ", and was in " : "", has_path ? path : "");
	} else {
		add_line(lines, false, "ready to run, but %s",
		         is_goroutine(catalog, &hop->hop) ? "it had no thread, or its thread had no CPU"
		                                          : "preempted or throttled");
	}
}

static void describe_cpu_wait(const struct catalog *catalog, const struct cause_hop *hop,
                              ARRAY(struct path_line) *lines)
{
	AUTO_FREE char *who = hop->hop.cpu_holder.thread ? describe_peer(catalog, hop->hop.cpu_holder) : NULL;
	AUTO_FREE char *why = who ? format_string(", which %s had", who) : NULL;
	if (!why && hop->hop.throttled_cgroup)
		why = format_string(", as the cgroup %s had used up its quota", hop->hop.throttled_cgroup);
	add_line(lines, false, "for %s of the excess, that work was waiting for a CPU%s",
	         format_duration(hop->cpu_wait_ns).text, why ?: "");
}

static void describe_last_work(const struct catalog *catalog, const struct cause_hop *hop, bool is_root,
                               ARRAY(struct path_line) *lines)
{
	if (hop->hop.last_span.name) {
		AUTO_FREE char *span = describe_label(catalog, hop->hop.last_span);
		add_line(lines, false, "in no span; it last ran %s", span);
	} else if (is_root && was_idle(&hop->hop) && hop->last_path.names) {
		AUTO_FREE char *path = describe_call_path(&hop->last_path, false, CALL_PATH_COLUMNS);
		add_line(lines, false, "it last ran %s", path);
	}
}

/* The details that a hop has if it lies in a call, or comes after a suspension of unknown length. */
static void describe_call_details(const struct catalog *catalog, const struct cause *cause, const struct cause_hop *hop,
                                  ARRAY(struct path_line) *lines)
{
	const struct cause_hop *next = next_hop(cause, hop);
	if (hop->hop.call.name && !(next && hop_is_call(&next->hop))) {
		AUTO_FREE char *call = describe_call(catalog, hop->hop.call);
		add_line(lines, false, "in %s", call);
	}
	if (next && next->hop.role == ROLE_LIKELY_TAKER)
		add_line(lines, false, "it was awaiting something before that, and may have been ready only later");
}

static void describe_queued_request(const struct catalog *catalog, const struct cause *cause,
                                    const struct cause_hop *hop, ARRAY(struct path_line) *lines)
{
	thread_id thread = hop->hop.thread;
	AUTO_FREE char *state = describe_hop_state(catalog, cause, hop);
	AUTO_FREE char *sentence = describe_request(catalog, hop, state);
	add_line(lines, true, "in process %s (%" PRIu32 "), %s",
	         process_name(catalog, thread) ?: catalog_thread_name(catalog, thread),
	         catalog_thread(catalog, thread)->pid, sentence);
}

static void describe_call_root(const struct catalog *catalog, const struct cause *cause, const struct cause_hop *root,
                               ARRAY(struct path_line) *lines)
{
	AUTO_FREE char *call = describe_call(catalog, root->hop.span);
	add_line(lines, true, "%s%s%s%s", call, root->has_other_tags ? ", and others" : "",
	         root->hop.object ? ", on " : "", root->hop.object ?: "");
	AUTO_FREE char *sender = root->hop.waker.thread ? describe_peer(catalog, root->hop.waker) : NULL;
	if (root->hop.role == ROLE_TRANSIT)
		add_line(lines, false,
		         "the time lies outside the server's request: the data was on its way, or its sender had lost "
		         "the CPU");
	else if (root->hop.waker.is_outside)
		add_line(lines, false, "%s sent the reply, and was not recorded", sender);
	else if (sender)
		add_line(lines, false, "%s sent the reply, but its request was not timed", sender);
	else if (root->hop.is_unanswered)
		add_line(lines, false,
		         "no reply was seen, as when a call is cancelled or still open, so its server is not known");
	else
		add_line(lines, false,
		         "no recorded request served it: if its server is on this machine, add that pid to -p");
	if (cause->record_command)
		add_line(lines, false, "to record it too: %s", cause->record_command);
}

static void describe_awaited(const struct catalog *catalog, const struct cause *cause, const struct cause_hop *hop,
                             ARRAY(struct path_line) *lines)
{
	const struct path_hop *state = &hop->hop;
	AUTO_FREE char *who = describe_thread_and_process(catalog, state->thread);
	AUTO_FREE char *what = describe_hop_state(catalog, cause, hop);
	AUTO_FREE char *path = describe_call_path(&hop->path, state->activity != ACTIVITY_RUNQUEUE, CALL_PATH_COLUMNS);
	const char *preposition = hop->is_remainder ? " elsewhere in " : " in ";
	if (state->is_unsampled)
		preposition = ", and ended the wait in ";
	const struct runtime_state *wait = cause_hop_runtime_state(catalog, hop - 1);
	/* A thread that waits in the same state has only passed the lock on. */
	bool is_holder = wait && wait->awaited_phrase && wait != cause_hop_runtime_state(catalog, hop);
	AUTO_FREE char *role = is_holder ? format_string(" %s, and", wait->awaited_phrase) : NULL;
	add_line(lines, true, "%s%s was %s%s%s%s", who, role ?: "", what, hop->path.names ? preposition : "",
	         hop->path.names ? path : "", hop->is_rough && !state->is_unsampled ? ", going by few samples" : "");
	if (state->span.name) {
		AUTO_FREE char *span = describe_label(catalog, state->span);
		add_line(lines, false, "in %s%s", span, hop->has_other_tags ? ", and others" : "");
	}
	if (hop->cpu_wait_ns)
		describe_cpu_wait(catalog, hop, lines);
	describe_last_work(catalog, hop, !next_hop(cause, hop), lines);
	const struct thread *thread = catalog_thread(catalog, state->thread);
	/* A request's tag says more than its server's command line. */
	if (!state->span.is_request && thread->command_line &&
	    thread->command_line != catalog_thread(catalog, hop[-1].hop.thread)->command_line) {
		AUTO_FREE char *command_line =
			command_line_shorten(catalog_string(catalog, thread->command_line), DETAIL_COLUMNS);
		add_line(lines, false, "command line: %s", command_line);
	}
}

static void describe_path_end(const struct catalog *catalog, const struct cause *cause, ARRAY(struct path_line) *lines)
{
	const struct cause_hop *root = &arrlast(cause->hops);
	if (hop_is_call(&root->hop)) {
		describe_call_root(catalog, cause, root, lines);
	} else if (root->hop.has_unknown_reason) {
		add_line(lines, false,
		         "the recording does not show what it awaited, such as a timer, a lock of the language's "
		         "runtime or the client%s",
		         catalog_has_go_code(catalog) ? " (in Go, --runtime-spans shows it)" : "");
	} else if (root->hop.activity == ACTIVITY_RUNQUEUE) {
		describe_lack_of_cpu(catalog, root, lines);
	} else if (root->hop.waker.is_outside) {
		describe_outside_waker(catalog, cause, root->hop.waker, lines);
	} else if (cause->has_scattered_roots) {
		add_line(lines, false,
		         "no single root stands out: the time is spread over several threads or functions");
	} else if (root->hop.waker.thread) {
		AUTO_FREE char *who = describe_peer(catalog, root->hop.waker);
		add_line(lines, false,
		         "%s ended that wait, but the recording does not show who was in the way until then", who);
	} else if (root->hop.activity == ACTIVITY_LOCK && is_goroutine(catalog, &root->hop)) {
		add_line(lines, false, "no goroutine was seen to end that wait: %s",
		         cause->is_lower_bound ? "it may still go on" : "a timer may have done so");
	} else if (root->hop.activity == ACTIVITY_LOCK) {
		add_line(lines, false, "no thread was seen to release it: %s",
		         cause->is_lower_bound ? "it may still be held" : "the wait may have timed out");
	}
}

ARRAY(struct path_line) describe_path(const struct catalog *catalog, const struct cause *cause)
{
	ARRAY(struct path_line) lines = NULL;
	FOR_EACH(hop, cause->hops) {
		if (hop > cause->hops && hop->hop.is_queue)
			describe_queued_request(catalog, cause, hop, &lines);
		else if (hop > cause->hops && !hop_is_call(&hop->hop))
			describe_awaited(catalog, cause, hop, &lines);
		describe_call_details(catalog, cause, hop, &lines);
	}
	describe_path_end(catalog, cause, &lines);
	return lines;
}

void path_lines_free(ARRAY(struct path_line) lines)
{
	FOR_EACH(line, lines)
		free(line->text);
	arrfree(lines);
}

static void write_text_if_any(struct json *json, const char *key, const char *text)
{
	if (text && *text)
		json_string(json, key, text);
}

/* Opens an object for the peer. */
static void begin_peer(struct json *json, const char *key, const struct catalog *catalog, struct path_peer peer)
{
	json_begin_object(json, key);
	json_string(json, "thread", catalog_thread_name(catalog, peer.thread));
	json_unsigned(json, "pid", peer.pid);
}

static void write_peers(struct json *json, const struct catalog *catalog, const struct cause *cause,
                        const struct cause_hop *hop)
{
	struct path_peer waker = hop->hop.waker, holder = hop->hop.cpu_holder;
	if (waker.is_outside) {
		begin_peer(json, "outside_waker", catalog, waker);
		write_text_if_any(json, "record_command", next_hop(cause, hop) ? NULL : cause->record_command);
		json_end_object(json);
	}
	if (holder.thread) {
		begin_peer(json, "cpu_holder", catalog, holder);
		json_bool(json, "outside", holder.is_outside);
		write_call_path_json(json, "stack", &hop->cpu_holder_path);
		json_end_object(json);
	}
	write_text_if_any(json, "throttled_cgroup", hop->hop.throttled_cgroup);
}

static void write_hop(struct json *json, const struct catalog *catalog, const struct cause *cause,
                      const struct cause_hop *hop)
{
	const struct path_hop *state = &hop->hop;
	const struct thread *thread = catalog_thread(catalog, state->thread);
	json_begin_object(json, NULL);
	json_unsigned(json, "pid", thread->pid);
	write_tid_json(json, thread);
	json_string(json, "thread", catalog_string(catalog, thread->name));
	json_string(json, "process", process_name(catalog, state->thread));
	write_text_if_any(json, "command_line", catalog_string(catalog, thread->command_line));
	json_string(json, "kind", activity_names[state->activity]);
	write_call_path_json(json, "stack", &hop->path);
	json_string(json, "call", hop->path.call);
	write_source_json(json, &hop->path);
	const struct runtime_state *runtime = cause_hop_runtime_state(catalog, hop);
	write_text_if_any(json, "runtime_state", runtime ? runtime->key : NULL);
	write_text_if_any(json, "span", catalog_string(catalog, state->span.name));
	write_text_if_any(json, "tag", state->span.tag);
	if (hop->has_other_tags)
		json_bool(json, "other_tags", true);
	write_text_if_any(json, "call_span", catalog_string(catalog, state->call.name));
	write_text_if_any(json, "call_tag", state->call.tag);
	write_text_if_any(json, "role", hop > cause->hops ? hop_role_name(state->role) : NULL);
	if (state->is_queue)
		json_bool(json, "suspended", true);
	write_text_if_any(json, "last_span", catalog_string(catalog, state->last_span.name));
	write_text_if_any(json, "last_tag", state->last_span.tag);
	if (hop->last_path.names)
		write_call_path_json(json, "last_stack", &hop->last_path);
	write_text_if_any(json, "object", state->object);
	if (hop->cpu_wait_ns)
		json_unsigned(json, "runqueue_ns", hop->cpu_wait_ns);
	write_peers(json, catalog, cause, hop);
	if (hop->is_remainder)
		json_bool(json, "remainder", true);
	if (hop->is_rough || state->is_unsampled)
		json_bool(json, "rough", true);
	json_end_object(json);
}

void write_hops_json(struct json *json, const char *key, const struct catalog *catalog, const struct cause *cause)
{
	json_begin_array(json, key);
	FOR_EACH(hop, cause->hops)
		write_hop(json, catalog, cause, hop);
	json_end_array(json);
}
