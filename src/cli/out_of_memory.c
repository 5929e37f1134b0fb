#include "cli/out_of_memory.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tui/screen.h"

/* This is static because the out-of-memory handler takes no context. */
static _Atomic pid_t command_pid;

static void write_stderr(const char *line)
{
	(void)!write(STDERR_FILENO, line, strlen(line));
}

void out_of_memory_await_command(pid_t pid)
{
	static const int awaited[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT_OF(awaited); i++)
		sigaddset(&signals, awaited[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	while (waitpid(pid, NULL, WNOHANG) == 0) {
		siginfo_t info;
		int number = sigtimedwait(&signals, &info, &(struct timespec){ .tv_sec = 1 });
		/*
		 * A signal from the terminal (SI_KERNEL) went to the whole process group, so the command already has
		 * it.
		 */
		if (number > 0 && number != SIGCHLD && number != SIGUSR1 && info.si_code != SI_KERNEL)
			kill(pid, number);
	}
	_exit(EXIT_FAILURE);
}

/*
 * An orderly shutdown is impossible without memory. An exec ends the other threads, releases all memory and closes the
 * descriptor of every probe, while the command remains a child of this process.
 */
static void end_without_memory(void)
{
	screen_restore();
	write_stderr("spperf: out of memory (free some, or raise ulimit -v)\n");
	pid_t pid = command_pid;
	if (!pid)
		return;
	write_stderr("spperf: the recording ends with what was written so far: waiting for the command's exit\n");
	char number[16];
	snprintf(number, sizeof(number), "%d", pid);
	execl("/proc/self/exe", "spperf", "__await", number, (char *)NULL);
	out_of_memory_await_command(pid);
}

void out_of_memory_install_handler(void)
{
	memory_set_failure_handler(end_without_memory);
}

void out_of_memory_set_command(pid_t pid)
{
	command_pid = pid;
}
