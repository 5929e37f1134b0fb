/*
 * usage: heap [thread|child|orphan|relay PATH]
 *
 * For tests of --alloc. Each function named by_* allocates 32 MiB in total, and frees it unless its name ends in _kept.
 * Every allocation of in_vain() fails.
 *
 * Without arguments, the main thread allocates at once. Otherwise the program prints "ready", and waits until PATH
 * exists. The first argument says who allocates then:
 *
 *	thread   a second thread
 *	child    a child process
 *	orphan   a second thread, while the main thread has exited
 *	relay    a third thread, once PATH.second exists too; the main thread and the second thread exit
 */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workload.h"

#define TOTAL_BYTES (32 << 20)
#define EACH_BLOCK(size_bytes) for (size_t i = 0; i < TOTAL_BYTES / (size_bytes); i++)

static volatile size_t too_much = SIZE_MAX / 2;

ALWAYS_INLINE void *use(void *block)
{
	__asm__ volatile("" : "+r"(block) : : "memory");
	return block;
}

FRAME void by_small_malloc(void)
{
	EACH_BLOCK(1024)
	free(use(malloc(1024)));
}

FRAME void by_huge_malloc(void)
{
	EACH_BLOCK(4 << 20)
	free(use(malloc(4 << 20)));
}

FRAME void by_malloc_kept(void)
{
	EACH_BLOCK(8192)
	use(malloc(8192));
}

FRAME void by_calloc(void)
{
	EACH_BLOCK(8192)
	free(use(calloc(64, 128)));
}

FRAME void by_aligned_alloc(void)
{
	EACH_BLOCK(8192)
	free(use(aligned_alloc(8, 8192)));
}

FRAME void by_posix_memalign(void)
{
	EACH_BLOCK(8192)
	{
		void *block;
		if (posix_memalign(&block, 256, 8192) == 0)
			free(use(block));
	}
}

/* Each block is allocated with 4 KiB and then grown to 12 KiB. Both sizes count towards the 32 MiB. */
FRAME void by_realloc(void)
{
	EACH_BLOCK(16384)
	free(use(realloc(use(realloc(use(NULL), 4096)), 12288)));
}

/* Each realloc() fails, so the original block stays allocated. */
FRAME void by_failed_realloc_kept(void)
{
	EACH_BLOCK(1 << 20)
	if (use(realloc(use(malloc(1 << 20)), too_much)))
		abort();
}

FRAME void in_vain(void)
{
	void *block;
	if (use(malloc(too_much)) || use(calloc(too_much, 4)) || posix_memalign(&block, 3, 1 << 20) == 0)
		abort();
}

FRAME void *allocate_all(void *unused)
{
	by_small_malloc();
	by_huge_malloc();
	by_malloc_kept();
	by_calloc();
	by_aligned_alloc();
	by_posix_memalign();
	by_realloc();
	by_failed_realloc_kept();
	in_vain();
	return unused;
}

static void await_file(const char *path)
{
	say_ready();
	while (access(path, F_OK) != 0)
		sleep_us(2000);
}

static void *allocate_when_told(void *path)
{
	await_file(path);
	return allocate_all(NULL);
}

/* Waits until `path` exists. Then starts a thread that allocates once PATH.second exists, and exits. */
static void *hand_over_when_told(void *path)
{
	static char second_path[4096];
	pthread_t thread;
	await_file(path);
	snprintf(second_path, sizeof(second_path), "%s.second", (char *)path);
	pthread_create(&thread, NULL, allocate_when_told, second_path);
	return NULL;
}

int main(int count, char **arguments)
{
	pthread_t thread;
	if (count < 3) {
		allocate_all(NULL);
	} else if (strcmp(arguments[1], "child") == 0) {
		if (fork() == 0)
			allocate_when_told(arguments[2]);
		wait(NULL);
	} else if (strcmp(arguments[1], "relay") == 0) {
		pthread_create(&thread, NULL, hand_over_when_told, arguments[2]);
		pthread_exit(NULL);
	} else {
		pthread_create(&thread, NULL, allocate_when_told, arguments[2]);
		if (strcmp(arguments[1], "orphan") == 0)
			pthread_exit(NULL);
		pthread_join(thread, NULL);
	}
	return 0;
}
