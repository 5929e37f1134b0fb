/*
 * Imitates as much of CPython 3.11 as a wait for the GIL involves, for a C library that no installed Python was built
 * with. It waits in turn for the GIL, and for a lock as `threading` has them.
 */
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#ifndef MINOR_VERSION
#define MINOR_VERSION 11
#endif

#define TURN_COUNT 20
#define WAIT_NS 5000000

/* NOLINTBEGIN: these are CPython's names. */
const unsigned long Py_Version = 0x030000f0 | MINOR_VERSION << 16;
char Py_Initialize, PyEval_EvalCode, _PyEval_EvalFrameDefault;

static char interpreter[1024];

struct {
	char before_interpreters[40];
	void *interpreters;
	char before_condition[344];
	pthread_cond_t condition;
	pthread_mutex_t mutex;
	char rest[1024];
} _PyRuntime = { .interpreters = interpreter };
/* NOLINTEND */

static struct timespec soon(void)
{
	struct timespec time;
	clock_gettime(CLOCK_REALTIME, &time);
	long end_ns = time.tv_nsec + WAIT_NS;
	return (struct timespec){ time.tv_sec + end_ns / 1000000000, end_ns % 1000000000 };
}

int main(void)
{
	sem_t lock;
	sem_init(&lock, 0, 0);
	pthread_mutex_lock(&_PyRuntime.mutex);
	for (int turn = 0; turn < TURN_COUNT; turn++) {
		struct timespec deadline = soon();
		pthread_cond_timedwait(&_PyRuntime.condition, &_PyRuntime.mutex, &deadline);
		deadline = soon();
		sem_timedwait(&lock, &deadline);
	}
	return 0;
}
