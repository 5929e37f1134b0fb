/* A function's call, as a uprobe in it sees it. */
#pragma once

#include "bpf/probe_records.h"
#include "bpf/return_probes.h"
#include "bpf/stack_extent.h"

/*
 * One program for each way of attaching (see capture/uprobes/attach.h): the kernel fixes that when it loads a program.
 * A result of 0 keeps a perf event from taking a sample of its own.
 */
#define UPROBE_PROGRAMS(section, name, handle)                                                                         \
	UPROBE_PROGRAM(section, name)                                                                                  \
	{                                                                                                              \
		handle(registers);                                                                                     \
		return 0;                                                                                              \
	}                                                                                                              \
	UPROBE_PROGRAM(section, name##_batched)                                                                        \
	{                                                                                                              \
		handle(registers);                                                                                     \
		return 0;                                                                                              \
	}

struct call {
	__u64 arguments[3];
	__u64 result;
	__u64 pc;
	/* At the function's entry, which is also what it is at its return instructions and tail calls. */
	__u64 sp;
	/* Where the processor has one. */
	__u64 link_register;
	__u64 goroutine;
	union function_cookie cookie;
};

static __always_inline struct call read_call(struct user_registers *from)
{
	union function_cookie cookie = { bpf_get_attach_cookie(from) };
#ifdef __TARGET_ARCH_x86
	return (struct call){ .arguments = { from->di, from->si, from->dx },
		              .result = from->ax,
		              .pc = from->ip,
		              .sp = from->sp + cookie.stack_bytes,
		              .goroutine = from->r14,
		              .cookie = cookie };
#else
	return (struct call){ .arguments = { from->regs[0], from->regs[1], from->regs[2] },
		              .result = from->regs[0],
		              .pc = from->pc,
		              .sp = from->sp + cookie.stack_bytes,
		              .link_register = from->regs[30] & (USER_ADDRESS_END - 1),
		              .goroutine = from->regs[28],
		              .cookie = cookie };
#endif
}

/* 0 if it cannot be read. */
static __always_inline __u64 read_own_word(__u64 address)
{
	return read_user_word(&(struct user_memory){ 0 }, address);
}

/* At an entry, a return instruction or a tail call. */
static __always_inline __u64 return_address_of(const struct call *call)
{
	return CALL_PUSHES_BYTES ? read_own_word(call->sp) : call->link_register;
}
