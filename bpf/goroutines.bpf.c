/*
 * The part of --runtime-spans for Go: the time that goroutines spend parked or runnable, and the pauses in which the
 * runtime stops the world.
 *
 * Each change of a goroutine's status is a call of runtime.casgstatus(). The probes are on the scheduler's calls of it,
 * and not on its entry, which every system call passes twice. The kernel emulates a call instruction, so a hit takes
 * only one trap.
 *
 * As with a thread's wait, the stack is copied when the goroutine is about to run again. By then the length of the wait
 * shows whether it is worth a copy.
 */
#include "bpf/calls.h"
#include "bpf/goroutine_records.h"
#include "bpf/snapshot.h"

/* One call can wake thousands of goroutines, so the stack of a waker is sent at most once in this time. */
#define WAKE_STACK_INTERVAL_NS 100000

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct goroutine_key);
	__type(value, struct waiting_goroutine);
} waiting_goroutines SEC(".maps");

struct goroutine_start {
	__u64 time_ns;
	/* The id of the goroutine that created it, or 0. */
	__u64 creator;
};

/* The goroutines that were created last. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct goroutine_key);
	__type(value, struct goroutine_start);
} new_goroutines SEC(".maps");

/*
 * The goroutines that have called stopTheWorld(), and have not started the world again. The entry with the address 0
 * has the time of a pause's record that was lost.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct goroutine_key);
	__type(value, __u64);
} world_stoppers SEC(".maps");

/* The recorder has reported the waits that were in progress at this time, up to this time. */
__u64 goroutines_split_ns;

/* How often a probe found no goroutine where there must be one, as happens with an unknown version of Go. */
__u64 unknown_goroutine_count;

__u64 next_wake_stack_ns;

/* The registers at a probe, by their roles in Go's calling convention. */
struct go_hit_registers {
	__u64 first;
	__u32 second;
	__u32 third;
	__u64 g;
};

static __always_inline struct go_hit_registers read_go_registers(struct user_registers *from)
{
#ifdef __TARGET_ARCH_x86
	return (struct go_hit_registers){ from->ax, from->bx, from->cx, from->r14 };
#else
	return (struct go_hit_registers){ from->regs[0], from->regs[1], from->regs[2], from->regs[28] };
#endif
}

/* The goroutine for which the thread works, even if `g` is that of the thread's system stack. It may be 0. */
static __always_inline __u64 goroutine_behind(__u64 g)
{
	const struct user_memory memory = { 0 };
	__u64 m = may_be_pointer(g) ? READ_GOROUTINE_MEMBER(&memory, g, m) : 0;
	return may_be_pointer(m) ? current_goroutine(&memory, m) : 0;
}

static __always_inline struct goroutine_key key_of(__u64 g)
{
	return (struct goroutine_key){ program_of(bpf_get_current_task_btf()), g };
}

/* Finds or adds the goroutine's entry. If that fails, it counts a lost wait and returns NULL. */
static __noinline struct waiting_goroutine *obtain_entry(__u64 g)
{
	struct goroutine_key key = key_of(g);
	struct waiting_goroutine *entry = bpf_map_lookup_elem(&waiting_goroutines, &key);
	if (entry)
		return entry;
	struct waiting_goroutine fresh = { 0 };
	fill_identity_quickly(&fresh.thread, bpf_get_current_task_btf());
	int error = store_entry(&waiting_goroutines, &key, &fresh);
	if (error)
		count_failure(BPF_LOSS_WAITS, error, 1);
	return bpf_map_lookup_elem(&waiting_goroutines, &key);
}

static __always_inline void begin_goroutine_wait(__u64 g, bool is_runnable)
{
	struct waiting_goroutine *entry = obtain_entry(g);
	if (!entry)
		return;
	entry->since_ns = bpf_ktime_get_ns();
	entry->ready_ns = is_runnable ? entry->since_ns : 0;
	entry->waker = 0;
}

static __noinline void note_creation(__u64 g, __u64 creator_g)
{
	struct goroutine_key key = key_of(g);
	struct goroutine_start start = { bpf_ktime_get_ns(), read_goroutine_id(goroutine_behind(creator_g)) };
	store_entry(&new_goroutines, &key, &start);
}

