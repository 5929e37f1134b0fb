#include "base/memory.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"

#define RESERVE_BYTES (16u << 20)

/* Memory belongs to the whole process, and so does this state. */
static struct {
	pthread_mutex_t lock;
	void *reserve;
	atomic_bool ran_out;
	void (*last_resort)(void);
} shortage = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool memory_keep_reserve(void)
{
	LOCK_SCOPE(&shortage.lock);
	void *reserve =
		shortage.reserve
			?: mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	shortage.reserve = reserve == MAP_FAILED ? NULL : reserve;
	return shortage.reserve;
}

void memory_release_reserve(void)
{
	LOCK_SCOPE(&shortage.lock);
	shortage.ran_out = true;
	if (shortage.reserve)
		munmap(TAKE(shortage.reserve), RESERVE_BYTES);
}

bool memory_ran_out(void)
{
	return shortage.ran_out;
}

void memory_set_last_resort(void (*end)(void))
{
	shortage.last_resort = end;
}

void *memory_or_exit(void *memory)
{
	if (memory)
		return memory;
	/* It is never unlocked, so any other thread that fails waits here for the exit. */
	pthread_mutex_lock(&shortage.lock);
	if (shortage.last_resort)
		shortage.last_resort();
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
