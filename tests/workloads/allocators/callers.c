/* For tests of --alloc. Each function named by_* allocates 5,000 bytes, and keeps them. */
#include "../workload.h"

static void *volatile seen;

FRAME void by_malloc(void)
{
	seen = malloc(5000);
}

FRAME void by_calloc(void)
{
	seen = calloc(50, 100);
}

FRAME void by_realloc(void)
{
	seen = malloc(0);
	seen = realloc(seen, 5000);
}

int main(void)
{
	by_malloc();
	by_calloc();
	by_realloc();
	return 0;
}