/* If the waker is younger than the wait that it ends, the earlier part of that wait belongs to its creator. */
static __noinline void report_late_waker(__u64 g, const struct waiting_goroutine *woken)
{
	struct goroutine_key key = key_of(g);
	const struct goroutine_start *start = bpf_map_lookup_elem(&new_goroutines, &key);
	if (!start || start->time_ns <= woken->since_ns)
		return;
	struct goroutine_start_record record = { .goroutine = woken->waker, .creator = start->creator };
	fill_header_quickly(&record.header, RECORD_GOROUTINE_START, bpf_get_current_task_btf(), start->time_ns);
	if (emit_record(&record, sizeof(record)))
		bpf_map_delete_elem(&new_goroutines, &key);
	else
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_FULL_RING, 1);
}

/* Notes that a parked goroutine has become runnable. Returns true if `record` is to be sent with the thread's stack. */
static __noinline bool wake_goroutine(struct stack_record *record, __u64 g, __u64 waker_g)
{
	struct waiting_goroutine *entry = obtain_entry(g);
	if (!entry)
		return false;
	__u64 now_ns = bpf_ktime_get_ns();
	/* Without a time, the goroutine parked before the probes were attached. */
	entry->since_ns = entry->since_ns ?: now_ns;
	entry->ready_ns = now_ns;
	__u64 waker = goroutine_behind(waker_g);
	entry->waker = read_goroutine_id(waker);
	if (!entry->waker || now_ns - entry->since_ns < EXACT_GOROUTINE_WAIT_NS)
		return false;
	report_late_waker(waker, entry);
	if (now_ns < next_wake_stack_ns)
		return false;
	next_wake_stack_ns = now_ns + WAKE_STACK_INTERVAL_NS;
	fill_header_quickly(&record->header, RECORD_GOROUTINE_WAKE, bpf_get_current_task_btf(), now_ns);
	((struct goroutine_wait *)record->words)->goroutine = read_goroutine_id(g);
	return true;
}

/* A short wait is reported with a chance in proportion to its length, so totals are unbiased. 0 leaves it out. */
static __always_inline __u64 goroutine_wait_weight_ns(__u64 duration_ns)
{
	if (duration_ns >= EXACT_GOROUTINE_WAIT_NS)
		return duration_ns;
	return bpf_get_prandom_u32() % EXACT_GOROUTINE_WAIT_NS < duration_ns ? EXACT_GOROUTINE_WAIT_NS : 0;
}

/* Ends the wait of a goroutine that is about to run. Returns true if `record` is to be sent with its saved stack. */
static __noinline bool end_goroutine_wait(struct stack_record *record, __u64 g)
{
	struct goroutine_key key = key_of(g);
	const struct waiting_goroutine *entry = bpf_map_lookup_elem(&waiting_goroutines, &key);
	if (!entry)
		return false;
	struct goroutine_wait *wait = (struct goroutine_wait *)record->words;
	__u64 now_ns = bpf_ktime_get_ns(), since_ns = entry->since_ns, split_ns = goroutines_split_ns;
	wait->runnable_ns = entry->ready_ns ? now_ns - entry->ready_ns : 0;
	wait->waker = entry->waker;
	wait->semaphore = entry->semaphore;
	bpf_map_delete_elem(&waiting_goroutines, &key);
	if (!since_ns || since_ns > now_ns || split_ns > now_ns)
		return false;
	wait->is_split = since_ns < split_ns;
	wait->duration_ns = now_ns - (wait->is_split ? split_ns : since_ns);
	wait->weight_ns = goroutine_wait_weight_ns(wait->duration_ns);
	if (!wait->weight_ns)
		return false;
	wait->goroutine = read_goroutine_id(g);
	fill_header_quickly(&record->header, RECORD_GOROUTINE_WAIT, bpf_get_current_task_btf(), now_ns);
	return true;
}

/* Plans a snapshot of a goroutine that is not running. Returns false if `g` does not describe one. */
static __noinline bool plan_saved_stack(struct stack_plan *plan, struct goroutine_wait *wait, __u64 g)
{
	struct goroutine saved = { 0 };
	if (!read_user(&(struct user_memory){ 0 }, &saved, sizeof(saved), g) || !goroutine_has_saved_stack(&saved))
		return false;
	__u64 size_bytes = saved.stack_end - saved.saved_sp;
	plan->pc = saved.saved_pc;
	plan->sp = saved.saved_sp;
	plan->own.start = saved.saved_sp - RED_ZONE_BYTES;
	plan->own.end = saved.saved_sp + (size_bytes < STACK_COPY_LIMIT ? size_bytes : STACK_COPY_LIMIT);
	plan->has_user_stack = true;
	wait->link_register = goroutine_saved_link_register(&saved);
	return true;
}

