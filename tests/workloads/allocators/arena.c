/*
 * usage: arena mmap|malloc|none [linger|spawn|exec]
 *
 * For tests of --alloc. It gets 128 MiB in that way, and writes to all of it. With `linger`, it then prints "ready" and
 * waits for SIGUSR1. With `spawn` it runs some small programs, and with `exec` it becomes `arena none linger`.
 */
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workload.h"

#define SIZE_BYTES (128 << 20)
#define CHILD_COUNT 20

static void run_children(void)
{
	for (int i = 0; i < CHILD_COUNT; i++)
		posix_spawnp(NULL, "sleep", NULL, NULL, (char *[]){ "sleep", "0.2", NULL }, (char *[]){ NULL });
	while (wait(NULL) > 0)
		continue;
}

int main(int count, char **arguments)
{
	if (strcmp(arguments[1], "none") != 0) {
		char *volatile memory =
			strcmp(arguments[1], "malloc") == 0
				? malloc(SIZE_BYTES)
				: mmap(NULL, SIZE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memset(memory, 1, SIZE_BYTES);
	}
	if (count > 2 && strcmp(arguments[2], "exec") == 0)
		return execl(arguments[0], arguments[0], "none", "linger", NULL);
	if (count > 2 && strcmp(arguments[2], "spawn") == 0)
		run_children();
	else if (count > 2)
		await_signal(1);
	return 0;
}
