/*
 * Keeps the sampled blocks that have not been freed, for --alloc. The map `live_blocks` has three kinds of entries:
 *
 *	address     slot               value
 *	a block's   0                  `block`
 *	a heap's    HEAP_HEAD_SLOT     `last_slot`, the highest slot that the heap has used
 *	a heap's    any higher one     `address`, that of a sampled block in the heap
 *
 * A heap is one of mimalloc's, which can free all of its blocks in one call.
 */
#pragma once

#include "bpf/allocation_records.h"
#include "bpf/common.h"

#define HEAP_HEAD_SLOT 1

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, union block_value);
} live_blocks SEC(".maps");

static __always_inline struct block_key block_key_of(__u64 address, __u32 slot)
{
	struct task_struct *task = bpf_get_current_task_btf();
	return (struct block_key){ task->group_leader->start_time + task->self_exec_id, address, process_id(task),
		                   slot };
}

static __always_inline bool store_block_entry(const struct block_key *key, const union block_value *value)
{
	int error = store_entry(&live_blocks, key, value);
	if (error)
		count_failure(BPF_LOSS_ALLOCATIONS, error, 1);
	return !error;
}

/* Returns the slot that the block gets in the heap, or 0 after a failure. */
static __always_inline __u32 add_to_heap(__u64 heap, __u64 address)
{
	struct block_key key = block_key_of(heap, HEAP_HEAD_SLOT);
	union block_value *head = bpf_map_lookup_elem(&live_blocks, &key), value = { 0 };
	value.last_slot = head ? __sync_fetch_and_add(&head->last_slot, 1) + 1 : HEAP_HEAD_SLOT + 1;
	if (value.last_slot <= HEAP_HEAD_SLOT || (!head && !store_block_entry(&key, &value)))
		return 0;
	key.slot = value.last_slot;
	value.address = address;
	return store_block_entry(&key, &value) ? key.slot : 0;
}

/* `heap` may be 0. A failure is counted as a loss. */
static __noinline bool remember_block(__u64 address, __u64 size_bytes, __u64 heap)
{
	__u32 slot = heap ? add_to_heap(heap, address) : 0;
	struct block_key key = block_key_of(address, 0);
	union block_value value = { 0 };
	value.block.size_bytes = size_bytes;
	value.block.heap = heap;
	value.block.slot = slot;
	return store_block_entry(&key, &value);
}

/*
 * Removes a block from `live_blocks`, and copies its entry to `block`. Returns whether it was there. Most blocks are
 * not, and the look-up takes no lock.
 */
static __noinline bool forget_block(__u64 address, struct sampled_block *block)
{
	struct block_key key = block_key_of(address, 0);
	union block_value *value = bpf_map_lookup_elem(&live_blocks, &key);
	if (!value)
		return false;
	*block = value->block;
	int error = bpf_map_delete_elem(&live_blocks, &key);
	if (error && error != -ENOENT)
		count_failure(BPF_LOSS_ALLOCATIONS, error, 1);
	key.address = block->heap;
	key.slot = block->slot;
	if (key.slot)
		bpf_map_delete_elem(&live_blocks, &key);
	return !error;
}

static __noinline void report_release(__u64 address, __u64 size_bytes, __u64 time_ns)
{
	struct release_record record = { .address = address, .size_bytes = size_bytes };
	fill_header(&record.header, RECORD_RELEASE, bpf_get_current_task_btf(), time_ns);
	if (!emit_record(&record, sizeof(record)))
		count_loss(BPF_LOSS_ALLOCATIONS, BPF_CAUSE_FULL_RING, 1);
}

/* Reports a block as freed, if it was sampled. */
static __always_inline void release_block(__u64 address)
{
	struct sampled_block block = { 0 };
	if (forget_block(address, &block))
		report_release(address, block.size_bytes, bpf_ktime_get_ns());
}

struct heap_removal {
	struct block_key key;
	bool frees_blocks;
};

/* A bpf_loop() callback that empties one slot of a heap. */
static long empty_slot(__u32 index, struct heap_removal *removal)
{
	removal->key.slot = HEAP_HEAD_SLOT + 1 + index;
	union block_value *slot = bpf_map_lookup_elem(&live_blocks, &removal->key);
	if (!slot)
		return 0;
	struct block_key key = removal->key;
	key.address = slot->address;
	key.slot = 0;
	bpf_map_delete_elem(&live_blocks, &removal->key);
	union block_value *value = bpf_map_lookup_elem(&live_blocks, &key);
	if (!value)
		return 0;
	value->block.heap = value->block.slot = 0;
	if (removal->frees_blocks)
		release_block(key.address);
	return 0;
}

/* Forgets a heap. Its sampled blocks are reported as freed, or else belong to no heap afterwards. */
static __always_inline void remove_heap(__u64 heap, bool frees_blocks)
{
	struct heap_removal removal = { block_key_of(heap, HEAP_HEAD_SLOT), frees_blocks };
	union block_value *head = bpf_map_lookup_elem(&live_blocks, &removal.key);
	if (!head)
		return;
	__u32 slot_count = head->last_slot - HEAP_HEAD_SLOT;
	bpf_map_delete_elem(&live_blocks, &removal.key);
	if (bpf_loop(slot_count, empty_slot, &removal, 0) < 0)
		count_loss(BPF_LOSS_ALLOCATIONS, BPF_CAUSE_LIMIT, 1);
}
