/*
 * usage: usdt FILE
 *
 * For tests of --span-usdt: a program with USDT probes and semaphores of its own. Each job() fires shop:job__start,
 * whose first argument is a text, and then shop:job__done. Among the jobs are a nested one, one that longjmp() leaves,
 * and one in a child process. The texts include an invalid pointer, 2,999 characters, and the contents of FILE. At the
 * end, shop:round fires three times.
 *
 * With -DWIDE_SITES each probe site is a five-byte x86-64 no-op, which spperf must refuse to probe.
 */
#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workload.h"

#ifdef WIDE_SITES
#undef _SDT_NOP
#define _SDT_NOP .8byte 0x9090900000441f0f
#endif

#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short shop_##name##_semaphore

SEMAPHORE(job__start);
SEMAPHORE(job__done);
SEMAPHORE(round);

static jmp_buf landing;

FRAME void job(const char *text, int number, const char *inner)
{
	if (shop_job__start_semaphore)
		DTRACE_PROBE3(shop, job__start, text, number, 2);
	if (inner)
		job(inner, number + 1, NULL);
	if (number == 99)
		longjmp(landing, 1);
	DTRACE_PROBE(shop, job__done);
}

/* FILE must hold text. It is mapped but never touched, so its page is not present when the probe fires. */
int main(int count, char **arguments)
{
	static char long_text[3000];
	const char *untouched = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(arguments[count - 1], O_RDONLY), 0);
	job("outer", -1, "inner");
	job(untouched, 1, NULL);
	job((const char *)8, 2, NULL);
	if (!setjmp(landing))
		job("failing", 99, NULL);
	if (fork() == 0) {
		job("child", 3, NULL);
		_exit(0);
	}
	wait(NULL);
	job(memset(long_text, 'x', sizeof(long_text) - 1), 4, NULL);
	for (int i = 0; i < 3; i++)
		DTRACE_PROBE(shop, round);
	return 0;
}
