/*
 * usage: span_ends SCENE [IDLE_MS]
 *
 * Fires the USDT probes app:begin and app:end in the ways that make it hard to tell a slow span from one that has lost
 * its end. After the scene, the program sleeps for IDLE_MS outside any span.
 *
 *	return    six quick calls with pauses between them, of which every second one returns before its end probe
 *	longjmp   a call that longjmp() leaves
 *	nested    a span of 30 ms, inside which another span is left by longjmp()
 *	steps     a span of 30 ms that begins in one call of a function, and ends in a later call
 *	migrate   60 calls that each move the thread to another CPU, of which every 20th sleeps for 150 ms
 *	loop      five quick turns of a loop, each of which fires app:turn
 *	hang      a span that lasts until SIGUSR1, and prints "ready" from inside
 *	async     an async span that is still open when a child process exits
 */
#include <sched.h>
#include <setjmp.h>
#include <spperf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "workload.h"

/* The cross compiler has no <sys/sdt.h>, so this writes the probe's note itself. */
#define PROBE(name)                                                                                                    \
	__asm__ volatile("990: nop\n.pushsection .note.stapsdt,\"\",%%note\n.balign 4\n.4byte 8, 992f-991f, 3\n"       \
	                 ".asciz \"stapsdt\"\n991: .8byte 990b, 0, 0\n.asciz \"app\", \"" name "\", \"\"\n"            \
	                 "992: .balign 4\n.popsection\n" ::                                                            \
	                         : "memory")

#define PAUSE_US 30000

/* Its call makes the caller save its return address on the stack, on arm64 too. */
FRAME void work(void)
{
	burn(100);
}

FRAME void handle(bool fails)
{
	work();
	PROBE("begin");
	work();
	if (!fails)
		PROBE("end");
	work();
}

/* Leaves by longjmp() if there is a `landing`. With `has_inner`, it first calls itself with one. */
FRAME void query(jmp_buf *landing, bool has_inner)
{
	work();
	PROBE("begin");
	jmp_buf inner_landing;
	if (has_inner && !setjmp(inner_landing))
		query(&inner_landing, false);
	if (landing)
		longjmp(*landing, 1);
	sleep_us(PAUSE_US);
	PROBE("end");
	work();
}

FRAME void step(bool is_first)
{
	work();
	if (is_first)
		PROBE("begin");
	work();
	if (!is_first)
		PROBE("end");
	work();
}

FRAME void migrate(const cpu_set_t *allowed, int turn)
{
	PROBE("begin");
	cpu_set_t others = *allowed;
	CPU_CLR(sched_getcpu(), &others);
	if (CPU_COUNT(&others))
		sched_setaffinity(0, sizeof(others), &others);
	if (turn % 20 == 19)
		sleep_us(150000);
	PROBE("end");
}

FRAME void hang(void)
{
	PROBE("begin");
	await_signal(1);
	PROBE("end");
	work();
}

/* Sleeps in a frame that reaches further down the stack than those of the spans did. */
FRAME void idle(uint64_t duration_us)
{
	volatile char padding[4096] = { 0 };
	sleep_us(duration_us + padding[0]);
}

static void run_scene(const char *scene)
{
	static jmp_buf landing;
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (strcmp(scene, "return") == 0) {
		for (int i = 0; i < 6; i++) {
			handle(i % 2);
			idle(PAUSE_US);
		}
	} else if (strcmp(scene, "longjmp") == 0) {
		if (!setjmp(landing))
			query(&landing, false);
	} else if (strcmp(scene, "nested") == 0) {
		query(NULL, true);
	} else if (strcmp(scene, "steps") == 0) {
		step(true);
		idle(PAUSE_US);
		step(false);
	} else if (strcmp(scene, "migrate") == 0) {
		for (int i = 0; i < 60; i++) {
			migrate(&allowed, i);
			idle(PAUSE_US / 6);
		}
	} else if (strcmp(scene, "loop") == 0) {
		for (int i = 0; i < 5; i++)
			PROBE("turn");
	} else if (strcmp(scene, "hang") == 0) {
		hang();
	} else if (fork() == 0) {
		SPPERF_ASYNC_BEGIN("job", 1);
		_exit(0);
	} else {
		wait(NULL);
	}
}

int main(int count, char **arguments)
{
	run_scene(count > 1 ? arguments[1] : "");
	idle(count > 2 ? strtoull(arguments[2], NULL, 10) * 1000 : 0);
	return 0;
}
