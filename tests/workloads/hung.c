/*
 * usage: hung [IDLE_THREADS]
 *
 * Has threads whose waits never end. It starts IDLE_THREADS threads that block in idle(), and prints "ready". After
 * SIGUSR1, one thread waits in wait_for_ever() for a lock that is never released, and another waits in wait_a_second()
 * for a lock that is released after 1.2 s. The program then prints "released", and sleeps until it is killed.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

static pthread_mutex_t kept = PTHREAD_MUTEX_INITIALIZER, released = PTHREAD_MUTEX_INITIALIZER;

FRAME void *wait_for_ever(void *unused)
{
	pthread_mutex_lock(&kept);
	return unused;
}

FRAME void *wait_a_second(void *unused)
{
	pthread_mutex_lock(&released);
	return unused;
}

FRAME void *idle(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_t thread;
	for (long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0; count > 0; count--)
		if (pthread_create(&thread, &small, idle, NULL) != 0)
			return 1;
	say_ready();
	sigwait(&signals, &(int){ 0 });

	pthread_mutex_lock(&kept);
	pthread_mutex_lock(&released);
	pthread_create(&thread, NULL, wait_for_ever, NULL);
	pthread_create(&thread, NULL, wait_a_second, NULL);
	sleep_us(1200000);
	pthread_mutex_unlock(&released);
	pthread_join(thread, NULL);
	puts("released");
	fflush(stdout);
	pause();
	return 0;
}
