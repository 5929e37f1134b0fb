/*
 * Calls the Go program in the directory above as a library. With an argument, it first gives its thread an alternate
 * signal stack, which Go then uses in place of its own, and it runs the program twice.
 */
#include <signal.h>

void enterGo(void);

int main(int argc, __attribute__((unused)) char **argv)
{
	static char signal_stack[100000];
	if (argc > 1 && sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) }, 0))
		return 1;
	for (int i = 0; i < argc; i++)
		enterGo();
	return 0;
}
