/*
 * usage: marker_hazards [--await] SCENARIO [NUMBER] [early|threaded]
 *
 * Uses span markers where few operations are safe: under seccomp, in signal handlers, in malloc(), in a child of
 * vfork(), and after the program has moved its own code. The table `scenarios` lists the scenarios, and the comment on
 * each one's function says what it does. A scenario exits with 0 if nothing crashed or hung.
 *
 * With --await, the program prints "ready", and starts the scenario at SIGUSR1. See before_constructors() for "early"
 * and "threaded".
 */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "buffered.h"
#include "filter.h"

#define HANG_LIMIT_SECONDS 60

static long number;
static char plugin_path[4096];
static pthread_barrier_t barrier;
static volatile sig_atomic_t is_over, has_marked_malloc, handled;
/* If set, a function that marks a span in a library that is never unloaded. */
static void (*volatile mark_in_plugin)(void);

static void check(bool holds)
{
	if (!holds)
		abort();
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void *__libc_malloc(size_t size_bytes);

/* Replaces the C library's malloc(), and marks a span in each call once `has_marked_malloc` is set. */
void *malloc(size_t size)
{
	if (!has_marked_malloc)
		return __libc_malloc(size);
	SPPERF_SCOPE("malloc");
	if (mark_in_plugin)
		mark_in_plugin();
	return __libc_malloc(size);
}

static void mark_spans(long count)
{
	for (; count > 0; count--) {
		SPPERF_SCOPE_TAG("span", "tag");
	}
}

static void forbid_system_calls(void)
{
	check(forbid_all_but_exit());
}

static void enter_strict_mode(void)
{
	check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
}

/* Makes reading the TSC raise SIGSEGV. Failure is ignored, because older arm64 kernels lack this setting. */
static void forbid_tsc(void)
{
	prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
}

static void (*const restrictions[])(void) = { forbid_system_calls, enter_strict_mode, forbid_tsc };

/*
 * Applies one of `restrictions`, marks `count` spans, and exits. The spans are spaced out, so that the recorder's
 * answer about which clock the thread may read arrives while the thread is still marking.
 */
static _Noreturn void mark_when_restricted(size_t restriction, long count)
{
	SPPERF_MARK("unrestricted");
	restrictions[restriction]();
	for (long i = 0; i < count; i++) {
		mark_spans(1);
		burn(30000);
	}
	for (;;)
		syscall(SYS_exit, 0);
}

static bool has_succeeded(pid_t child)
{
	int status;
	while (waitpid(child, &status, 0) < 0)
		continue;
	return status == 0;
}

/*
 * Waits until the recorder has allowed this process to read the clock. Then forks one child for each restriction, which
 * marks NUMBER spans under it.
 */
static void restricted(void)
{
	await_buffer();
	for (size_t i = 0; i < sizeof(restrictions) / sizeof(*restrictions); i++) {
		pid_t child = fork();
		if (child == 0)
			mark_when_restricted(i, number);
		check(has_succeeded(child));
	}
}

static void *mark_around_barrier(void *unused)
{
	mark_spans(number);
	pthread_barrier_wait(&barrier);
	mark_spans(number);
	return unused;
}

static void mark_in_vfork_child(void)
{
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	pid_t child = vfork();
	if (child == 0) {
		SPPERF_MARK("in vfork child");
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	check(has_succeeded(child));
}

/*
 * Two threads mark 2 * NUMBER spans each. The first starts before any child of vfork() has used a marker, and the
 * second starts afterwards.
 */
static void vforking(void)
{
	pthread_t threads[2];
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&threads[0], NULL, mark_around_barrier, NULL);
	mark_in_vfork_child();
	await_buffer();
	SPPERF_SCOPE("around vfork");
	mark_in_vfork_child();
	pthread_create(&threads[1], NULL, mark_around_barrier, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

/* Starts NUMBER threads that are all alive at once. Each marks 20 spans before a barrier and 20 after it. */
static void many_threads(void)
{
	size_t count = (size_t)number;
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 << 10);
	pthread_barrier_init(&barrier, NULL, (unsigned)count);
	number = 20;
	for (size_t i = 0; i < count; i++)
		check(pthread_create(&threads[i], &attributes, mark_around_barrier, NULL) == 0);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void mark_in_handler(__attribute__((unused)) int signal_number)
{
	SPPERF_SCOPE("handler");
	if (mark_in_plugin)
		mark_in_plugin();
	handled = 1;
}

static void start_timer(long first_us, long interval_us)
{
	sigaction(SIGPROF, &(struct sigaction){ .sa_handler = mark_in_handler, .sa_flags = SA_RESTART }, NULL);
	timer_t timer;
	check(timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = SIGPROF }, &timer) == 0);
	timer_settime(timer, 0, &(struct itimerspec){ { 0, interval_us * 1000 }, { 0, first_us * 1000 } }, NULL);
}

static void reload_plugin(void)
{
	void *plugin = dlopen(plugin_path, RTLD_NOW);
	check(plugin);
	((void (*)(void))dlsym(plugin, "mark_in_plugin"))();
	dlclose(plugin);
}

/* Forks NUMBER children. Each uses its first marker in a signal handler that interrupts dlopen() or dlclose(). */
static void handler_in_loader(void)
{
	for (long i = 0; i < number; i++) {
		pid_t child = fork();
		if (child == 0) {
			for (start_timer(500 + 7 * i, 0); !handled;)
				dlclose(dlopen("libm.so.6", RTLD_NOW));
			_exit(0);
		}
		check(has_succeeded(child));
	}
}

static int move_segment(struct dl_phdr_info *program, __attribute__((unused)) size_t size_bytes,
                        __attribute__((unused)) void *context)
{
	uintptr_t page_mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
	for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
	     segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		uintptr_t address = program->dlpi_addr + segment->p_vaddr;
		char *start = (char *)(address & ~page_mask);
		size_t length = (address + segment->p_memsz - (uintptr_t)start + page_mask) & ~page_mask;
		char *copy = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(copy, start, length);
		check(mprotect(copy, length, PROT_READ | PROT_EXEC) == 0);
		check(mremap(copy, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
	}
	return 1;
}

/* Replaces all of the program's code with an anonymous copy, as libraries that put code on huge pages do. */
static void move_text(void)
{
	dl_iterate_phdr(move_segment, NULL);
}

static void *do_nothing(void *unused)
{
	return unused;
}

/*
 * Runs before any constructor of the program, and imitates what a preloaded library can do at that point. If the last
 * argument is "early" it moves the program's code, and if it is "threaded" it starts a thread.
 */
static void before_constructors(int count, char **arguments)
{
	if (strcmp(arguments[count - 1], "early") == 0)
		move_text();
	pthread_t thread;
	if (strcmp(arguments[count - 1], "threaded") == 0 && pthread_create(&thread, NULL, do_nothing, NULL) == 0)
		pthread_join(thread, NULL);
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(int, char **) = before_constructors;

/* Moves the program's code, and then marks NUMBER spans. */
static void moved_text(void)
{
	move_text();
	mark_spans(number);
}

/* Marks NUMBER spans, and prints whether markers are still active. */
static void spans(void)
{
	mark_spans(number);
	printf("active %d\n", SPPERF_ACTIVE());
}

/* Forks a child that runs spans(), waits until its markers are active, and sets the mark "switched on again". */
static void forked_spans(void)
{
	pid_t child = fork();
	if (child == 0) {
		spans();
		fflush(stdout);
		while (!SPPERF_ACTIVE())
			sleep_us(1000);
		SPPERF_MARK("switched on again");
		_exit(0);
	}
	check(has_succeeded(child));
}

static void *mark_from_buffer(void *unused)
{
	await_buffer();
	mark_spans(1);
	return unused;
}

/* Runs NUMBER threads one after another, so that they reuse one stack. Each marks one buffered span. */
static void successive_threads(void)
{
	for (long i = 0; i < number; i++) {
		pthread_t thread;
		check(pthread_create(&thread, NULL, mark_from_buffer, NULL) == 0);
		pthread_join(thread, NULL);
	}
}

/* Names the main thread, and then forks a child that marks one span. The child's thread must keep that name. */
static void daemonize(void)
{
	SPPERF_THREAD_NAME("named before the fork");
	pid_t child = fork();
	if (child == 0) {
		mark_spans(1);
		_exit(0);
	}
	check(has_succeeded(child));
}

/*
 * Uses markers first without a buffer and then with one, between "<markers>" and "</markers>" on standard error. With
 * LD_DEBUG=bindings, any output between those two shows that a marker ran the dynamic loader. The first two calls bind
 * the functions that this scenario itself needs.
 */
static void every_path(void)
{
	static char name[] = "copied name";
	check(write(STDERR_FILENO, "", 0) == 0);
	sleep_us(1);
	check(write(STDERR_FILENO, "<markers>", 9) == 9);
	for (int round = 0; round < 2; round++) {
		SPPERF_THREAD_NAME(name);
		SPPERF_SCOPE_TAG(name, name);
		SPPERF_BEGIN_NAMED(name, 6);
		SPPERF_COUNTER("counter", 1);
		SPPERF_END();
		await_buffer();
	}
	check(write(STDERR_FILENO, "</markers>", 10) == 10);
}

static void *keep_marking(void *unused)
{
	while (!is_over) {
		SPPERF_THREAD_NAME("marker");
		mark_spans(20);
		void *volatile block = malloc(100);
		free(block);
		sleep_us(100);
	}
	return unused;
}

static void *keep_reloading(void *unused)
{
	while (!is_over)
		reload_plugin();
	return unused;
}

static void *mark_once(void *unused)
{
	mark_in_plugin();
	return unused;
}

static void *keep_starting_threads(void *unused)
{
	while (!is_over) {
		pthread_t thread;
		check(pthread_create(&thread, NULL, mark_once, NULL) == 0);
		pthread_join(thread, NULL);
		sleep_us(500);
	}
	return unused;
}

static void fork_and_mark(size_t round)
{
	pid_t child = _Fork();
	if (child == 0) {
		alarm(HANG_LIMIT_SECONDS);
		mark_in_plugin();
		mark_when_restricted(round % (sizeof(restrictions) / sizeof(*restrictions)), 30);
	}
	check(has_succeeded(child));
	mark_in_vfork_child();
}

/* Combines all the hazards in one process, for as long as six forks take. SIGALRM kills a process that hangs. */
static void torture_round(size_t round)
{
	alarm(HANG_LIMIT_SECONDS);
	if (round % 2)
		move_text();
	char path[sizeof(plugin_path) + 8];
	snprintf(path, sizeof(path), "%s.kept", plugin_path);
	mark_in_plugin = (void (*)(void))dlsym(dlopen(path, RTLD_LAZY), "mark_in_plugin");
	has_marked_malloc = 1;
	start_timer(300, number);
	void *(*const bodies[])(void *) = { keep_marking, keep_marking, keep_reloading, keep_starting_threads };
	pthread_t threads[sizeof(bodies) / sizeof(*bodies)];
	for (size_t i = 0; i < sizeof(bodies) / sizeof(*bodies); i++)
		check(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
	for (size_t i = 0; i < 6; i++)
		fork_and_mark(i);
	is_over = 1;
	for (size_t i = 0; i < sizeof(bodies) / sizeof(*bodies); i++)
		pthread_join(threads[i], NULL);
}

static void end_torture(__attribute__((unused)) int signal_number)
{
	is_over = 1;
}

/*
 * Runs torture_round() in one child after another until SIGTERM. In each child a signal handler marks a span every
 * NUMBER microseconds. Prints "round N done" after each round, and at the end how many rounds crashed or hung.
 */
static void torture(void)
{
	size_t rounds = 0, crashes = 0, hangs = 0;
	signal(SIGTERM, end_torture);
	for (say_ready(); !is_over; rounds++) {
		pid_t child = fork();
		if (child == 0) {
			torture_round(rounds);
			_exit(0);
		}
		int status;
		waitpid(child, &status, 0);
		bool has_hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
		hangs += has_hung;
		crashes += status && !has_hung;
		printf("round %zu done\n", rounds + 1);
		fflush(stdout);
	}
	printf("%zu crashes, %zu hangs\n", crashes, hangs);
}

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "restricted", restricted },
	{ "vfork", vforking },
	{ "threads", many_threads },
	{ "loader", handler_in_loader },
	{ "moved-text", moved_text },
	{ "spans", spans },
	{ "successive-threads", successive_threads },
	{ "daemonize", daemonize },
	{ "forked-spans", forked_spans },
	{ "every-path", every_path },
	{ "torture", torture },
};

int main(int argc, char **argv)
{
	snprintf(plugin_path, sizeof(plugin_path), "%.*s/libmarked.so", (int)(strrchr(argv[0], '/') - argv[0]),
	         argv[0]);
	bool awaits = argc > 1 && strcmp(argv[1], "--await") == 0;
	number = argc > 2 + awaits ? strtol(argv[2 + awaits], NULL, 10) : 0;
	if (awaits)
		await_signal(1);
	for (size_t i = 0; argc > 1 + awaits && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (strcmp(argv[1 + awaits], scenarios[i].name) == 0) {
			scenarios[i].run();
			return 0;
		}
	}
	return 2;
}
