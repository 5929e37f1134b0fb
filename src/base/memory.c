#include "base/memory.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"

#define RESERVE_BYTES (16u << 20)

/* This state is global because all threads share the process's memory. */
static struct {
	pthread_mutex_t lock;
	void *reserve;
	atomic_bool ran_out;
	void (*failure_handler)(void);
} out_of_memory = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool memory_keep_reserve(void)
{
	LOCK_SCOPE(&out_of_memory.lock);
	void *reserve =
		out_of_memory.reserve
			?: mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	out_of_memory.reserve = reserve == MAP_FAILED ? NULL : reserve;
	return out_of_memory.reserve;
}

void memory_release_reserve(void)
{
	LOCK_SCOPE(&out_of_memory.lock);
	out_of_memory.ran_out = true;
	if (out_of_memory.reserve)
		munmap(TAKE(out_of_memory.reserve), RESERVE_BYTES);
}

bool memory_ran_out(void)
{
	return out_of_memory.ran_out;
}

void memory_set_failure_handler(void (*handler)(void))
{
	out_of_memory.failure_handler = handler;
}

void *memory_or_exit(void *memory)
{
	if (memory)
		return memory;
	/* The lock is never released, so any other thread whose allocation fails waits here until the exit. */
	pthread_mutex_lock(&out_of_memory.lock);
	if (out_of_memory.failure_handler)
		out_of_memory.failure_handler();
	else
		fputs("spperf: out of memory\n", stderr);
	_exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size_bytes)
{
	count = MAX(count, 1);
	size_bytes = MAX(size_bytes, 1);
	return calloc(count, size_bytes) ?: RETRY_ALLOCATION(calloc(count, size_bytes));
}

void *reallocate(void *memory, size_t size_bytes)
{
	size_bytes = MAX(size_bytes, 1);
	return realloc(memory, size_bytes) ?: RETRY_ALLOCATION(realloc(memory, size_bytes));
}

char *copy_string(const char *text)
{
	size_t size_bytes = text ? strlen(text) + 1 : 0;
	return text ? memcpy(reallocate(NULL, size_bytes), text, size_bytes) : NULL;
}

char *format_string(const char *format, ...)
{
	return FORMAT_ARGUMENTS(format);
}

char *format_string_list(const char *format, va_list arguments)
{
	char *text;
	return memory_or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}
