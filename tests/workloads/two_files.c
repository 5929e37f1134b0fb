/*
 * usage: two_files PATH MILLISECONDS [ANYTHING]
 *
 * Runs code from two files, so that a test can make one of them slow for the recorder to read. PATH must be a copy of
 * this program, and is mapped as code. One thread spins in the copy, below in_copy(), and another in the program
 * itself, below in_original(). Each uses MILLISECONDS of CPU time.
 *
 * With a third argument, the program holds a write lease on PATH for the first 400 ms, which keeps other processes from
 * opening the file.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "workload.h"

#define LEASE_US 400000

extern const char __ehdr_start[];

static uint64_t duration_us;
static int copy_fd;

/*
 * This function refers to nothing outside itself, so it also runs in a plain mapping of the file, without relocation.
 */
FRAME void spin(uint64_t iterations)
{
	burn(iterations);
}

ALWAYS_INLINE void keep_calling(void (*function)(uint64_t iterations))
{
	while (clock_us(CLOCK_THREAD_CPUTIME_ID) < duration_us)
		function(1000000);
}

FRAME void *in_copy(void *function)
{
	keep_calling((void (*)(uint64_t))function);
	return NULL;
}

FRAME void in_original(void)
{
	keep_calling(spin);
}

static void *release_lease(void *unused)
{
	sleep_us(LEASE_US);
	fcntl(copy_fd, F_SETLEASE, F_UNLCK);
	return unused;
}

int main(int count, char **arguments)
{
	struct stat status;
	copy_fd = count >= 3 ? open(arguments[1], O_RDONLY) : -1;
	if (fstat(copy_fd, &status) != 0)
		return 2;
	duration_us = strtoull(arguments[2], NULL, 10) * 1000;
	pthread_t thread;
	signal(SIGIO, SIG_IGN);
	if (count > 3 &&
	    (fcntl(copy_fd, F_SETLEASE, F_WRLCK) != 0 || pthread_create(&thread, NULL, release_lease, NULL)))
		return 3;
	char *copy = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, copy_fd, 0);
	if (copy == MAP_FAILED || pthread_create(&thread, NULL, in_copy, copy + ((const char *)spin - __ehdr_start)))
		return 4;
	in_original();
	pthread_join(thread, NULL);
	return 0;
}
