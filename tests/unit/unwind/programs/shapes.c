/*
 * A short program that goes through every shape of stack frame, for a test that unwinds at each instruction. With an
 * argument, it stops itself with SIGSTOP once the loader has finished. With the argument "thread", it starts a thread
 * instead of going through the shapes.
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

static volatile int sink;

FRAME int tiny(int value)
{
	return value + sink;
}

FRAME void use(volatile char *bytes)
{
	bytes[0] = (char)tiny(1);
}

FRAME void large_frame(void)
{
	char bytes[100 << 10];
	use(bytes);
	sink++;
}

FRAME void growing_frame(int size_bytes)
{
	use(alloca(size_bytes));
	sink++;
}

/*
 * When a realigned frame also has arguments on the stack, gcc's CFI finds the CFA first through a scratch register, and
 * later through a word in memory.
 */
FRAME void realigned_frame(int a, int b, int c, int d, int e, int f, int on_stack)
{
	_Alignas(64) char bytes[64];
	use(bytes);
	use(alloca(on_stack));
	sink += a + b + c + d + e + f;
}

FRAME int many_registers(int depth)
{
	if (!depth)
		return 0;
	int a = tiny(1), b = tiny(2), c = tiny(3), d = tiny(4), e = tiny(5);
	return many_registers(depth - 1) * a + b * c + d * e + tiny(a + b + c + d + e);
}

FRAME int compare(const void *left, const void *right)
{
	return tiny(*(const int *)left - *(const int *)right);
}

FRAME void handler(__attribute__((unused)) int signal_number)
{
	sink += tiny(2);
}

FRAME void *in_thread(void *argument)
{
	sink += many_registers(1);
	return argument;
}

FRAME void run_thread(void)
{
	pthread_t thread;
	if (!pthread_create(&thread, NULL, in_thread, NULL))
		pthread_join(thread, NULL);
}

FRAME void run_shapes(void)
{
	large_frame();
	growing_frame(40 + sink % 2);
	realigned_frame(sink, sink, sink, sink, sink, sink, 16 + sink % 2);
	sink += many_registers(2);

	int numbers[] = { 3, 1, 2 };
	qsort(numbers, 3, sizeof(*numbers), compare);
	/*
	 * The vDSO retries a precise clock read whenever a timer tick intervenes, which always happens under
	 * single-stepping. So this reads a coarse clock.
	 */
	sink += (int)time(NULL);
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

__attribute__((noreturn)) FRAME void leave(void)
{
	exit(tiny(0) & 0);
}

/* The call is this function's last instruction, so its return address lies outside the function. */
FRAME void never_returns(void)
{
	sink++;
	leave();
}

int main(int argc, char **argv)
{
	if (argc > 1)
		raise(SIGSTOP);
	if (argc > 1 && !strcmp(argv[1], "thread"))
		run_thread();
	else
		run_shapes();
	never_returns();
}
