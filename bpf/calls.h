/* What the uprobe programs share: how they are defined, and how they read the state of a function call at a probe. */
#pragma once

#include "bpf/probe_records.h"
#include "bpf/return_probes.h"
#include "bpf/stack_extent.h"

/*
 * Defines two programs that call `handle`: one for perf events and one for multi-links (see capture/uprobes/attach.h).
 * It takes two because the kernel ties a program to one way of attaching when it loads it. They return 0, which keeps a
 * perf event from taking a sample of its own.
 */
#define UPROBE_PROGRAMS(section, name, handle)                                                                         \
	UPROBE_PROGRAM(section, name)                                                                                  \
	{                                                                                                              \
		handle(registers);                                                                                     \
		return 0;                                                                                              \
	}                                                                                                              \
	UPROBE_PROGRAM(section, name##_multi)                                                                          \
	{                                                                                                              \
		handle(registers);                                                                                     \
		return 0;                                                                                              \
	}

/* The registers at a probe, by their roles in the calling convention. */
struct probed_call {
	__u64 arguments[3];
	__u64 result;
	__u64 pc;
	/*
	 * The stack pointer at the function's first instruction. It has the same value at the function's return
	 * instructions and tail calls, so it identifies the call.
	 */
	__u64 sp;
	/* Only on arm64. */
	__u64 link_register;
	/* The register in which Go keeps the address of the current goroutine. */
	__u64 goroutine;
	union function_cookie cookie;
};

static __always_inline struct probed_call read_call(struct user_registers *from)
{
	union function_cookie cookie = { bpf_get_attach_cookie(from) };
#ifdef __TARGET_ARCH_x86
	return (struct probed_call){ .arguments = { from->di, from->si, from->dx },
		                     .result = from->ax,
		                     .pc = from->ip,
		                     .sp = from->sp + cookie.stack_bytes,
		                     .goroutine = from->r14,
		                     .cookie = cookie };
#else
	return (struct probed_call){ .arguments = { from->regs[0], from->regs[1], from->regs[2] },
		                     .result = from->regs[0],
		                     .pc = from->pc,
		                     .sp = from->sp + cookie.stack_bytes,
		                     .link_register = from->regs[30] & (USER_ADDRESS_END - 1),
		                     .goroutine = from->regs[28],
		                     .cookie = cookie };
#endif
}

/* Tells apart the programs, also those that one process id has had. */
static __always_inline __u64 program_of(struct task_struct *task)
{
	return start_time_of(task->group_leader) ^ (__u64)task->tgid << 42;
}

/* Reads 8 bytes of the current thread's memory. Returns 0 if they cannot be read. */
static __always_inline __u64 read_own_word(__u64 address)
{
	return read_user_word(&(struct user_memory){ 0 }, address);
}

/* Whether both addresses lie on the thread's own stack. Addresses on different stacks cannot be compared for depth. */
static __always_inline bool share_thread_stack(struct task_struct *task, __u64 sp, __u64 other_sp)
{
	__u64 top = likely_stack_top(task, sp);
	return top && top == likely_stack_top(task, other_sp);
}

/* The call's return address. The result is valid only at an entry, a return instruction or a tail call. */
static __always_inline __u64 return_address_of(const struct probed_call *call)
{
	return CALL_PUSHES_BYTES ? read_own_word(call->sp) : call->link_register;
}
