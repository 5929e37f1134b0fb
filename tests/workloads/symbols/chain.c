/* Spins in outer(), which has middle() and inner() inlined, and in library.c. See the end of this file. */
#include "../workload.h"

void library_work(uint64_t iterations);

ALWAYS_INLINE void inner(uint64_t iterations)
{
	burn(iterations);
}

ALWAYS_INLINE void middle(uint64_t iterations)
{
	inner(iterations);
	if (__builtin_expect(iterations == 1, 0))
		inner(clock_us(CLOCK_REALTIME));
}

FRAME void outer(uint64_t iterations)
{
	middle(iterations);
}

int main(int argument_count, __attribute__((unused)) char **arguments)
{
	while (clock_us(CLOCK_THREAD_CPUTIME_ID) < 80000) {
		outer(argument_count * 300000);
		library_work(argument_count * 300000);
	}
	return 0;
}

/*
 * Tests of symbolization build this program with many compilers, linkers and debug formats. It needs no arguments, and
 * uses 80 ms of CPU time. tests/unit/binary/test_debug_info.c expects the line numbers of the calls above, so add no
 * lines before them.
 */
