/*
 * Tells the recorder when a thread stops working for a request without turning to another socket: it goes back to its
 * loop's wait for events, or it runs another goroutine.
 *
 * Not every wait in epoll or poll is the loop's. PostgreSQL waits for a lock in epoll_wait(), and a client library
 * waits for its server in poll(). The loop's wait is the one after which the thread last read a request.
 */
#pragma once

#include "bpf/go_threads.h"
#include "bpf/request_records.h"
#include "bpf/wait_state.h"

/* The recorder fills this in with an enum socket_call for each system call. */
__u8 socket_calls[2 * CALL_NUMBER_LIMIT] __weak;

static __always_inline enum socket_call current_socket_call(struct task_struct *task)
{
	__s32 number = system_call_number(task, (void *)bpf_task_pt_regs(task));
	__u64 index = number & ~SYSTEM_CALL_32_BIT;
	barrier_var(index);
	if (index >= CALL_NUMBER_LIMIT)
		return SOCKET_CALL_OTHER;
	return number & SYSTEM_CALL_32_BIT ? socket_calls[CALL_NUMBER_LIMIT + index] : socket_calls[index];
}

/* Returns the `m` of the current thread, or 0 if the thread is not in Go code. */
static __always_inline __u64 current_go_thread(struct task_struct *task)
{
	return task->sas_ss_size == GO_SIGNAL_STACK_BYTES
	               ? go_thread_of(&(struct user_memory){ .task = task }, g_register(task))
	               : 0;
}

/* Returns the id of the goroutine that is making the current system call, or 0. */
static __always_inline __u64 calling_goroutine(struct task_struct *task)
{
	return current_go_thread(task) ? read_goroutine_id(g_register(task)) : 0;
}

/* It may run in an NMI. A record that is lost only leaves some of the thread's time with the wrong request. */
static __always_inline void send_work(struct task_struct *task, __u64 goroutine, __u64 time_ns)
{
	void *ring = current_ring();
	struct work_record *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : 0;
	if (!record) {
		count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_FULL_RING, 1);
		return;
	}
	fill_header_quickly(&record->header, RECORD_WORK, task, time_ns);
	record->goroutine = goroutine;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* Says which goroutine the current thread runs, if any. Returns false if the thread is not in Go code. */
static __noinline __attribute__((unused)) bool report_goroutine(struct task_struct *task, __u64 time_ns)
{
	__u64 go_thread = current_go_thread(task);
	if (go_thread)
		send_work(task, read_goroutine_id(current_goroutine(&(struct user_memory){ .task = task }, go_thread)),
		          time_ns);
	return go_thread != 0;
}

/* Whether the call waits for any of several descriptors. */
static __always_inline bool waits_for_events(struct task_struct *task, enum socket_call call)
{
	if (call == SOCKET_CALL_POLL)
		return (__u32)call_argument(task, 1) > 1;
	return call == SOCKET_CALL_SELECT ? (__u32)call_argument(task, 0) > 0 : call >= SOCKET_CALL_EPOLL;
}

/* The current thread, a target's, is about to block. */
static __noinline __attribute__((unused)) void note_blocking(struct task_struct *task, struct loop_state *loop,
                                                             __u64 now_ns)
{
	if (!state.start_ns || report_goroutine(task, now_ns))
		return;
	enum socket_call call = current_socket_call(task);
	if (!waits_for_events(task, call))
		return;
	loop->last_wait_sp = user_registers_of(task)->sp;
	if (loop->is_idle)
		return;
	if (loop->idle_sp ? loop->last_wait_sp == loop->idle_sp : call == SOCKET_CALL_EPOLL) {
		loop->is_idle = true;
		send_work(task, 0, now_ns);
	}
}

/* The current thread has read from or written to a socket. */
static __always_inline void note_socket_use(struct task_struct *task, bool is_reading_request)
{
	struct wait_state *wait = find_state(task);
	if (!wait)
		return;
	if (is_reading_request && wait->loop.last_wait_sp)
		wait->loop.idle_sp = wait->loop.last_wait_sp;
	wait->loop.last_wait_sp = 0;
	wait->loop.is_idle = false;
}
