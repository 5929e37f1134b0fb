// go:build cgo

/* The C functions that with_c.go calls. */
#include <signal.h>

void calledBack(void);
void spin_in_c(void);
void call_back(void);
void signal_self(void);

/* This moves Go's own thread-local variable away from the thread pointer. */
static volatile __thread long sums[1000];

void spin_in_c(void)
{
	for (int i = 0; i < 1000000; i++)
		sums[0] += i;
}

void call_back(void)
{
	calledBack();
	sums[1]++;
}

void signal_self(void)
{
	for (int i = 0; i < 100; i++)
		raise(SIGURG);
}
