/*
 * usage: forking_jit SCENE
 *
 * Imitates a server with a JIT compiler that forks and calls exec. The code is always at the same addresses. Each
 * function below that runs generated code does so for 60 ms of CPU time, and says what that code must be called.
 *
 *	family      a child and a grandchild run inherited code and their own, while the parent reuses addresses
 *	worker      a child prints its pid and "ready", and runs inherited code after SIGUSR1
 *	shared      a child compiles into shared memory, and names the code in its parent's map
 *	exec        runs named code, and then executes itself to run unnamed code at the same address
 *	file PATH   runs unnamed code from a mapping of that file, which it creates
 */
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "generated.h"

#define ARENA ((char *)0x200000000)
#define SLOT(number) (ARENA + 64 * (number))
#define NOBODY 65534

/* The lines of a perf map have no timestamps, so the recorder needs this long to tell "before" from "after". */
#define SETTLE_US 300000

#define RUNNER(name)                                                                                                   \
	FRAME void name(const char *code)                                                                              \
	{                                                                                                              \
		run_generated(code);                                                                                   \
	}

RUNNER(run_from_parent)
RUNNER(run_from_child)
RUNNER(run_from_grandchild)
RUNNER(run_replacement)
RUNNER(run_unnamed)

static void map_arena(int flags, int fd)
{
	if (mmap(ARENA, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags | MAP_FIXED_NOREPLACE, fd, 0) != ARENA)
		abort();
}

static void in_child(void (*work)(void))
{
	if (fork() == 0) {
		work();
		_exit(0);
	}
}

static void grandchild(void)
{
	generate(SLOT(2), "from_grandchild");
	run_from_grandchild(SLOT(2));
	run_from_child(SLOT(1));
	run_from_parent(SLOT(0));
}

static void child(void)
{
	/* The parent reuses two of the addresses meanwhile. */
	sleep_us(2 * SETTLE_US);
	if (setuid(NOBODY) != 0)
		abort();
	run_from_parent(SLOT(0));
	generate(SLOT(1), "from_child");
	run_from_child(SLOT(1));
	generate(SLOT(3), NULL);
	run_unnamed(SLOT(3));
	generate(SLOT(4), "replacement");
	run_replacement(SLOT(4));
	in_child(grandchild);
	wait(NULL);
}

static void family(void)
{
	generate(SLOT(0), "from_parent");
	generate(SLOT(4), "replaced_by_child");
	in_child(child);
	sleep_us(SETTLE_US);
	generate(SLOT(0), "parent_after_fork");
	generate(SLOT(3), "parent_after_fork");
}

static void waiting_worker(void)
{
	printf("%d\n", getpid());
	await_signal(1);
	run_from_parent(SLOT(0));
}

/* As in PHP, the worker writes to its parent's map, and the code is in shared memory. */
static void sharing_worker(void)
{
	generate(SLOT(0), NULL);
	publish(getppid(), SLOT(0), "from_child");
	run_from_child(SLOT(0));
}

static bool is(const char *scene, const char *name)
{
	return strcmp(scene, name) == 0;
}

int main(int count, char **arguments)
{
	const char *scene = count > 1 ? arguments[1] : "";
	if (is(scene, "file")) {
		int fd = open(arguments[2], O_RDWR | O_CREAT, 0600);
		if (ftruncate(fd, 4096) != 0)
			abort();
		map_arena(MAP_SHARED, fd);
	} else {
		map_arena((is(scene, "shared") ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1);
	}

	if (is(scene, "family")) {
		family();
	} else if (is(scene, "worker") || is(scene, "shared")) {
		generate(SLOT(0), "from_parent");
		sleep_us(is(scene, "shared") ? SETTLE_US : 0);
		in_child(is(scene, "shared") ? sharing_worker : waiting_worker);
	} else if (is(scene, "exec")) {
		generate(SLOT(0), "from_parent");
		run_from_parent(SLOT(0));
		execl("/proc/self/exe", arguments[0], "unnamed", NULL);
	} else {
		generate(SLOT(0), NULL);
		run_unnamed(SLOT(0));
		sleep_us(is(scene, "file") ? SETTLE_US : 0);
	}
	wait(NULL);
	return 0;
}
