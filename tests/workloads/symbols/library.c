/* An exported function, directly followed by a hidden function, which has no name once the library is stripped. */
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
