/*
 * A 32-bit x86 program that spins in count() and exits. It is built with -m32 -nostdlib, so that the test needs no
 * 32-bit C library.
 */
void count(void);
void _start(void);

__attribute__((noinline)) void count(void)
{
	for (volatile int i = 0; i < 100000000; i++)
		;
}

void _start(void)
{
	count();
	/* exit(0) */
	__asm__ volatile("mov $1, %eax; xor %ebx, %ebx; int $0x80");
}