/* Sends a wait with the saved stack of the goroutine `g`, or a wake-up with the thread's own stack if `g` is 0. */
static __always_inline void send_goroutine_record(void *context, struct stack_record *record, __u64 g)
{
	struct goroutine_wait *wait = (struct goroutine_wait *)record->words;
	struct stack_plan plan = { 0 };
	if (!wait->goroutine || (g && !plan_saved_stack(&plan, wait, g))) {
		__sync_fetch_and_add(&unknown_goroutine_count, 1);
		return;
	}
	if (!g)
		plan_own_snapshot(&plan, record->header.thread.pid);
	hide_from_verifier(record, sizeof(*record));
	hide_from_verifier(&plan, sizeof(plan));
	int error = send_planned_snapshot(context, record, &plan, bpf_get_current_task_btf(), 0);
	if (error)
		count_failure(BPF_LOSS_WAITS, error, 1);
}

/* `waker_g` is the thread's own `g` if its goroutine is the cause of the change, and otherwise 0. */
static __always_inline void change_status(void *context, __u64 g, __u32 old_status, __u32 new_status, __u64 waker_g)
{
	struct stack_record record = { 0 };
	bool has_record = false;
	if (!may_be_pointer(g) || old_status > GO_STATUS_LIMIT || new_status > GO_STATUS_LIMIT)
		__sync_fetch_and_add(&unknown_goroutine_count, 1);
	else if (new_status == GO_RUNNING)
		has_record = end_goroutine_wait(&record, g);
	else if (new_status == GO_RUNNABLE && old_status == GO_WAITING)
		has_record = wake_goroutine(&record, g, waker_g);
	else if (new_status == GO_RUNNABLE || (new_status == GO_WAITING && old_status != GO_DEAD))
		begin_goroutine_wait(g, new_status == GO_RUNNABLE);
	if (old_status == GO_DEAD)
		note_creation(g, waker_g);
	if (has_record)
		send_goroutine_record(context, &record, new_status == GO_RUNNING ? g : 0);
}

static __noinline void report_world(enum go_probe probe, __u64 g)
{
	struct goroutine_key key = key_of(goroutine_behind(g));
	struct world_record record = { .goroutine = read_goroutine_id(key.address) };
	if (!record.goroutine) {
		__sync_fetch_and_add(&unknown_goroutine_count, 1);
		return;
	}
	if (probe == GO_PROBE_OTHER_STOP) {
		store_entry(&world_stoppers, &key, &record.goroutine);
		return;
	}
	record.is_other = bpf_map_lookup_elem(&world_stoppers, &key) != 0;
	if (probe == GO_PROBE_WORLD_START)
		bpf_map_delete_elem(&world_stoppers, &key);
	fill_header(&record.header, probe == GO_PROBE_WORLD_STOP ? RECORD_WORLD_STOP : RECORD_WORLD_START,
	            bpf_get_current_task_btf(), bpf_ktime_get_ns());
	key.address = 0;
	const __u64 *lost_ns = bpf_map_lookup_elem(&world_stoppers, &key);
	record.lost_ns = lost_ns ? *lost_ns : 0;
	if (emit_record(&record, sizeof(record))) {
		bpf_map_delete_elem(&world_stoppers, &key);
		return;
	}
	bpf_map_update_elem(&world_stoppers, &key, &record.header.time_ns, BPF_NOEXIST);
	count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_FULL_RING, 1);
}

static __always_inline void handle_scheduler_probe(struct user_registers *registers)
{
	if (!is_recorded(bpf_get_current_task_btf()))
		return;
	enum go_probe probe = bpf_get_attach_cookie(registers);
	struct go_hit_registers hit = read_go_registers(registers);
	if (probe == GO_PROBE_STATUS || probe == GO_PROBE_READY) {
		change_status(registers, hit.first, hit.second, hit.third, probe == GO_PROBE_READY ? hit.g : 0);
	} else if (probe == GO_PROBE_SUSPEND) {
		begin_goroutine_wait(hit.first, true);
	} else if (probe == GO_PROBE_SEMAPHORE) {
		struct waiting_goroutine *entry = obtain_entry(hit.g);
		if (entry)
			entry->semaphore = hit.first;
	} else {
		report_world(probe, hit.g);
	}
}

UPROBE_PROGRAMS("?uprobe", watch_go_scheduler, handle_scheduler_probe)
