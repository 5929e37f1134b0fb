/*
 * usage: stacks MILLISECONDS SCENARIO...
 *
 * Spins on many kinds of stack that are hard to unwind. Scenario NAME starts in run_NAME(), and spends MILLISECONDS of
 * CPU time in in_NAME(), so a test knows which callers each sample in that function must have. A scenario that differs
 * from this pattern has a comment on its run_ function.
 */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "workload.h"

enum {
	KIB = 1024,
	PATH_COUNT = 50000,
	PATH_BITS = 16
};

static uint64_t duration_us;
static volatile int sink;
static __thread volatile char much_thread_data[2048 * KIB];

#define SPINNER(name)                                                                                                  \
	FRAME void in_##name(void)                                                                                     \
	{                                                                                                              \
		spin_us(duration_us);                                                                                  \
	}

SPINNER(callback)
SPINNER(noreturn)
SPINNER(handler)
SPINNER(own_stack_handler)
SPINNER(coroutine)
SPINNER(deep_coroutine)
SPINNER(given_stack)
SPINNER(thread_data)
SPINNER(vfork)
SPINNER(fork)
SPINNER(deep)
SPINNER(array)
SPINNER(under_size)
SPINNER(over_size)
SPINNER(under_depth)
SPINNER(over_depth)
SPINNER(recursion)

typedef void (*action)(void);

FRAME void descend(unsigned depth, action at_bottom)
{
	if (depth > 1)
		descend(depth - 1, at_bottom);
	else
		at_bottom();
}

/*
 * Calls `at_bottom` below a large array on the stack. Only the array's first byte is touched, so most of its pages may
 * not be present.
 */
FRAME void below_array(size_t size_bytes, action at_bottom)
{
	*(volatile char *)alloca(size_bytes) = 1;
	at_bottom();
}

FRAME void *thread_main(void *body)
{
	much_thread_data[0] = 1;
	((action)body)();
	return NULL;
}

FRAME void run_thread(action body, void *stack, size_t size_bytes)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_t thread;
	if ((stack && pthread_attr_setstack(&attributes, stack, size_bytes)) ||
	    pthread_create(&thread, &attributes, thread_main, (void *)body) || pthread_join(thread, NULL))
		abort();
}

FRAME int compare(__attribute__((unused)) const void *left, __attribute__((unused)) const void *right)
{
	in_callback();
	return 0;
}

FRAME void run_callback(void)
{
	qsort((int[]){ 2, 1 }, 2, sizeof(int), compare);
}

FRAME int in_tiny(int value)
{
	/* The array forces a prologue and an epilogue, which then make up most of this function. */
	volatile int frame[64];
	return frame[0] = value;
}

FRAME void run_tiny(void)
{
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + duration_us;
	     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		for (int i = 0; i < 100000; i++)
			in_tiny(i);
}

__attribute__((noreturn)) FRAME void leave(void)
{
	in_noreturn();
	_exit(0);
}

/* The call is this function's last instruction, so its return address lies outside the function. */
FRAME void ends_in_call(void)
{
	sink++;
	leave();
}

FRAME void run_in_child(action body)
{
	if (!fork()) {
		body();
		_exit(0);
	}
	wait(NULL);
}

FRAME void run_noreturn(void)
{
	run_in_child(ends_in_call);
}

FRAME void fork_from_thread(void)
{
	run_in_child(in_fork);
}

FRAME void run_fork(void)
{
	run_thread(fork_from_thread, NULL, 0);
}

FRAME void run_vfork(void)
{
	if (!vfork()) { /* NOLINT(bugprone-unsafe-functions, cert-msc24-c, cert-msc33-c): vfork is under test. */
		in_vfork();
		_exit(0);
	}
	wait(NULL);
}

FRAME void handle(int signal_number)
{
	if (signal_number == SIGUSR1)
		in_handler();
	else
		in_own_stack_handler();
}

FRAME void interrupt(int signal_number, int flags)
{
	sigaction(signal_number, &(struct sigaction){ .sa_handler = handle, .sa_flags = flags }, NULL);
	raise(signal_number);
}

FRAME void run_handler(void)
{
	interrupt(SIGUSR1, 0);
}

FRAME void interrupt_onto_own_stack(void)
{
	sigaltstack(&(stack_t){ .ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB }, NULL);
	interrupt(SIGUSR2, SA_ONSTACK);
}

FRAME void run_own_stack_handler(void)
{
	interrupt_onto_own_stack();
	run_thread(interrupt_onto_own_stack, NULL, 0);
}

FRAME void switch_to(action body)
{
	ucontext_t caller, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = malloc(256 * KIB), .ss_size = 256 * KIB };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, body, 0);
	swapcontext(&caller, &coroutine);
}

