/*
 * The library that chain.c and stubs.c call. The exported library_work() is directly followed by the static
 * library_hidden(), which does the work. Once the library is stripped, library_hidden() has no symbol, and its
 * addresses must not be attributed to library_work().
 */
#include "../workload.h"

void library_work(uint64_t iterations);
void library_nothing(void);
FRAME void library_hidden(uint64_t iterations);

void library_nothing(void)
{
}

void library_work(uint64_t iterations)
{
	library_hidden(iterations);
	__asm__ volatile("");
}

FRAME void library_hidden(uint64_t iterations)
{
	burn(iterations);
}
