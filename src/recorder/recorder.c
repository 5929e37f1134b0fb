#include "recorder/recorder.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/shortage.h"
#include "base/units.h"
#include "cli/last_resort.h"
#include "cli/terminal.h"
#include "system/launch.h"
#include "system/procfs.h"

/* sudo and timeout can deliver one Ctrl-C twice. Only a signal this much later is a second request. */
#define REPEAT_GRACE_NS NS_PER_SECOND

/* A block of this size has pages of its own, which the kernel gets back when it is freed. */
#define OWN_PAGES_BYTES (512 << 10)

/* The first entries of `watched`. A descriptor for each target that still runs follows them. */
enum {
	WATCHED_SIGNALS,
	WATCHED_EXTRA,
	WATCHED_TARGETS
};

struct recorder {
	const struct recorder_settings *settings;
	struct sink_output output;
	struct capture *capture;
	struct launch launch;
	char *target;
	ARRAY(struct pollfd) watched;
	bool has_ended;
	/* When a signal last asked for the end, or 0. */
	uint64_t asked_ns;
	/* The signal that had the rest of the names skipped, or 0. */
	int hurry_signal;
	/* Guards the two below. Notices wait for the start, so that a failure before it is the only line. */
	pthread_mutex_t lock;
	ARRAY(char *) held_notices;
	bool is_announced;
};

static void notify(void *context, const char *text)
{
	struct recorder *recorder = context;
	LOCK_SCOPE(&recorder->lock);
	if (recorder->output.notify)
		recorder->output.notify(recorder->output.notify_context, text);
	else if (recorder->is_announced)
		print_notice("%s", text);
	else
		arrput(recorder->held_notices, copy_string(text));
}

static char *describe_target(const struct recorder_settings *settings)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	if (settings->capture.whole_machine)
		fputs("the whole machine", out);
	if (settings->capture.cgroup_path)
		fprintf(out, "cgroup %s", settings->capture.cgroup_path);
	for (const char *const *word = settings->command; word && *word; word++)
		fprintf(out, "%s%s", word == settings->command ? "" : " ", *word);
	FOR_EACH(pid, settings->pids) {
		struct process_status status = { 0 };
		procfs_status(*pid, &status);
		fprintf(out, "%s%u (%s)", pid == settings->pids ? "pid " : ", ", *pid, status.name);
	}
	fclose(out);
	return text;
}

static void watch(struct recorder *recorder, int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };
	arrput(recorder->watched, entry);
}

static struct error *watch_process(struct recorder *recorder, uint32_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (fd < 0)
		return error_from_errno("cannot attach to %u", pid);
	watch(recorder, fd);
	return NULL;
}

