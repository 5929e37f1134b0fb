/*
 * usage: marked [--await] [--buffered] SCENARIO [ARGUMENT]
 *
 * Uses the span markers of spperf.h. The table `scenarios` lists the scenarios, and the comment on each one's function
 * says what a test can expect of it.
 *
 * With --await, the program prints "ready", and then runs the scenario at each SIGUSR1 and prints "done" and the number
 * of the round. With --buffered, each thread first waits until it has a buffer (see buffered.h).
 */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "buffered.h"

static const char *argument = "";
static bool is_buffered;
static volatile long handled;
static sigjmp_buf escape;

static void prepare_thread(void)
{
	if (is_buffered)
		await_buffer();
}

static void run_thread(void *(*body)(void *), void *context)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, body, context) != 0 || pthread_join(thread, NULL) != 0)
		abort();
}

static void *finish_request(void *unused)
{
	prepare_thread();
	SPPERF_THREAD_NAME("a name longer than the kernel keeps");
	SPPERF_ASYNC_RESUME(7);
	SPPERF_ASYNC_SUSPEND(7);
	SPPERF_ASYNC_END(7);
	return unused;
}

/*
 * Uses each kind of marker, and overwrites names and tags after passing them, so they must have been copied. Prints the
 * line number of its SPPERF_FRAME(), and whether markers are active.
 */
static void every_marker(void)
{
	SPPERF_FUNCTION();
	static char text[16];
	strcpy(text, "first");
	SPPERF_SCOPE_TAG("query", text);
	SPPERF_BEGIN(text);
	strcpy(text, "second, cut");
	SPPERF_BEGIN_NAMED(text, 6);
	memset(text, 'x', sizeof(text));
	SPPERF_END();
	SPPERF_END();
	SPPERF_BEGIN_TAG("load", "a.png");
	SPPERF_END();
	SPPERF_ASYNC_BEGIN("request", 7);
	run_thread(finish_request, NULL);
	SPPERF_MARK("flushed");
	SPPERF_COUNTER("queue", 2.5);
	SPPERF_FRAME();
	printf("line %d, active %d\n", __LINE__ - 1, SPPERF_ACTIVE());
}

/*
 * Marks one span, and prints the time in microseconds just before and after it begins, and just before and after it
 * ends.
 */
static void timed(void)
{
	uint64_t before_us = clock_us(CLOCK_MONOTONIC);
	SPPERF_BEGIN("timed");
	uint64_t first_us = clock_us(CLOCK_MONOTONIC);
	spin_us(6000);
	uint64_t last_us = clock_us(CLOCK_MONOTONIC);
	SPPERF_END();
	printf("%lu %lu %lu %lu\n", before_us, first_us, last_us, clock_us(CLOCK_MONOTONIC));
}

/* Marks a pair of spans: "inner" inside "outer". */
static void pair(void)
{
	SPPERF_SCOPE("outer");
	SPPERF_BEGIN("inner");
	SPPERF_END();
}

/* Marks ARGUMENT pairs. */
static void pairs(void)
{
	for (long left = strtol(argument, NULL, 10); left > 0; left--)
		pair();
}

static void *mark_pairs(void *unused)
{
	prepare_thread();
	pairs();
	return unused;
}

/* Starts three threads for each CPU. They run at the same time, and each marks ARGUMENT pairs. */
static void busy_threads(void)
{
	static pthread_t threads[3 * CPU_SETSIZE];
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int i = 0; i < 3 * CPU_COUNT(&allowed); i++)
		pthread_create(&threads[i], NULL, mark_pairs, NULL);
	for (int i = 0; i < 3 * CPU_COUNT(&allowed); i++)
		pthread_join(threads[i], NULL);
}

/* Prints "ready" inside a span that never ends, and marks spans of 300 microseconds until it is killed. */
static void busy(void)
{
	SPPERF_BEGIN("long");
	say_ready();
	for (;;) {
		SPPERF_BEGIN("long");
		SPPERF_SCOPE("step");
		spin_us(300);
		SPPERF_END();
	}
}

static void *mark_and_exit(void *name)
{
	prepare_thread();
	SPPERF_SCOPE((const char *)name);
	return NULL;
}

static void *mark_and_sleep(void *barrier)
{
	mark_and_exit("sleeper");
	pthread_barrier_wait(barrier);
	pause();
	return NULL;
}

