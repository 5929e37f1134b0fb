/*
 * Calls functions on other stacks, through a function whose call frame information leads back to the calling stack.
 * Each scenario ends in a function in_NAME. Those that the recorder must learn about first run warm_up() in the same
 * place. The argument is how many milliseconds each of its pauses lasts.
 */
#include <pthread.h>
#include <sys/mman.h>

#include "workload.h"

#define STACK_BYTES (1 << 20)

/*
 * call_on() keeps the old stack pointer at the top of the new stack. The escape is a DW_CFA_def_cfa_expression that
 * reads it from there. start_on() is like the start of a coroutine: it has no such information, never returns, and
 * leaves the frame pointer pointing at a frame of the old stack.
 */
void call_on(void (*function)(void), char *top);
void start_on(void (*function)(void), char *top);
#if defined(__x86_64__)
__asm__(".text; .type call_on, @function; call_on: .cfi_startproc\n"
        "mov %rsp, -16(%rsi); lea -16(%rsi), %rsp; .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8\n"
        "call *%rdi; mov (%rsp), %rsp; .cfi_def_cfa %rsp, 8\n"
        "ret; .cfi_endproc; .size call_on, . - call_on\n"
        ".type start_on, @function; start_on: push %rbp; mov %rsp, %rbp; mov %rsi, %rsp; jmp enter\n"
        ".type enter, @function; enter: call *%rdi; ud2; .size enter, . - enter");
#else
__asm__(".text; .type call_on, @function; call_on: .cfi_startproc\n"
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
        "mov x2, sp; str x2, [x1, -16]!; mov sp, x1; .cfi_escape 0x0f, 5, 0x8f, 0, 0x06, 0x23, 16\n"
        "blr x0; ldr x2, [sp]; mov sp, x2; .cfi_def_cfa sp, 16\n"
        "ldp x29, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
        "ret; .cfi_endproc; .size call_on, . - call_on\n"
        ".type start_on, @function; start_on: stp x29, x30, [sp, -16]!; mov x29, sp; mov sp, x1; b enter\n"
        ".type enter, @function; enter: blr x0; brk 0; .size enter, . - enter");
#endif

/* Keeps the call before it from becoming a tail call. */
#define STAY() __asm__ volatile("")

#define DEFINE_LEAF(name)                                                                                              \
	FRAME void in_##name(void)                                                                                     \
	{                                                                                                              \
		spin_us(40000);                                                                                        \
	}

DEFINE_LEAF(second)
DEFINE_LEAF(deep)
DEFINE_LEAF(third)
DEFINE_LEAF(array)
DEFINE_LEAF(coroutine)

static char *new_stack(void)
{
	char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (stack == MAP_FAILED)
		abort();
	return stack + STACK_BYTES;
}

static uint64_t pause_us;

/* Gives the recorder samples to learn from, and time in which to unwind them. */
FRAME void warm_up(void)
{
	for (int i = 0; i < 12; i++) {
		spin_us(4000);
		sleep_us(pause_us);
	}
}

static void (*leaf)(void);

FRAME void warm_up_and_run(void)
{
	warm_up();
	leaf();
	STAY();
}

FRAME void *thread_main(__attribute__((unused)) void *argument)
{
	call_on(in_second, new_stack());
	return NULL;
}

/* Uses 100 KB of the thread's stack before it switches. */
FRAME void descend(int depth)
{
	volatile char frame[1000];
	frame[0] = 0;
	if (depth > 1)
		descend(depth - 1);
	else
		call_on(warm_up_and_run, new_stack());
	(void)frame[0];
}

FRAME void switch_again(void)
{
	call_on(warm_up_and_run, new_stack());
	STAY();
}

FRAME void use_array_as_stack(void)
{
	_Alignas(16) char stack[16384];
	call_on(warm_up_and_run, stack + sizeof(stack));
	STAY();
}

static char *free_thread_stack;

FRAME void in_call_back(void)
{
	spin_us(2000);
}

FRAME void switch_back(void)
{
	call_on(leaf, free_thread_stack);
	STAY();
}

/* Like OCaml's calls of C code: each of many stacks in turn calls a function on the unused part of the thread's stack.
 */
FRAME void run_fibers(void)
{
	free_thread_stack = (char *)((uintptr_t)__builtin_frame_address(0) & ~(uintptr_t)15) - 1024;
	leaf = warm_up;
	call_on(switch_back, new_stack());
	leaf = in_call_back;
	for (int i = 0; i < 20; i++)
		call_on(switch_back, new_stack());
}

FRAME void run_coroutine(void)
{
	in_coroutine();
	exit(0);
}

int main(int argc, char **argv)
{
	pause_us = argc > 1 ? 1000 * strtoull(argv[1], NULL, 10) : 0;
	call_on(in_second, new_stack());
	pthread_t thread;
	if (pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL))
		return 1;
	leaf = in_deep;
	descend(100);
	leaf = in_third;
	call_on(switch_again, new_stack());
	leaf = in_array;
	use_array_as_stack();
	run_fibers();
	start_on(run_coroutine, new_stack());
	return 1;
}
