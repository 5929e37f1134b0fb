/*
 * Causes known numbers of page faults, and takes no arguments. warm_up() causes 5,000. Then, inside the span
 * "measured", touch_many() causes 30,000, touch_few() causes 10,000, and compute() uses 100 ms of CPU time.
 */
#include <spperf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

ALWAYS_INLINE void fault(size_t page_count)
{
	size_t page_bytes = (size_t)getpagesize(), size_bytes = page_count * page_bytes;
	volatile char *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		abort();
	madvise((void *)memory, size_bytes, MADV_NOHUGEPAGE);
	/* A read fault maps the kernel's shared zero page, so these faults use no memory. */
	for (size_t offset = 0; offset < size_bytes; offset += page_bytes)
		(void)memory[offset];
	munmap((void *)memory, size_bytes);
}

FRAME void warm_up(void)
{
	fault(5000);
}

FRAME void touch_many(void)
{
	fault(30000);
}

FRAME void touch_few(void)
{
	fault(10000);
}

FRAME void compute(void)
{
	spin_us(100000);
}

int main(void)
{
	warm_up();
	SPPERF_SCOPE("measured");
	touch_many();
	touch_few();
	compute();
	return 0;
}
