/*
 * usage: arena mmap|malloc [linger]
 *
 * For tests of --alloc. It gets 128 MiB in that way, and writes to all of it. With `linger`, it then prints "ready" and
 * waits for SIGUSR1.
 */
#include <string.h>
#include <sys/mman.h>

#include "../workload.h"

#define SIZE_BYTES (128 << 20)

int main(int count, char **arguments)
{
	char *volatile memory = strcmp(arguments[1], "malloc") == 0 ? malloc(SIZE_BYTES)
	                                                            : mmap(NULL, SIZE_BYTES, PROT_READ | PROT_WRITE,
	                                                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(memory, 1, SIZE_BYTES);
	if (count > 2)
		await_signal(1);
	return 0;
}
