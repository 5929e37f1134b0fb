/*
 * Spins for half a second of CPU time in two functions with damaged call frame information (CFI). Evaluating the CFI of
 * either would make libdw fill 800 MB of memory, which the recorder must avoid. It takes no arguments.
 */
#include <time.h>

#define SPIN() for (volatile unsigned long i = 0; i < 1000000; i++)

__attribute__((noinline)) static void huge_register_number(void)
{
	__asm__ volatile(".cfi_undefined 50000000");
	SPIN();
}

__attribute__((noinline)) static void many_remembered_rows(void)
{
	__asm__ volatile(".cfi_undefined 2500\n.rept 20000\n.cfi_remember_state\n.endr");
	SPIN();
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 2) {
		huge_register_number();
		many_remembered_rows();
	}
	return 0;
}