FRAME void run_coroutine(void)
{
	switch_to(in_coroutine);
}

FRAME void deep_coroutine_main(void)
{
	/* The pauses let the recorder learn from earlier samples where the top of this stack is. */
	for (int round = 0; round < 6; round++) {
		below_array(150 * KIB, in_deep_coroutine);
		sleep_us(50000);
	}
}

/* Spins six times, each for half of MILLISECONDS, 150 KiB below the top of a coroutine's stack. */
FRAME void run_deep_coroutine(void)
{
	duration_us /= 2;
	switch_to(deep_coroutine_main);
	duration_us *= 2;
}

FRAME void run_given_stack(void)
{
	run_thread(in_given_stack, malloc(4096 * KIB), 4096 * KIB);
}

FRAME void run_thread_data(void)
{
	run_thread(in_thread_data, NULL, 0);
}

FRAME void run_deep(void)
{
	descend(1000, in_deep);
}

FRAME void run_array(void)
{
	below_array(100 * KIB, in_array);
}

/* Spins in in_under_size() on a stack just small enough to be copied whole, and in in_over_size() on a larger one. */
FRAME void run_size_limit(void)
{
	below_array(510 * KIB, in_under_size);
	below_array(512 * KIB, in_over_size);
}

/* Spins in in_under_depth() just within the limit on a stack's frames, and in in_over_depth() just past it. */
FRAME void run_depth_limit(void)
{
	descend(3950, in_under_depth);
	descend(3970, in_over_depth);
}

FRAME void recurse(unsigned depth)
{
	volatile char frame[504];
	frame[0] = 0;
	if (depth > 1)
		recurse(depth - 1);
	else
		in_recursion();
	sink += frame[0];
}

FRAME void run_recursion(void)
{
	recurse(200);
}

/* Prints "ready", and sleeps instead of spinning. */
FRAME void run_sleep(void)
{
	say_ready();
	sleep_us(duration_us);
}

/* Spends its time in the kernel, reading /dev/zero. */
FRAME void run_kernel(void)
{
	static char buffer[1024 * KIB];
	int fd = open("/dev/zero", O_RDONLY);
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + duration_us;
	     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		if (read(fd, buffer, sizeof(buffer)) < 0)
			abort();
}

FRAME void in_path(const volatile char *page)
{
	(void)*page;
}

FRAME void zero(unsigned path, const char *page);
FRAME void one(unsigned path, const char *page);

/*
 * The bits of `path`, from the lowest up, choose whether each call goes to zero() or one(). The highest set bit ends
 * the call path.
 */
#define TAKE_PATH(path, page) ((path) == 1 ? in_path(page) : ((path) % 2 ? one : zero)((path) / 2, page))

FRAME void zero(unsigned path, const char *page)
{
	TAKE_PATH(path, page);
}

FRAME void one(unsigned path, const char *page)
{
	TAKE_PATH(path, page);
}

/* Follows 50,000 different call paths, and causes exactly one page fault at the end of each, in in_path(). */
FRAME void run_paths(void)
{
	size_t page_bytes = (size_t)getpagesize();
	char *pages = mmap(NULL, PATH_COUNT * page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, PATH_COUNT * page_bytes, MADV_NOHUGEPAGE);
	for (unsigned path = 0; path < PATH_COUNT; path++) {
		unsigned ended_path = path | 1 << PATH_BITS;
		TAKE_PATH(ended_path, pages + path * page_bytes);
		if (path % 500 == 0)
			sleep_us(5000);
	}
}

#define SCENARIO(name)                                                                                                 \
	{                                                                                                              \
#name, run_##name                                                                                      \
	}

static const struct {
	const char *name;
	action run;
} SCENARIOS[] = {
	SCENARIO(callback),
	SCENARIO(tiny),
	SCENARIO(noreturn),
	SCENARIO(fork),
	SCENARIO(vfork),
	SCENARIO(handler),
	SCENARIO(own_stack_handler),
	SCENARIO(coroutine),
	SCENARIO(deep_coroutine),
	SCENARIO(given_stack),
	SCENARIO(thread_data),
	SCENARIO(deep),
	SCENARIO(array),
	SCENARIO(size_limit),
	SCENARIO(depth_limit),
	SCENARIO(recursion),
	SCENARIO(kernel),
	SCENARIO(paths),
	SCENARIO(sleep),
};

int main(int argument_count, char **arguments)
{
	duration_us = argument_count > 1 ? strtoull(arguments[1], NULL, 10) * 1000 : 0;
	for (int i = 2; i < argument_count; i++)
		for (size_t j = 0; j < sizeof(SCENARIOS) / sizeof(*SCENARIOS); j++)
			if (!strcmp(arguments[i], SCENARIOS[j].name))
				SCENARIOS[j].run();
	return 0;
}