/*
 * Marks spans in three threads: one that then sleeps, one that exits, and the main thread. The process then ends as
 * ARGUMENT says: "kill", "crash", "_exit" or "exec". With any other argument the function returns.
 */
static void ending(void)
{
	pthread_barrier_t barrier;
	pthread_t sleeper;
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&sleeper, NULL, mark_and_sleep, &barrier);
	pthread_barrier_wait(&barrier);
	run_thread(mark_and_exit, "leaver");
	pair();
	if (strcmp(argument, "kill") == 0)
		raise(SIGKILL);
	if (strcmp(argument, "crash") == 0)
		raise(SIGSEGV);
	if (strcmp(argument, "_exit") == 0)
		_exit(0);
	if (strcmp(argument, "exec") == 0)
		execl("/bin/true", "true", NULL);
}

/*
 * Sets a mark before a fork, one in the child, and one after the child has ended. The child executes this program
 * again, to mark one pair.
 */
static void forking(void)
{
	SPPERF_MARK("parent");
	pid_t child = fork();
	if (child == 0) {
		prepare_thread();
		SPPERF_MARK("child");
		execl("/proc/self/exe", "marked", "pairs", "1", NULL);
	}
	waitpid(child, NULL, 0);
	SPPERF_MARK("reaped");
}

static long count_entries(const char *path)
{
	long count = 0;
	DIR *folder = opendir(path);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/*
 * Runs 1,000 threads one after another, each of which marks one span. Prints by how many bytes the address space has
 * grown since the first thread ended, which stays small if buffers are reused.
 */
static void churn(void)
{
	run_thread(mark_and_exit, "short");
	long pages = mapped_pages();
	for (int i = 1; i < 1000; i++)
		run_thread(mark_and_exit, "short");
	printf("%ld\n", (mapped_pages() - pages) * getpagesize());
}

static const char *count_evaluation(void)
{
	handled++;
	return "evaluated";
}

/*
 * Runs 1,000 rounds of markers, and prints what they did to the process: whether errno is unchanged, the number of new
 * file descriptors, the number of threads, whether memory was mapped, and how many arguments were evaluated.
 */
static void side_effects(void)
{
	long files = count_entries("/proc/self/fd"), pages = mapped_pages();
	errno = EDOM;
	for (int i = 0; i < 1000; i++) {
		SPPERF_SCOPE_TAG(count_evaluation(), count_evaluation());
		SPPERF_COUNTER("counter", *count_evaluation());
		SPPERF_THREAD_NAME(count_evaluation());
	}
	bool kept_errno = errno == EDOM, mapped = mapped_pages() != pages;
	printf("kept errno %d, new files %ld, threads %ld, mapped %d, evaluated %ld\n", kept_errno,
	       count_entries("/proc/self/fd") - files, count_entries("/proc/self/task") - 2, mapped, handled);
}

/* Marks 1,000 pairs whose timestamps can be equal, inside 40 "move" spans that each start by changing CPU. */
static void ties(void)
{
	cpu_set_t allowed, one;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int done = 0, cpu = 0; done < 40; cpu = (cpu + 1) % CPU_SETSIZE) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		SPPERF_SCOPE("move");
		sched_setaffinity(0, sizeof(one), &one);
		for (int i = 0; i < 25; i++)
			pair();
		done++;
	}
}

FRAME void jump_out_of_scope(void)
{
	SPPERF_SCOPE("jumped over");
	siglongjmp(escape, 1);
}

/*
 * Leaves markers unbalanced. ARGUMENT "end" ends a span twice, "begin" begins 20,000 spans and ends none, and anything
 * else leaves a scope with siglongjmp().
 */
static void misuse(void)
{
	if (strcmp(argument, "end") == 0) {
		SPPERF_SCOPE("ended twice");
		SPPERF_END();
	} else if (strcmp(argument, "begin") == 0) {
		for (int i = 0; i < 20000; i++)
			SPPERF_BEGIN("never ended");
	} else {
		SPPERF_SCOPE("catcher");
		if (!sigsetjmp(escape, 0))
			jump_out_of_scope();
	}
}

static void mark_in_handler(__attribute__((unused)) int number)
{
	SPPERF_SCOPE_TAG("handler", "a-tag-of-several-words");
	handled++;
}

static void leave_handler(__attribute__((unused)) int number)
{
	handled++;
	siglongjmp(escape, 1);
}

static void set_timer(void (*handler)(int), long interval_us)
{
	signal(SIGALRM, handler);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, interval_us }, { 0, interval_us } }, NULL);
}