static struct error *watch_signals(struct recorder *recorder)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	if (recorder->settings->command) {
		sigaddset(&signals, SIGQUIT);
		sigaddset(&signals, SIGUSR2);
	}
	/* Under nohup it stays ignored. */
	struct sigaction on_hangup;
	if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	watch(recorder, signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
	watch(recorder, -1);
	/* A closed stderr must not end the recording. */
	sigaddset(&signals, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return recorder->watched[WATCHED_SIGNALS].fd < 0 ? error_from_errno("cannot watch for signals") : NULL;
}

static struct error *attach_to_command(struct recorder *recorder, const struct user *user,
                                       const struct inheritance *inheritance)
{
	ARRAY(char *) variables = capture_launch_variables(recorder->capture);
	struct error *error =
		launch_prepare(&recorder->launch, recorder->settings->command, variables, user, inheritance);
	strings_free(variables);
	TRY(error);
	AUTO_ARRAY(uint32_t) pids = NULL;
	arrput(pids, (uint32_t)recorder->launch.pid);
	TRY(watch_process(recorder, pids[0]));
	return capture_attach(recorder->capture, pids, true);
}

static struct error *prepare_memory(void)
{
	/* Left to itself, malloc raises this threshold, and the heap then keeps the tables of former segments. */
	mallopt(M_MMAP_THRESHOLD, OWN_PAGES_BYTES);
	/* An arena for each thread takes 64 MiB of address space. */
	struct rlimit address_space;
	if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
		mallopt(M_ARENA_MAX, 1);
	return memory_keep_reserve() ? NULL : error_new("too little memory to record (free some, or raise ulimit -v)");
}

static struct error *check_memory(void)
{
	return memory_ran_out()
	               ? error_new("out of memory, so the recording ended early (free some, raise ulimit -v, or "
	                           "lower --memory-limit or --buffer-size)")
	               : NULL;
}

/* Any of the many steps of attaching can be the one that finds no descriptor. */
static struct error *explain_shortage(struct error *error)
{
	return error && error_errno(error) == EMFILE ? error_remedy(error, "%s", shortage_remedy(EMFILE)) : error;
}

struct error *recorder_create(const struct recorder_settings *settings, const struct user *user,
                              struct sink_output output, struct recorder **out)
{
	AUTO(recorder_free) struct recorder *recorder = NEW(struct recorder);
	*recorder = (struct recorder){ .settings = settings,
		                       .output = output,
		                       .target = describe_target(settings),
		                       .lock = PTHREAD_MUTEX_INITIALIZER };
	struct inheritance inheritance;
	inheritance_save(&inheritance);
	/* Each CPU takes a few descriptors, and so does each probed file. */
	descriptors_keep_spares();
	TRY(prepare_memory());
	TRY(watch_signals(recorder));
	FOR_EACH(pid, settings->pids)
		TRY(watch_process(recorder, *pid));

	output.notify = notify;
	output.notify_context = recorder;
	TRY(explain_shortage(capture_create(&settings->capture, &output, &recorder->capture)));
	TRY(explain_shortage(settings->command ? attach_to_command(recorder, user, &inheritance)
	                                       : capture_attach(recorder->capture, settings->pids, false)));
	TRY(check_memory());
	*out = TAKE(recorder);
	return NULL;
}

static struct error *let_pass(struct recorder *recorder, uint64_t delay_ns)
{
	enum recorder_news news = NEWS_NONE;
	for (uint64_t now_ns = monotonic_ns(), end_ns = now_ns + delay_ns; now_ns < end_ns && news != NEWS_END;
	     now_ns = monotonic_ns())
		TRY(recorder_step(recorder, -1, end_ns - now_ns, &news));
	if (news != NEWS_END)
		return NULL;
	if (!recorder->launch.pid || recorder->asked_ns)
		return error_new("nothing was recorded: the run ended before --delay was over");
	/* A command that ran to its end always leaves a recording. */
	notify(recorder, "the command ended before --delay was over, so the recording is empty");
	return NULL;
}

struct error *recorder_start(struct recorder *recorder, uint64_t delay_ns)
{
	if (!delay_ns)
		TRY(capture_start(recorder->capture, recorder->target));
	last_resort_set_command(recorder->launch.pid);
	if (recorder->launch.pid)
		TRY(launch_release(&recorder->launch));
	if (!delay_ns)
		return NULL;
	print_status("Waiting %s before recording", format_duration(delay_ns).text);
	TRY(let_pass(recorder, delay_ns));
	return capture_start(recorder->capture, recorder->target);
}

void recorder_announce(struct recorder *recorder, const char *ending)
{
	struct totals totals;
	capture_totals(recorder->capture, &totals);
	const struct sample_source *first = &totals.session.sources[0];
	AUTO_FREE char *pace = first->period ? format_string("every %s", format_count(first->period).text)
	                                     : format_string("at %u Hz", totals.session.frequency_hz);
	LOCK_SCOPE(&recorder->lock);
	FOR_EACH(notice, recorder->held_notices)
		print_notice("%s", *notice);
	print_line("Recording %s: %s %s%s; %s", totals.session.target, first->name, pace,
	           totals.session.source_count > 1 ? " and more" : "", ending);
	recorder->is_announced = true;
	totals_deinit(&totals);
}

/* The next signal that has come for us, or 0. */
static int take_signal(struct recorder *recorder)
{
	struct signalfd_siginfo signal;
	if (read(recorder->watched[WATCHED_SIGNALS].fd, &signal, sizeof(signal)) != sizeof(signal))
		return 0;
	/* We stand in for the command that we launched. What the terminal sends has reached it already. */
	if (recorder->launch.pid && signal.ssi_signo != SIGUSR1 && signal.ssi_code != SI_KERNEL)
		kill(recorder->launch.pid, (int)signal.ssi_signo);
	/* These are for the command alone: SIGQUIT has a JVM list its threads, for one. */
	return signal.ssi_signo == SIGQUIT || signal.ssi_signo == SIGUSR2 ? 0 : (int)signal.ssi_signo;
}

static void drop_exited_targets(struct recorder *recorder)
{
	for (size_t i = arrlenu(recorder->watched); i-- > WATCHED_TARGETS;) {
		if (!recorder->watched[i].revents)
			continue;
		close(recorder->watched[i].fd);
		arrdelswap(recorder->watched, i);
		if (arrlen(recorder->watched) == WATCHED_TARGETS)
			recorder->has_ended = true;
	}
}

struct error *recorder_step(struct recorder *recorder, int extra_fd, uint64_t timeout_ns, enum recorder_news *news)
{
	recorder->watched[WATCHED_EXTRA].fd = extra_fd;
	struct error *error = capture_poll(recorder->capture, recorder->watched, arrlenu(recorder->watched),
	                                   recorder->has_ended ? 0 : timeout_ns);
	recorder->watched[WATCHED_EXTRA].fd = -1;
	drop_exited_targets(recorder);
	int signal_number = recorder->watched[WATCHED_SIGNALS].revents ? take_signal(recorder) : 0;
	if (signal_number && signal_number != SIGUSR1) {
		recorder->has_ended = true;
		recorder->asked_ns = monotonic_ns();
	}
	*news = signal_number == SIGUSR1 ? NEWS_USER_SIGNAL : recorder->has_ended ? NEWS_END : NEWS_NONE;
	return error ?: check_memory();
}

struct capture *recorder_capture(struct recorder *recorder)
{
	return recorder->capture;
}

const char *recorder_target(const struct recorder *recorder)
{
	return recorder->target;
}

int recorder_take_repeated_signal(struct recorder *recorder)
{
	int signal_number = take_signal(recorder);
	uint64_t now_ns = monotonic_ns(), before_ns = recorder->asked_ns;
	if (!signal_number || signal_number == SIGUSR1 || (before_ns && now_ns - before_ns < REPEAT_GRACE_NS))
		return 0;
	recorder->asked_ns = now_ns;
	return before_ns ? signal_number : 0;
}

static void hurry(struct recorder *recorder, int signal_number)
{
	if (recorder->hurry_signal) {
		print_warning("gave up waiting for the output: what was not written or sent by now is lost");
		_exit(128 + signal_number);
	}
	recorder->hurry_signal = signal_number;
	capture_skip_names(recorder->capture);
}

struct error *recorder_finish(struct recorder *recorder, struct totals *totals)
{
	clear_status();
	capture_stop(recorder->capture);
	capture_detach(recorder->capture);
	struct progress progress = progress_begin("Reading symbols (Ctrl-C again skips the rest)");
	for (double share; (share = capture_await_output(recorder->capture, 100 * NS_PER_MS)) < 1;) {
		progress_update(&progress, share);
		int signal_number = recorder_take_repeated_signal(recorder);
		if (signal_number)
			hurry(recorder, signal_number);
	}
	progress_end(&progress);
	capture_totals(recorder->capture, totals);
	return capture_output_error(recorder->capture);
}

static int await_command(struct recorder *recorder)
{
	ARRAY(struct pollfd) watched = recorder->watched;
	bool runs = arrlen(watched) > WATCHED_TARGETS && poll(&watched[WATCHED_TARGETS], 1, 100) == 0;
	if (runs) {
		capture_free(TAKE(recorder->capture));
		print_notice("the recording is over, but %s (pid %d) runs on: waiting for its exit (Ctrl-C reaches it)",
		             recorder->launch.program, recorder->launch.pid);
	}
	while (runs) {
		poll(watched, arrlenu(watched), -1);
		int signal_number = recorder_take_repeated_signal(recorder);
		if (signal_number)
			return 128 + signal_number;
		runs = !watched[WATCHED_TARGETS].revents;
	}
	return launch_wait(&recorder->launch);
}

int recorder_conclude(struct recorder *recorder, struct error *error)
{
	error = error ?: check_memory();
	bool has_failed = error != NULL;
	if (error)
		print_notice("%s", error_message(error));
	error_free(error);
	if (recorder->hurry_signal)
		_exit(has_failed ? EXIT_FAILURE : 128 + recorder->hurry_signal);
	launch_cancel(&recorder->launch);
	int status = recorder->launch.pid ? await_command(recorder) : EXIT_SUCCESS;
	last_resort_set_command(0);
	return has_failed ? EXIT_FAILURE : status;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	launch_cancel(&recorder->launch);
	capture_free(recorder->capture);
	FOR_EACH(entry, recorder->watched)
		cleanup_fd(&entry->fd);
	arrfree(recorder->watched);
	strings_free(recorder->held_notices);
	free(recorder->target);
	free(recorder);
}
