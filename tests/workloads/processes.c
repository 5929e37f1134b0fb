/*
 * usage: processes [MODE [ARGUMENT...]]
 *
 * Starts and ends threads and processes, and loads libraries. Each LIBRARY is a build of processes/named_work.c. All
 * times are CPU time.
 *
 *	brief-threads            alternates 3,000 short-lived threads with work in the main thread
 *	main-exits               prints "ready" once the main thread has exited, and works for a minute
 *	idle-threads             starts 2,000 idle threads, prints "ready", and works for a minute
 *	names NAME...            for each NAME, a thread works for 10 ms, takes that name, and works for 30 ms
 *	family                   starts children before and after SIGUSR1: see run_family()
 *	reload LIBRARY...        loads each library, works in it for 100 ms, and unloads it
 *	keep-loaded LIBRARY...   loads every library, prints "ready", and works in the last for a minute
 *	touchy                   aborts if the recorder disturbs it: see run_touchy()
 *	secret                   works for 50 ms with "hunter2" on its stack, which no recording may contain
 *	abort, kill              works for 100 ms, and dies of SIGABRT or SIGKILL
 *
 * With any other mode, or none, it works for 100 ms and exits with status 3.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define IDLE_THREAD_COUNT 2000
#define LONG_US 60000000

static _Atomic uint64_t brief_us;

static uint64_t thread_cpu_us(void)
{
	return clock_us(CLOCK_THREAD_CPUTIME_ID);
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	pthread_t thread;
	if (pthread_create(&thread, &attributes, run, argument) != 0)
		abort();
	return thread;
}

FRAME void *brief_work(void *unused)
{
	uint64_t start_us = thread_cpu_us();
	spin_us(200);
	brief_us += thread_cpu_us() - start_us;
	return unused;
}

/* The duration is random, because rounds of equal length can fall into step with the sampling interval. */
FRAME void steady_work(void)
{
	spin_us(30 + (uint64_t)random() % 400);
}

/* Prints brief_work()'s percentage of the CPU time of brief_work() and steady_work(), by the threads' own clocks. */
static void run_brief_threads(void)
{
	uint64_t steady_us = 0;
	for (int i = 0; i < 3000; i++) {
		pthread_join(start_thread(brief_work, NULL), NULL);
		uint64_t start_us = thread_cpu_us();
		steady_work();
		steady_us += thread_cpu_us() - start_us;
	}
	printf("%f\n", 100.0 * (double)brief_us / (double)(brief_us + steady_us));
}

FRAME void *worker(void *duration_us)
{
	spin_us((uintptr_t)duration_us);
	return NULL;
}

FRAME void *orphan(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	say_ready();
	return worker((void *)LONG_US);
}

FRAME void *idler(void *unused)
{
	pause();
	return unused;
}

static void run_idle_threads(void)
{
	for (int i = 0; i < IDLE_THREAD_COUNT; i++)
		start_thread(idler, NULL);
	say_ready();
	pthread_join(start_thread(worker, (void *)LONG_US), NULL);
}

FRAME void *renamed(void *name)
{
	worker((void *)10000);
	prctl(PR_SET_NAME, name);
	return worker((void *)30000);
}

FRAME void child_work(uint64_t duration_us)
{
	spin_us(duration_us);
}

FRAME void late_child_work(uint64_t duration_us)
{
	spin_us(duration_us);
}

static pid_t fork_child(void (*work)(uint64_t), uint64_t duration_us)
{
	pid_t pid = fork();
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work(duration_us);
		_exit(0);
	}
	return pid;
}

static sigset_t block_user_signal(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signals;
}

/*
 * Forks a child that works for a minute, and prints "ready". At SIGUSR1 it starts a thread and a second child, which
 * each use 100 ms of CPU time, and returns when both have ended.
 */
static void run_family(void)
{
	sigset_t signals = block_user_signal();
	fork_child(child_work, LONG_US);
	say_ready();
	sigwaitinfo(&signals, NULL);
	pid_t late_child = fork_child(late_child_work, 100000);
	pthread_join(start_thread(worker, (void *)100000), NULL);
	waitpid(late_child, NULL, 0);
}

/* Loads each library, prints the address of its entry(), and calls it. Unloads the library unless `keeps` is set. */
FRAME void run_libraries(char **paths, uint64_t duration_us, int keeps)
{
	for (; *paths; paths++) {
		void *library = dlopen(*paths, RTLD_NOW);
		void (*entry)(uint64_t) = library ? (void (*)(uint64_t))dlsym(library, "entry") : NULL;
		if (!entry)
			abort();
		printf("%p\n", (void *)entry);
		entry(duration_us);
		if (!keeps)
			dlclose(library);
	}
}

FRAME void keep_secret(void)
{
	char password[64];
	snprintf(password, sizeof(password), "hunter%d", 2);
	__asm__ volatile("" : : "r"(password) : "memory");
	worker((void *)50000);
	__asm__ volatile("" : : "r"(password) : "memory");
}

static void abort_on_signal(int signal_number)
{
	(void)signal_number;
	abort();
}

/*
 * Prints "ready", and works until SIGUSR1. Aborts if another signal arrives, or if its wait is interrupted, as happens
 * when the process is stopped or traced.
 */
static void run_touchy(void)
{
	sigset_t signals = block_user_signal();
	for (int signal_number = 1; signal_number < SIGRTMIN; signal_number++)
		signal(signal_number, abort_on_signal);
	say_ready();
	while (sigtimedwait(&signals, NULL, &(struct timespec){ .tv_nsec = 1000000 }) < 0) {
		if (errno != EAGAIN)
			abort();
		worker((void *)2000);
	}
}

int main(int argument_count, char **arguments)
{
	const char *mode = argument_count > 1 ? arguments[1] : "";
	if (strcmp(mode, "brief-threads") == 0) {
		run_brief_threads();
	} else if (strcmp(mode, "main-exits") == 0) {
		start_thread(orphan, (void *)pthread_self());
		pthread_exit(NULL);
	} else if (strcmp(mode, "idle-threads") == 0) {
		run_idle_threads();
	} else if (strcmp(mode, "names") == 0) {
		for (char **name = arguments + 2; *name; name++)
			pthread_join(start_thread(renamed, *name), NULL);
	} else if (strcmp(mode, "family") == 0) {
		run_family();
	} else if (strcmp(mode, "reload") == 0) {
		run_libraries(arguments + 2, 100000, 0);
	} else if (strcmp(mode, "keep-loaded") == 0) {
		run_libraries(arguments + 2, 0, 1);
		say_ready();
		run_libraries(arguments + argument_count - 1, LONG_US, 1);
	} else if (strcmp(mode, "touchy") == 0) {
		run_touchy();
	} else if (strcmp(mode, "secret") == 0) {
		keep_secret();
	} else {
		worker((void *)100000);
		if (strcmp(mode, "abort") == 0)
			abort();
		if (strcmp(mode, "kill") == 0)
			raise(SIGKILL);
		return 3;
	}
	return 0;
}
