/* Spans between two USDT probes. The programs may sleep, so that they can have a tag's page brought in. */
#include "bpf/calls.h"
#include "bpf/span_edges.h"

#define SMALLEST_PAGE_BYTES 4096

/* Spans that were left out for being past PROBE_SPAN_DEPTH_LIMIT. */
__u64 probe_spans_too_deep;

struct open_span {
	__u64 sp;
	__u32 site;
	__u16 span;
	/* Spans of this kind inside it that were left out, and whose ends are still to come. */
	__u16 left_out;
};

struct span_stack {
	__u64 start_time;
	struct span_book book;
	struct open_span spans[PROBE_SPAN_DEPTH_LIMIT];
	/* Too large for a program's stack, and a CPU's scratch space would not last through a sleep. */
	struct tagged_span_record record;
};

THREAD_STATE_MAP(span_stacks, struct span_stack)

/* Index 0 is not used. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_site);
} probe_sites SEC(".maps");

struct search {
	struct span_stack *stack;
	__u64 span;
	/* Set to the depth at which the innermost open span of that kind lies, counted from 1. */
	__u64 depth;
};

static __always_inline __u64 read_register(struct task_struct *task, __u8 number)
{
	__u64 value = 0;
	bpf_probe_read_kernel(&value, sizeof(value), (__u64 *)user_registers_of(task) + number);
	return value;
}

static __always_inline __s64 read_operand(struct task_struct *task, const struct probe_operand *operand)
{
	__u64 value = operand->offset, size_bytes = operand->size_bytes;
	barrier_var(size_bytes);
	if (size_bytes == 0 || size_bytes > sizeof(value))
		return 0;
	if (operand->is_in_register) {
		value = read_register(task, operand->base);
	} else if (operand->is_in_memory) {
		__u64 address = value + read_register(task, operand->base) +
		                read_register(task, operand->index) * operand->scale;
		value = 0;
		bpf_copy_from_user(&value, size_bytes, (void *)address);
	}
	__u32 unused_bits = 64 - 8 * size_bytes;
	value <<= unused_bits;
	return operand->is_signed ? (__s64)value >> unused_bits : (__s64)(value >> unused_bits);
}

static __always_inline long read_terminated(char *text, __u64 address)
{
	long size_bytes = bpf_probe_read_user_str(text, TAG_PART_BYTES + 1, (void *)address);
	/* That read brings in no page. A copy does, and the text may reach into a second. */
	if (size_bytes < 0 && bpf_copy_from_user(text, 1, (void *)address) == 0) {
		size_bytes = bpf_probe_read_user_str(text, TAG_PART_BYTES + 1, (void *)address);
		if (size_bytes < 0 &&
		    bpf_copy_from_user(text, 1, (void *)(address | (SMALLEST_PAGE_BYTES - 1)) + 1) == 0)
			size_bytes = bpf_probe_read_user_str(text, TAG_PART_BYTES + 1, (void *)address);
	}
	return size_bytes - 1;
}

static __always_inline long read_counted(char *text, __u64 address, __u64 length)
{
	barrier_var(length);
	if (length > TAG_PART_BYTES)
		length = TAG_PART_BYTES;
	return bpf_copy_from_user(text, length, (void *)address) ? -1 : (long)length;
}

/* Returns the size of the record. */
static __always_inline __u64 read_tag(struct task_struct *task, const struct probe_site *site,
                                      struct tagged_span_record *record)
{
	__u64 size_bytes = sizeof(record->span);
#pragma unroll
	for (int i = 0; i < TAG_PART_LIMIT; i++) {
		struct tag_part *part = &record->parts[i];
		if (!site->parts[i].value.size_bytes)
			break;
		part->value = read_operand(task, &site->parts[i].value);
		part->length = 0;
		if (site->parts[i].is_text && part->value)
			part->length = site->parts[i].length.size_bytes
			                       ? read_counted(part->text, part->value,
			                                      read_operand(task, &site->parts[i].length))
			                       : read_terminated(part->text, part->value);
		size_bytes = __builtin_offsetof(struct tagged_span_record, parts[0].text) + i * sizeof(*part) +
		             (part->length > 0 ? part->length : 0);
	}
	return size_bytes;
}