/* Marks pairs while a frequent signal's handler marks spans too. Prints the numbers of pairs and of signals. */
static void signals(void)
{
	long rounds = 0;
	for (set_timer(mark_in_handler, 50); handled < 500 && rounds < 150000; rounds++)
		pair();
	set_timer(SIG_IGN, 0);
	printf("%ld %ld\n", rounds, handled);
}

/*
 * Jumps out of a signal handler 60 times. The interrupted loop consists almost entirely of markers, so some of the
 * jumps leave a marker half finished. The pair at the end must still be recorded.
 */
static void abandoned(void)
{
	if (!sigsetjmp(escape, 1))
		set_timer(leave_handler, 100);
	while (handled < 60)
		SPPERF_MARK("tick");
	set_timer(SIG_IGN, 0);
	sleep_us(400000);
	pair();
}

/* Uses names and tags of the maximum length and of one byte more. Then sets ARGUMENT marks with distinct names. */
static void limits(void)
{
	static char text[2000];
	const size_t lengths[] = { 512, 513, 1024, 1025 };
	for (int i = 0; i < 4; i++) {
		memset(text, 'a' + i, lengths[i]);
		SPPERF_SCOPE_TAG(i < 2 ? text : "tagged", i < 2 ? NULL : text);
	}
	SPPERF_SCOPE("names");
	for (long i = strtol(argument, NULL, 10); i > 0; i--) {
		snprintf(text, sizeof(text), "name %ld", i);
		SPPERF_MARK(text);
	}
}

/*
 * Overwrites the main thread's buffer with garbage, including one of its cursors, as a stray pointer would. Another
 * thread then marks the span "unharmed", which must still be recorded.
 */
static void scribble(void)
{
#ifdef SPPERF_THREAD_BUFFERS
	unsigned short seed[3] = { 1, 2, 3 };
	for (int round = 0; round < 300; round++) {
		for (int i = 0; i < 50; i++)
			pair();
		struct spperf_v2_buffer *buffer = spperf_v2_this_thread(spperf_v2_module.process)->buffer;
		for (int i = 0; i < 4000; i++)
			((char *)buffer->words)[nrand48(seed) % sizeof(buffer->words)] = (char)nrand48(seed);
		buffer->handed_over -= round % 10 ? 0 : nrand48(seed) % 10000;
	}
#endif
	run_thread(mark_and_exit, "unharmed");
}

/* Uses 30 ms of CPU time on behalf of the async span with id 1. */
FRAME void work_for_request(void)
{
	SPPERF_ASYNC_RESUME(1);
	spin_us(30000);
	SPPERF_ASYNC_SUSPEND(1);
}

FRAME void *take_a_turn(void *unused)
{
	work_for_request();
	spin_us(30000);
	return unused;
}

/* Marks one async span, for which two threads work in turn. Each also does 30 ms of unrelated work. */
static void async(void)
{
	SPPERF_ASYNC_BEGIN("request", 1);
	run_thread(take_a_turn, NULL);
	take_a_turn(NULL);
	SPPERF_ASYNC_END(1);
}

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "every", every_marker },
	{ "timed", timed },
	{ "pairs", pairs },
	{ "busy", busy },
	{ "ending", ending },
	{ "fork", forking },
	{ "churn", churn },
	{ "ties", ties },
	{ "side-effects", side_effects },
	{ "misuse", misuse },
	{ "abandoned", abandoned },
	{ "signals", signals },
	{ "limits", limits },
	{ "scribble", scribble },
	{ "async", async },
	{ "busy-threads", busy_threads },
};

static void run_at_each_signal(void (*run)(void))
{
	SPPERF_THREAD_NAME("named early");
	for (int round = 1;; round++) {
		await_signal(round);
		prepare_thread();
		run();
		printf("done %d\n", round);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	bool awaits = argc > 1 && strcmp(argv[1], "--await") == 0;
	is_buffered = argc > 1 + awaits && strcmp(argv[1 + awaits], "--buffered") == 0;
	int first = 1 + awaits + is_buffered;
	if (argc > first + 1)
		argument = argv[first + 1];
	for (size_t i = 0; argc > first && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (strcmp(argv[first], scenarios[i].name) != 0)
			continue;
		if (awaits) {
			run_at_each_signal(scenarios[i].run);
		} else {
			prepare_thread();
			scenarios[i].run();
		}
		return 0;
	}
	return 2;
}
