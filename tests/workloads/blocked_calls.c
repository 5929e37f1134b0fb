/*
 * usage: blocked_calls
 *
 * Starts threads that each wait in one system call, over and over, and are named after it. It prints the address of the
 * futex on which they wait, which nobody wakes, and then "ready".
 *
 *	poller, napper         poll() on a pipe, and on nothing, with a long timeout
 *	sleeper                nanosleep()
 *	locker, untimed        futex(), with a long timeout and with none
 *	vector                 futex_waitv(), with a timeout of 20 ms
 *	locker32, poller32     the 32-bit forms of futex() and poll(), on x86-64 if the kernel has them
 */
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define LONG_SECONDS 100
#define CALL_FUTEX_WAITV 449

/* 32-bit system calls can reach only the lowest addresses. */
static struct {
	uint32_t futex;
	struct pollfd pipe;
	int32_t timeout_32[2];
} * shared;

static void poller(void)
{
	poll(&shared->pipe, 1, 1000 * LONG_SECONDS);
}

static void napper(void)
{
	poll(NULL, 0, 1000 * LONG_SECONDS);
}

static void sleeper(void)
{
	sleep(LONG_SECONDS);
}

static void locker(void)
{
	syscall(SYS_futex, &shared->futex, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ .tv_sec = LONG_SECONDS });
}

static void untimed(void)
{
	syscall(SYS_futex, &shared->futex, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void vector(void)
{
	/* The waiter is a value, an address, and the flags for a private futex of 32 bits. */
	uint64_t waiter[] = { 0, (uintptr_t)&shared->futex, FUTEX_PRIVATE_FLAG | 2 };
	uint64_t due_us = clock_us(CLOCK_MONOTONIC) + 20000;
	struct timespec due = { (time_t)(due_us / 1000000), (long)(due_us % 1000000 * 1000) };
	syscall(CALL_FUTEX_WAITV, waiter, 1, 0, &due, CLOCK_MONOTONIC);
}

static void *repeat(void *call)
{
	for (;;)
		((void (*)(void))call)();
	return NULL;
}

static void start_thread(const char *name, void (*call)(void))
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, repeat, call) != 0)
		abort();
	pthread_setname_np(thread, name);
}

#define START(call) start_thread(#call, call)

#ifdef __x86_64__
static void call_32(long number, const void *first, long second, long third, const void *fourth)
{
	__asm__ volatile("int $0x80"
	                 : "+a"(number)
	                 : "b"(first), "c"(second), "d"(third), "S"(fourth)
	                 : "r8", "r9", "r10", "r11", "memory");
}

static void locker32(void)
{
	call_32(240, &shared->futex, FUTEX_WAIT_PRIVATE, 0, shared->timeout_32);
}

static void poller32(void)
{
	call_32(168, &shared->pipe, 1, 1000L * LONG_SECONDS, NULL);
}

/* A kernel without 32-bit calls kills the process that makes one, so a child tries exit(0) first. */
static void start_32_bit_threads(void)
{
	if (fork() == 0)
		call_32(1, NULL, 0, 0, NULL);
	int status;
	if (wait(&status) < 0 || status != 0)
		return;
	START(locker32);
	START(poller32);
	puts("32-bit");
}
#else
#define MAP_32BIT 0

static void start_32_bit_threads(void)
{
}
#endif

int main(void)
{
	int ends[2];
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	if (shared == MAP_FAILED || pipe(ends) != 0)
		return 1;
	shared->pipe = (struct pollfd){ .fd = ends[0], .events = POLLIN };
	shared->timeout_32[0] = LONG_SECONDS;
	printf("%p\n", (void *)&shared->futex);
	start_32_bit_threads();
	START(poller);
	START(napper);
	START(sleeper);
	START(locker);
	START(untimed);
	START(vector);
	sleep_us(100000);
	say_ready();
	sleep(LONG_SECONDS);
	return 0;
}