static __always_inline struct open_span *span_at(struct span_stack *stack, __u64 depth)
{
	__u64 index = depth - 1;
	barrier_var(index);
	if (index >= PROBE_SPAN_DEPTH_LIMIT)
		return 0;
	barrier_var(index);
	return &stack->spans[index];
}

static long find_span(__u32 distance, struct search *search)
{
	__u64 depth = search->stack->book.depth - distance;
	struct open_span *open = span_at(search->stack, depth);
	if (!open)
		return 1;
	if (open->span != search->span)
		return 0;
	search->depth = depth;
	return 1;
}

/* The reader closes the spans that are still open inside it. */
static __always_inline void close_span(struct span_stack *stack, __u64 depth, enum span_edge edge)
{
	stack->book.depth = depth - 1;
	stack->record.span.edge = edge;
	send_edge(&stack->book, &stack->record.span, sizeof(stack->record.span));
}

static __always_inline void open_span(struct task_struct *task, struct span_stack *stack, const struct probe_site *site,
                                      __u64 sp)
{
	struct tagged_span_record *record = &stack->record;
	record->span.edge = EDGE_BEGIN;
	__u64 size_bytes = read_tag(task, site, record);
	barrier_var(size_bytes);
	if (size_bytes > sizeof(*record) || !send_edge(&stack->book, &record->span, size_bytes))
		return;
	struct open_span *open = span_at(stack, ++stack->book.depth);
	if (open)
		*open = (struct open_span){ .sp = sp, .site = record->span.site, .span = site->span };
}

/* Not inlined, so that it is verified once for all the sites of a cookie. */
__noinline int handle_span_site(__u32 number)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct probe_site *site = bpf_map_lookup_elem(&probe_sites, &number);
	struct span_stack *stack = obtain_thread_state(&span_stacks, task, BPF_LOSS_SPAN_EVENTS, 1);
	if (!site || !stack)
		return 0;
	fill_header(&stack->record.span.header, RECORD_PROBE_SPAN, task, bpf_ktime_get_ns());
	stack->record.span.span = site->span;
	stack->record.span.site = number;
	struct search search = { .stack = stack, .span = site->span };
	bpf_loop(PROBE_SPAN_DEPTH_LIMIT, find_span, &search, 0);
	struct open_span *open = span_at(stack, search.depth);
	if (site->is_end) {
		if (open && open->left_out)
			open->left_out--;
		else if (open)
			close_span(stack, search.depth, EDGE_END);
		return 0;
	}

	__u64 sp = user_registers_of(task)->sp;
	if (open && site->is_paired_in_frame && open->site == number && open->sp == sp)
		close_span(stack, search.depth, EDGE_ABANDONED);
	if (stack->book.depth < PROBE_SPAN_DEPTH_LIMIT) {
		open_span(task, stack, site, sp);
		return 0;
	}
	if (open)
		open->left_out++;
	__sync_fetch_and_add(&probe_spans_too_deep, 1);
	lose_whole_span(-E2BIG);
	return 0;
}

/* A cookie holds the numbers of its sites, 16 bits each, the first one lowest. */
static __always_inline void handle_probe(struct user_registers *registers)
{
	if (!is_recorded(bpf_get_current_task_btf()))
		return;
	__u64 cookie = bpf_get_attach_cookie(registers);
	for (int i = 0; i < SITES_PER_COOKIE && cookie; i++, cookie >>= 16)
		handle_span_site((__u16)cookie);
}

UPROBE_PROGRAMS("?uprobe.s", watch_probe, handle_probe)
