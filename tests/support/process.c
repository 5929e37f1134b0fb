#include "tests/support/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"

/* The pids of the children, with 0 for those that have been waited for. Each child leads a process group. */
static ARRAY(pid_t) running;

__attribute__((destructor)) static void kill_running(void)
{
	FOR_EACH(pid, running)
		if (*pid)
			kill(-*pid, SIGKILL);
}

static void redirect(int fd, const char *path, int flags)
{
	int opened = open(path, flags);
	if (opened < 0 || dup2(opened, fd) < 0)
		_exit(126);
	close(opened);
}

static struct child spawn(const char *command)
{
	static unsigned serial;
	struct child child = { .out_path = scratch_path(text_of("%u.out", serial)),
		               .err_path = scratch_path(text_of("%u.err", serial)) };
	serial++;
	write_whole_file(child.out_path, "", 0);
	write_whole_file(child.err_path, "", 0);
	const char *path = text_of("%s:%s", built_path(""), getenv("PATH"));
	child.pid = fork();
	assert_true(child.pid >= 0);
	if (child.pid == 0) {
		setpgid(0, 0);
		signal(SIGINT, SIG_DFL);
		setenv("PATH", path, 1);
		redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
		redirect(STDOUT_FILENO, child.out_path, O_WRONLY | O_APPEND);
		redirect(STDERR_FILENO, child.err_path, O_WRONLY | O_APPEND);
		execl("/bin/sh", "sh", "-c", command, (char *)NULL);
		_exit(127);
	}
	arrput(running, child.pid);
	return child;
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

struct outcome finish(const struct child *child)
{
	int status;
	struct rusage usage;
	assert_int_equal(wait4(child->pid, &status, 0, &usage), child->pid);
	FOR_EACH(pid, running)
		if (*pid == child->pid)
			*pid = 0;
	return (struct outcome){ .status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
		                 .out = read_whole_file(child->out_path, NULL),
		                 .err = read_whole_file(child->err_path, NULL),
		                 .cpu_seconds = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime),
		                 .peak_bytes = (double)usage.ru_maxrss * 1024 };
}

struct outcome run(const char *format, ...)
{
	struct child child = spawn(keep(FORMAT_ARGUMENTS(format)));
	return finish(&child);
}

struct outcome run_ok(const char *format, ...)
{
	const char *command = keep(FORMAT_ARGUMENTS(format));
	struct outcome outcome = run("%s", command);
	if (outcome.status != 0) {
		fprintf(stderr, "%s\n%.4000s%.4000s", command, outcome.out, outcome.err);
		fail_msg("the command above exited with %d", outcome.status);
	}
	return outcome;
}

struct child start(const char *format, ...)
{
	return spawn(text_of("exec %s", (char *)keep(FORMAT_ARGUMENTS(format))));
}

static bool has_ended(const struct child *child)
{
	siginfo_t info = { 0 };
	return waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void await_output(const struct child *child, const char *text)
{
	for (uint64_t deadline_ns = monotonic_ns() + 60 * NS_PER_SECOND;; sleep_ms(5)) {
		bool is_last_attempt = has_ended(child) || monotonic_ns() > deadline_ns;
		const char *err = read_whole_file(child->err_path, NULL);
		if (strstr(err, text) || strstr(read_whole_file(child->out_path, NULL), text))
			return;
		if (is_last_attempt)
			fail_msg("the command never printed \"%s\"; its stderr:\n%s", text, err);
	}
}

struct outcome stop(const struct child *child, int signal_number)
{
	assert_int_equal(kill(child->pid, signal_number), 0);
	return finish(child);
}

double cpu_seconds_so_far(pid_t pid)
{
	clockid_t clock;
	assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
	return (double)clock_read_ns(clock) / NS_PER_SECOND;
}

void sleep_ms(unsigned duration_ms)
{
	struct timespec duration = timespec_from_ns(duration_ms * NS_PER_MS);
	nanosleep(&duration, NULL);
}

void require_root(void)
{
	if (geteuid() != 0)
		cannot_run("it needs root");
}

void require_program(const char *name)
{
	if (run("command -v %s", name).status != 0)
		cannot_run(text_of("%s is not installed (run `make setup test`)", name));
}

void require_loopback(void)
{
	require_root();
	if (getenv("SPPERF_EMULATED"))
		run_ok("ip link set lo up");
}
