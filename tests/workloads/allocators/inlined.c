/*
 * For tests of --alloc. It imitates what link-time optimization makes of jemalloc: main() has the fast path of
 * je_malloc() in it, and calls only the slow path.
 */
#include "../workload.h"

void *je_malloc_default(size_t size_bytes);

static void *volatile cached;

__attribute__((noinline)) void *je_malloc_default(size_t size_bytes)
{
	return cached = malloc(size_bytes);
}

int main(int count, __attribute__((unused)) char **arguments)
{
	return !(cached ? cached : je_malloc_default((size_t)count));
}
