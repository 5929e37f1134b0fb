/*
 * A server that hangs. It serves 50 quick requests, prints "ready", and then serves one that waits in take_row() until
 * SIGUSR1 arrives. After that it serves 50 more, prints "done" and exits. Each request has both markers and USDT
 * probes.
 */
#include <spperf.h>
#include <stdbool.h>
#include <sys/sdt.h>

#include "../workload.h"

static sigset_t release_signal;

FRAME void take_row(void)
{
	int number;
	say_ready();
	sigwait(&release_signal, &number);
}

FRAME void handle(bool hangs)
{
	SPPERF_SCOPE("request");
	DTRACE_PROBE(server, begin);
	if (hangs)
		take_row();
	sleep_us(100);
	DTRACE_PROBE(server, end);
}

int main(void)
{
	sigemptyset(&release_signal);
	sigaddset(&release_signal, SIGUSR1);
	sigprocmask(SIG_BLOCK, &release_signal, NULL);
	for (int request = 0; request <= 100; request++)
		handle(request == 50);
	puts("done");
}
