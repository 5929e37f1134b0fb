/*
 * The part of --span-func for Go functions. The entry point is handle_go_probe().
 *
 * A goroutine changes threads, and its stack can move. So a call in Go is an async span, whose id is a hash of what
 * stays the same: the goroutine, and the call's position. A position is the call's depth (its distance in bytes from
 * the top of the stack) above the 16 bits of its span number, so an inner call has a greater position than an outer
 * one. Each record also has the goroutine's id, by which a reader nests the calls and gives them their samples.
 *
 * A return ends its span without needing any state. But a recovered panic and runtime.Goexit() leave calls without
 * returning, so each goroutine also has a list of its open calls.
 */
#pragma once

#include "bpf/function_arguments.h"

/* The most calls that one probe hit closes. */
#define GO_CLOSE_LIMIT 65536

/* How many calls of Go functions were left out because the goroutine register held no goroutine. */
__u64 calls_without_goroutine;

struct go_call_key {
	/* program_of() the process. */
	__u64 program;
	__u64 goroutine;
	/* 0 for the head of the goroutine's list. */
	__u64 position;
};

struct go_call {
	/* The position of the next open call further out, or 0. The head has the position of the innermost call. */
	__u64 next_position;
	/* As in struct span_record. */
	__u64 pair_id;
};

/*
 * Nothing reports the calls that are open when a process exits, so the kernel evicts the entries that were used least
 * recently. A call whose entry is evicted still ends when it returns.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct go_call_key);
	__type(value, struct go_call);
} go_calls SEC(".maps");

/* The context of close_go_call(), for one hit of a probe. */
struct go_hit {
	struct span_counters *counters;
	struct span_record *record;
	/* `position` is that of the innermost open call, or 0 if there is none. */
	struct go_call_key key;
	/* The calls from this position inwards are over, and `edge` is the enum span_record_edge that closes them. */
	__u64 limit;
	__u64 edge;
};

static __always_inline void fill_go_edge(struct go_hit *hit, __u64 position, enum span_record_edge edge)
{
	struct span_record *record = hit->record;
	record->async_id = (hit->key.goroutine ^ position * 0x9e3779b97f4a7c15) | 1;
	record->span = position;
	record->edge = edge;
}

static __always_inline void send_go_edge(struct go_hit *hit, __u64 position, enum span_record_edge edge)
{
	fill_go_edge(hit, position, edge);
	send_edge(hit->counters, hit->record, sizeof(*hit->record));
}

/* Removes the innermost open call from the list, and puts its pair into the record. */
static __always_inline void pop_go_call(struct go_hit *hit)
{
	const struct go_call *entry = bpf_map_lookup_elem(&go_calls, &hit->key);
	__u64 next_position = entry ? entry->next_position : unknown_zero;
	hit->record->pair_id = entry ? entry->pair_id : unknown_zero;
	bpf_map_delete_elem(&go_calls, &hit->key);
	hit->key.position = next_position;
}

/* A bpf_loop() callback that closes the innermost open call if it is over. */
static __attribute__((unused)) long close_go_call(__attribute__((unused)) __u32 turn, struct go_hit *hit)
{
	if (hit->key.position < hit->limit)
		return 1;
	__u64 position = hit->key.position;
	pop_go_call(hit);
	send_go_edge(hit, position, hit->edge);
	return 0;
}

/* Reads the head of the goroutine's list, and closes the calls from `limit` inwards. */
static __always_inline void close_go_calls(struct go_hit *hit, __u64 limit, enum span_record_edge edge)
{
	const struct go_call *head = bpf_map_lookup_elem(&go_calls, &hit->key);
	hit->key.position = head ? head->next_position : unknown_zero;
	hit->limit = limit;
	hit->edge = edge;
	bpf_loop(GO_CLOSE_LIMIT, close_go_call, hit, 0);
	hit->record->pair_id = 0;
}

/* Writes the head of the goroutine's list, after close_go_calls() has read it. */
static __always_inline void store_go_head(struct go_hit *hit)
{
	__u64 position = hit->key.position;
	hit->key.position = 0;
	if (position)
		store_entry(&go_calls, &hit->key, &(struct go_call){ .next_position = position });
	else
		bpf_map_delete_elem(&go_calls, &hit->key);
}

static __always_inline void begin_go_call(struct go_hit *hit, __u64 position, __u32 site,
                                          struct tagged_call_record *scratch)
{
	close_go_calls(hit, position + 1, EDGE_ABANDONED);
	__u64 outer_position = hit->key.position;
	/*
	 * One call can hit its entry probe again: a loop may start there, and a signal may make the thread repeat the
	 * probed instruction.
	 */
	if (outer_position != position) {
		hit->key.position = position;
		fill_go_edge(hit, position, EDGE_BEGIN);
		send_call_begin(site, hit->counters, hit->record, scratch);
		store_entry(&go_calls, &hit->key, &(struct go_call){ outer_position, hit->record->pair_id });
	}
	store_go_head(hit);
}

static __always_inline void end_go_call(struct go_hit *hit, __u64 position)
{
	close_go_calls(hit, position + 1, EDGE_ABANDONED);
	if (hit->key.position == position)
		pop_go_call(hit);
	send_go_edge(hit, position, EDGE_END);
	store_go_head(hit);
}

/*
 * Ends the calls that the runtime is about to leave. A goroutine that exits is itself running, and all its
 * calls end. In runtime.recovery() the thread is on its system stack, and the goroutine's saved stack pointer is that
 * of the function which recovered the panic.
 */
static __always_inline void end_unwound_go_calls(struct go_hit *hit)
{
	const struct user_memory memory = { 0 };
	__u64 running_g = hit->key.goroutine, depth_bytes = 1;
	__u64 goroutine = current_goroutine(&memory, READ_GOROUTINE_MEMBER(&memory, running_g, m));
	if (goroutine != running_g)
		depth_bytes = READ_GOROUTINE_MEMBER(&memory, goroutine, stack_end) -
		              READ_GOROUTINE_MEMBER(&memory, goroutine, saved_sp);
	hit->key.goroutine = goroutine;
	hit->record->goroutine = read_goroutine_id(goroutine);
	close_go_calls(hit, depth_bytes << 16, EDGE_END);
	store_go_head(hit);
}

/* `record` has its header filled in. `scratch` is for send_call_begin(). */
static __always_inline void handle_go_probe(struct task_struct *task, struct span_counters *counters,
                                            struct span_record *record, const struct probed_call *call,
                                            struct tagged_call_record *scratch)
{
	struct go_hit hit = { .counters = counters, .record = record, .key.goroutine = call->goroutine };
	hit.key.program = program_of(task);
	if (call->cookie.flags & AT_CATCH) {
		end_unwound_go_calls(&hit);
		return;
	}
	struct stack_range stack = go_stack_of(&(struct user_memory){ 0 }, call->goroutine);
	if (call->sp < stack.start || call->sp > stack.end) {
		__sync_fetch_and_add(&calls_without_goroutine, 1);
		count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_STATED, 1);
		return;
	}
	__u64 position = (stack.end - call->sp) << 16 | call->cookie.subject;
	if (call->cookie.flags & AT_ENTRY)
		begin_go_call(&hit, position, call->cookie.site, scratch);
	if (call->cookie.flags & AT_RETURN)
		end_go_call(&hit, position);
}
