/*
 * For tests of --alloc. Two children have the same pid, one after the other. Each allocates 100 blocks of 1,000 bytes,
 * at the same addresses. The first child never frees them. The second frees them after the recorder has had time to
 * clear away the blocks of the first. Choosing a pid needs root.
 */
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workload.h"

#define BLOCK_COUNT 100

static void *volatile blocks[BLOCK_COUNT];

/* The recorder probes a child some milliseconds after the fork. */
static void await_probes(void)
{
	sleep_us(700000);
}

FRAME void leak_in_first(void)
{
	for (int i = 0; i < BLOCK_COUNT; i++)
		blocks[i] = malloc(1000);
}

FRAME void borrow_in_second(void)
{
	for (int i = 0; i < BLOCK_COUNT; i++)
		blocks[i] = malloc(1000);
	sleep_us(4600000);
	for (int i = 0; i < BLOCK_COUNT; i++)
		free(blocks[i]);
}

int main(void)
{
	pid_t pid = fork();
	if (pid == 0) {
		await_probes();
		leak_in_first();
		_exit(0);
	}
	wait(NULL);
	sleep_us(1400000);
	struct clone_args arguments = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1 };
	long second = syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (second == 0) {
		await_probes();
		borrow_in_second();
		_exit(0);
	}
	return second != pid || wait(NULL) != pid;
}
