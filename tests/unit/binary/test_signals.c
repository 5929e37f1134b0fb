/* The handlers for SIGBUS and SIGVTALRM: who installs them, and what happens with and without them. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "binary/demangle.h"
#include "binary/elf/mapped_file.h"
#include "tests/support/binaries.h"

/* The demangler would loop for days on this name. */
#define ENDLESS_NAME "_RNvMINvC1a1bFGzzzzzzzzz_EuEu1f"

#define STATUS_FROM_HANDLER 42

static void remove_handlers(void)
{
	signal(SIGBUS, SIG_DFL);
	signal(SIGVTALRM, SIG_DFL);
}

/* The lines of /proc/PID/status that list the blocked, ignored and caught signals. */
static const char *own_signal_state(void)
{
	const char *status = read_whole_file("/proc/self/status", NULL), *first = strstr(status, "SigBlk:");
	return text_of("%.*s", (int)(strstr(status, "CapInh:") - first), first);
}

/* Runs `body` in a child process that starts without our handlers. Returns its status as a shell would. */
static int status_of(void (*body)(void))
{
	pid_t pid = fork();
	if (pid == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		remove_handlers();
		body();
		_exit(0);
	}
	int status;
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void assert_reading_keeps_the_signal_state(void)
{
	const char *before = own_signal_state();
	binary_free(open_binary("/bin/sh"));
	assert_string_equal(keep(demangle("_ZN4shop3payEi")), "shop::pay");
	assert_string_equal(own_signal_state(), before);
}

TEST(opening_and_demangling_install_no_handler)
{
	remove_handlers();
	assert_reading_keeps_the_signal_state();
}

TEST(the_time_limit_works_on_a_thread_that_blocks_signals_and_leaves_them_blocked)
{
	sigset_t signals, previous;
	sigemptyset(&signals);
	sigaddset(&signals, SIGVTALRM);
	pthread_sigmask(SIG_BLOCK, &signals, &previous);
	assert_reading_keeps_the_signal_state();
	assert_string_equal(keep(demangle(ENDLESS_NAME)), ENDLESS_NAME);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* SIGPROF ends the process after three times the demangler's limit of CPU time. */
static void demangle_until_sigprof(void)
{
	timer_t timer;
	timer_create(CLOCK_PROCESS_CPUTIME_ID,
	             &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF }, &timer);
	timer_settime(timer, 0, &(struct itimerspec){ .it_value = timespec_from_ns(300 * NS_PER_MS) }, NULL);
	free(demangle(ENDLESS_NAME));
}

TEST(without_its_handler_the_demangler_sends_no_signal)
{
	assert_int_equal(status_of(demangle_until_sigprof), 128 + SIGPROF);
}

/* Reads beyond the end of an empty file, through a mapping that mapped_file.c does not know. */
static void cause_foreign_fault(void)
{
	const volatile char *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", MFD_CLOEXEC), 0);
	(void)*page;
}

static void fault_with_our_handler(void)
{
	mapped_file_install_handler(NULL);
	mapped_file_install_handler(NULL);
	cause_foreign_fault();
}

static void raise_with_our_handler(void)
{
	mapped_file_install_handler(NULL);
	raise(SIGBUS);
}

TEST(a_sigbus_from_elsewhere_still_ends_the_process)
{
	assert_int_equal(status_of(fault_with_our_handler), 128 + SIGBUS);
	assert_int_equal(status_of(raise_with_our_handler), 128 + SIGBUS);
}

static volatile sig_atomic_t was_told_of_crash;

static void note_crash(void)
{
	was_told_of_crash = true;
}

static void exit_if_real_fault(__attribute__((unused)) int signal_number, siginfo_t *info,
                               __attribute__((unused)) void *context)
{
	_exit(was_told_of_crash && info->si_code == BUS_ADRERR ? STATUS_FROM_HANDLER : 1);
}

static void fault_with_two_handlers(void)
{
	sigaction(SIGBUS, &(struct sigaction){ .sa_sigaction = exit_if_real_fault, .sa_flags = SA_SIGINFO }, NULL);
	mapped_file_install_handler(note_crash);
	cause_foreign_fault();
}

TEST(a_foreign_fault_runs_the_callback_and_then_reaches_the_previous_handler)
{
	assert_int_equal(status_of(fault_with_two_handlers), STATUS_FROM_HANDLER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opening_and_demangling_install_no_handler),
		cmocka_unit_test(the_time_limit_works_on_a_thread_that_blocks_signals_and_leaves_them_blocked),
		cmocka_unit_test(without_its_handler_the_demangler_sends_no_signal),
		cmocka_unit_test(a_sigbus_from_elsewhere_still_ends_the_process),
		cmocka_unit_test(a_foreign_fault_runs_the_callback_and_then_reaches_the_previous_handler),
	};
	return RUN_TESTS(tests);
}
