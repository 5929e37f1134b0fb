/*
 * usage: probed_scenes [SCENE [FILE]]
 *
 * Situations in which uprobes could stay in a process that is not recorded, or kill one that is. breakpoints.h has the
 * function that tests probe, and explains the output "probed" and "clean". A scene that takes FILE pauses until the
 * test creates that file.
 *
 *	fork FILE          forks a child, which prints whether it has lost the probes that it inherited
 *	daemon FILE        like fork, but the child forks again and exits, and the grandchild prints
 *	slow-daemon FILE   like daemon, but the child waits for SIGUSR1 before it forks
 *	filter, strict     calls handle() 100 times, 99 of them under a seccomp filter or in strict mode
 *	serve FILE         calls handle() 10 times before the pause, and 10 times after it
 *	straddle FILE      keeps a USDT span open during the pause, and then calls handle() 10 times
 *	visit              waits until it is probed, and then until the probes are gone, and prints both states
 *	move FILE          replaces the page of handle() with a copy that contains the breakpoints
 *
 * Without a scene, the program waits until it has no probes, and prints its state.
 */
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "breakpoints.h"
#include "filter.h"

/*
 * With `is_daemon` the child forks again and exits. With `is_slow` it first waits for SIGUSR1. The last descendant
 * prints "child probed" or "child clean". Once it has exited, the parent calls handle() 10 times.
 */
static int fork_child(bool is_daemon, bool is_slow, const char *path)
{
	say_ready();
	await_file(path);
	await_probed(true);
	int ends[2];
	if (pipe(ends) != 0)
		return 1;
	if (fork() == 0) {
		if (is_slow)
			await_signal(1);
		if (is_daemon && fork() != 0)
			_exit(0);
		/*
		 * Keep calling handle(), because a kernel that needs a perf event for each uprobe removes an inherited
		 * breakpoint only when it is first hit.
		 */
		for (int round = 0; round < 2000 && is_probed(); round++) {
			handle();
			sleep_us(10000);
		}
		puts(is_probed() ? "child probed" : "child clean");
		exit(0);
	}
	close(ends[1]);
	char byte;
	if (read(ends[0], &byte, 1) != 0)
		return 1;
	handle_many(10);
	return 0;
}

static int serve(const char *path)
{
	handle_many(10);
	say_ready();
	await_file(path);
	handle_many(10);
	return 0;
}

/* Keeps one span open while the test makes the recorder detach its probes and attach them again. */
static int straddle(const char *path)
{
	USDT_PROBE(begin);
	say_ready();
	await_file(path);
	USDT_PROBE(end);
	handle_many(10);
	return 0;
}

static int come_and_go(void)
{
	say_ready();
	/* Use CPU time, because the recorder learns from a sample that a process has joined the recorded cgroup. */
	for (int round = 0; round < 2000 && !is_probed(); round++)
		spin_us(10000);
	await_probed(true);
	await_probed(false);
	return 0;
}

/*
 * Calls mremap through syscall(), so that the recorder cannot tell from the program's file that it will move its code.
 */
static int move_text_unannounced(const char *path)
{
	size_t size_bytes = (size_t)getpagesize();
	char *page = (char *)handle - (uintptr_t)handle % size_bytes;
	char *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	await_probed(true);
	memcpy(copy, page, size_bytes);
	mprotect(copy, size_bytes, PROT_READ | PROT_EXEC);
	if (syscall(SYS_mremap, copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, page) == -1)
		return 1;
	await_file(path);
	handle_many(10);
	return 0;
}

static int run_confined(bool is_strict)
{
	/* Let the allocator make its first system calls while they are still allowed. */
	handle();
	if (is_strict ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0 : !forbid_all_but_exit())
		return 1;
	handle_many(99);
	return (int)syscall(SYS_exit, 0);
}

int main(int count, char **arguments)
{
	const char *scene = count > 1 ? arguments[1] : "", *path = arguments[count - 1];
	if (strcmp(scene, "fork") == 0 || strcmp(scene, "daemon") == 0)
		return fork_child(strcmp(scene, "daemon") == 0, false, path);
	if (strcmp(scene, "slow-daemon") == 0)
		return fork_child(true, true, path);
	if (strcmp(scene, "filter") == 0 || strcmp(scene, "strict") == 0)
		return run_confined(strcmp(scene, "strict") == 0);
	if (strcmp(scene, "serve") == 0)
		return serve(path);
	if (strcmp(scene, "straddle") == 0)
		return straddle(path);
	if (strcmp(scene, "visit") == 0)
		return come_and_go();
	if (strcmp(scene, "move") == 0)
		return move_text_unannounced(path);
	await_probed(false);
	return 0;
}
