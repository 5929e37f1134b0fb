/*
 * The part of --span-func that reads the arguments at a function's entry: for the tag of a span, and for pairs.
 *
 * A pair makes an async span from the entry of one function to the entry of another, on any thread of the process. An
 * argument that has the same value in both calls is the span's key. Programs reuse such values at once, so each span
 * gets an id of its own, which `open_pairs` holds under the key.
 */
#pragma once

#include "bpf/probe_arguments.h"
#include "bpf/span_edges.h"

/* The sites by their numbers, which the recorder puts into cookies. Number 0 is not used. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct function_site);
} function_sites SEC(".maps");

struct open_pair_key {
	/* program_of() the process. */
	__u64 program;
	__u64 rule;
	__u64 argument;
};

/* The async id of each open span. Nothing is evicted, because a span that lost its end would look like a hang. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct open_pair_key);
	__type(value, __u64);
} open_pairs SEC(".maps");

/* How many spans of pairs were left out because `open_pairs` was full. */
__u64 pairs_over_limit;

/* Sends the record, with a tag if `tag` has one. Returns whether the ring had room. */
static __always_inline bool send_with_tag(struct task_struct *task, struct span_counters *counters,
                                          struct tagged_call_record *record, const struct tag_location *tag)
{
	__u64 size_bytes = sizeof(record->span);
	if (tag->value.size_bytes)
		size_bytes += read_tag_part(task, tag, &record->part);
	barrier_var(size_bytes);
	return size_bytes <= sizeof(*record) && send_edge(counters, &record->span, size_bytes);
}

/* Closes the span with this key, if one is open. If two threads try at once, only one of them deletes the entry. */
static __always_inline void close_pair(struct span_counters *counters, struct span_record *record,
                                       const struct open_pair_key *key, enum span_record_edge edge)
{
	__u64 *id = bpf_map_lookup_elem(&open_pairs, key);
	if (!id)
		return;
	record->async_id = *id;
	record->span = key->rule;
	record->edge = edge;
	if (bpf_map_delete_elem(&open_pairs, key) == 0)
		send_edge(counters, record, sizeof(*record));
}

/*
 * Ends and begins the pairs of a site. `record` has its header filled in, and its `async_id` becomes that of the span
 * that was begun, or 0. It is a global function, so that it is verified only once.
 */
__noinline int handle_pairs(__u32 number, struct span_counters *counters, struct tagged_call_record *record)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct function_site *site = bpf_map_lookup_elem(&function_sites, &number);
	if (!site || !counters || !record)
		return 0;
	struct open_pair_key key = { .program = program_of(task) };
	record->span.header.type = RECORD_FUNCTION_PAIR;
	if (site->ended_pair.key.size_bytes) {
		key.rule = site->ended_pair.rule;
		key.argument = read_operand(task, &site->ended_pair.key);
		close_pair(counters, &record->span, &key, EDGE_END);
	}
	record->span.async_id = 0;
	if (!site->begun_pair.key.size_bytes)
		return 0;

	key.rule = site->begun_pair.rule;
	key.argument = read_operand(task, &site->begun_pair.key);
	close_pair(counters, &record->span, &key, EDGE_ABANDONED);
	__u64 id = (record->span.header.time_ns * 0xff51afd7ed558ccd ^ (__u64)task->pid * 0x9e3779b97f4a7c15) | 1;
	int error = store_entry(&open_pairs, &key, &id);
	if (error) {
		__sync_fetch_and_add(&pairs_over_limit, error == -E2BIG);
		lose_whole_span(error);
		record->span.async_id = 0;
		return 0;
	}
	record->span.async_id = id;
	record->span.span = key.rule;
	record->span.edge = EDGE_BEGIN;
	if (send_with_tag(task, counters, record, &site->pair_tag))
		return 0;
	/* The span's end will not be sent either. */
	bpf_map_delete_elem(&open_pairs, &key);
	count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_FULL_RING, 1);
	counters->lost_count++;
	record->span.async_id = 0;
	return 0;
}

/* Sends the begin of a call with the tag of a site, and returns whether the ring had room. */
__noinline int send_tagged_call(__u32 number, struct span_counters *counters, struct tagged_call_record *record)
{
	const struct function_site *site = bpf_map_lookup_elem(&function_sites, &number);
	return site && counters && record &&
	       send_with_tag(bpf_get_current_task_btf(), counters, record, &site->call_tag);
}

/*
 * Sends `begin`, which is the begin of a call, after the edges of the pairs that its site has. `site` may be 0, and
 * `scratch` is space that belongs to the thread. Returns whether the ring had room for `begin`.
 */
static __always_inline bool send_call_begin(__u32 site, struct span_counters *counters, struct span_record *begin,
                                            struct tagged_call_record *scratch)
{
	if (!site)
		return send_edge(counters, begin, sizeof(*begin));
	scratch->span = *begin;
	handle_pairs(site, counters, scratch);
	begin->pair_id = scratch->span.async_id;
	scratch->span = *begin;
	return send_tagged_call(site, counters, scratch);
}
