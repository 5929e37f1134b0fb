/* Scenes in which probes could reach a process that is not recorded, or kill one that is. See main() for them. */
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "breakpoints.h"
#include "filter.h"

/* A daemon's first child forks again and ends: at once, or at SIGUSR1 if it is slow. */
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
		/* A kernel that takes a perf event for each probe removes an inherited one when it is first hit. */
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

/* One span is open while the probes are replaced. */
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
	/* The recorder learns from a sample that a process has joined its cgroup. */
	for (int round = 0; round < 2000 && !is_probed(); round++)
		spin_us(10000);
	await_probed(true);
	await_probed(false);
	return 0;
}

/* It makes the system call by number, which gives nothing away. */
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
	/* The allocator makes its system calls now. */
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
