#include "capture/cpu_time/check.h"

#include "base/clock.h"
#include "base/units.h"
#include "capture/cpu_time/no_samples.h"
#include "model/sampling_notice.h"

/*
 * Readings between two comparisons catch the processes that will be gone by then. They come at most this often where
 * BPF reports each exit, and otherwise in every tick. They get at most 1 / READING_COST_DIVISOR of a CPU.
 */
#define SLOW_READING_INTERVAL_NS NS_PER_SECOND
#define READING_COST_DIVISOR 500

/* After this long, a comparison starts a new interval, so that a long agreement cannot hide a recent difference. */
#define INTERVAL_NS (10 * NS_PER_SECOND)

/* The processes that ended with less CPU time than this many samples are also compared as one group. */
#define SHORT_PROCESS_SAMPLES 1000

/* One comparison names at most this many processes: those with the largest differences. */
#define NAMED_PROCESS_LIMIT 3

/* A command that has used this much CPU time did work of its own, whatever it leaves running. */
#define DAEMON_START_NS NS_PER_SECOND

struct cpu_time_check {
	const struct capture_options *options;
	const struct session *session;
	struct process_times *times;
	struct sink *sink;
	struct comparison_rules rules;
	uint64_t next_reading_ns;
	uint64_t compared_ns;
	uint64_t reported_escape_count;
	/* The processes that disagree and have not been reported yet, and how many more there are. */
	ARRAY(struct timed_process) worst;
	uint64_t other_count;
	struct cpu_time_figures short_lived;
};

struct cpu_time_check *cpu_time_check_create(const struct capture_options *options, const struct session *session,
                                             struct process_times *times, struct sink *sink)
{
	struct cpu_time_check *check = NEW(struct cpu_time_check);
	*check = (struct cpu_time_check){
		.options = options, .session = session, .times = times, .sink = sink, .compared_ns = monotonic_ns()
	};
	check->rules = (struct comparison_rules){ .is_user_only = session->features & FEATURE_USER_ONLY,
		                                  .omits_a_mode = only_sampled_mode(session) != NULL,
		                                  .interval_ns = sampling_interval_ns(session),
		                                  .lag_ns = process_usage_lag_ns() };
	return check;
}

void cpu_time_check_free(struct cpu_time_check *check)
{
	if (!check)
		return;
	arrfree(check->worst);
	free(check);
}

static uint64_t expected_ns(const struct cpu_time_check *check, const struct cpu_time_figures *figures)
{
	return check->rules.is_user_only ? estimate_user_ns(&figures->counted) : figures->counted.total_ns;
}

static uint64_t difference_ns(const struct cpu_time_check *check, const struct cpu_time_figures *figures)
{
	uint64_t counted_ns = expected_ns(check, figures), sampled_ns = figures->sampled.total_ns;
	return MAX(counted_ns, sampled_ns) - MIN(counted_ns, sampled_ns);
}

static void keep_if_among_worst(struct cpu_time_check *check, const struct timed_process *process)
{
	arrput(check->worst, *process);
	for (struct timed_process *at = &arrlast(check->worst);
	     at > check->worst && difference_ns(check, &at->figures) > difference_ns(check, &at[-1].figures); at--) {
		*at = at[-1];
		at[-1] = *process;
	}
	if (arrlen(check->worst) > NAMED_PROCESS_LIMIT) {
		arrsetlen(check->worst, NAMED_PROCESS_LIMIT);
		check->other_count++;
	}
}

static void add_figures(struct cpu_time_figures *sum, const struct cpu_time_figures *part)
{
	sum->process_count += part->process_count;
	sum->running_thread_count += part->running_thread_count;
	sampled_time_add(&sum->sampled, part->sampled);
	process_usage_add(&sum->counted, part->counted);
	sum->wakeup_count += part->wakeup_count;
	sum->machine.busy += part->machine.busy;
	sum->machine.in_interrupts += part->machine.in_interrupts;
	sum->machine.stolen += part->machine.stolen;
}

static bool compare_process(void *context, const struct timed_process *process)
{
	struct cpu_time_check *check = context;
	if (!session_cpu_source(check->session))
		return false;
	bool agrees = compare_cpu_times(&check->rules, &process->figures) == SAMPLES_AGREE;
	bool has_few_samples = process->figures.counted.total_ns < SHORT_PROCESS_SAMPLES * check->rules.interval_ns;
	if (!agrees)
		keep_if_among_worst(check, process);
	else if (process->has_ended && has_few_samples)
		add_figures(&check->short_lived, &process->figures);
	return !agrees || (process->duration_ns >= INTERVAL_NS && !has_few_samples);
}

/* Reports a process that has lost its perf events. Also follows the samples' real length, which grows if the recorder
 * has to lower the rate. */
static void review_totals(struct cpu_time_check *check)
{
	struct time_totals totals = process_times_totals(check->times);
	check->rules.interval_ns = MAX(check->rules.interval_ns, totals.longest_sample_ns);
	if (totals.escaped_count == check->reported_escape_count)
		return;
	check->reported_escape_count = totals.escaped_count;
	sink_notice_loss(check->sink, "process %u ran " PRIVILEGED_PROGRAM ", which ended its sampling (%s)",
	                 totals.escaped_pid, privileged_program_remedy(check->session));
}

void cpu_time_check_tick(struct cpu_time_check *check, uint64_t drained_ns)
{
	review_totals(check);
	process_times_visit(check->times, drained_ns, false, compare_process, check);
	if (monotonic_ns() < check->next_reading_ns)
		return;
	uint64_t used_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	process_times_read(check->times);
	used_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
	/* Nothing reports that a process has left a cgroup. */
	bool learns_of_ends = !(check->session->features & FEATURE_NO_BPF) && !check->options->cgroup_path;
	check->next_reading_ns =
		monotonic_ns() + MAX(used_ns * READING_COST_DIVISOR, learns_of_ends ? SLOW_READING_INTERVAL_NS : 0);
}

bool cpu_time_check_is_overdue(const struct cpu_time_check *check)
{
	return arrlen(check->worst) || monotonic_ns() - check->compared_ns >= INTERVAL_NS;
}

static const char *likely_cause(const struct cpu_time_check *check, const struct cpu_time_figures *figures,
                                const struct session *totals)
{
	bool is_low = compare_cpu_times(&check->rules, figures) == SAMPLES_TOO_LOW;
	bool lacks_bpf = totals->features & FEATURE_NO_BPF;
	if (is_low && (totals->losses[LOSS_SAMPLES] || totals->losses[LOSS_THROTTLES]))
		return "samples were lost or throttled";
	if (is_low && check->reported_escape_count)
		return "a privileged program is not sampled";
	if (strcmp(session_cpu_source(totals)->name, "cycles") == 0)
		return "cycles may be a poor measure of its time: try -e cpu-clock";
	if (is_low && lacks_bpf)
		return "without BPF, short-lived threads are missed, as is time that a hypervisor takes";
	return is_low ? "the cause is unknown: run spperf doctor, or try another event with -e"
	              : "the samples may include interrupts, or time that a hypervisor took";
}

static void warn(struct cpu_time_check *check, const char *subject, const struct cpu_time_figures *figures,
                 const struct session *totals)
{
	sink_warn(check->sink,
	          CPU_TIME_MISMATCH_PREFIX "the samples of %s add up to %s, but the kernel counted %s%s (%s)", subject,
	          format_duration(figures->sampled.total_ns).text, format_duration(expected_ns(check, figures)).text,
	          check->rules.is_user_only ? " in user mode" : "", likely_cause(check, figures, totals));
}

static void report_differences(struct cpu_time_check *check, const struct session *totals)
{
	FOR_EACH(process, check->worst) {
		struct process_status status;
		const char *name =
			!process->has_ended && procfs_status(process->pid, &status) ? status.name : process->name;
		AUTO_FREE char *subject = *name ? format_string("process %u (%s)", process->pid, name)
		                                : format_string("process %u", process->pid);
		warn(check, subject, &process->figures, totals);
	}
	if (check->other_count)
		sink_warn(check->sink, CPU_TIME_MISMATCH_PREFIX "the same holds for %s more process%s",
		          format_count(check->other_count).text, check->other_count == 1 ? "" : "es");
	ARRAY_CLEAR(check->worst);
	check->other_count = 0;

	struct cpu_time_figures *group = &check->short_lived;
	bool agrees = compare_cpu_times(&check->rules, group) == SAMPLES_AGREE;
	AUTO_FREE char *subject = format_string("%s short-lived processes", format_count(group->process_count).text);
	if (!agrees)
		warn(check, subject, group, totals);
	if (!agrees || group->counted.total_ns >= SHORT_PROCESS_SAMPLES * check->rules.interval_ns)
		*group = (struct cpu_time_figures){ 0 };
}

void cpu_time_check_compare(struct cpu_time_check *check, bool is_last)
{
	check->compared_ns = monotonic_ns();
	review_totals(check);
	process_times_visit(check->times, check->compared_ns, true, compare_process, check);
	struct totals totals;
	sink_totals(check->sink, &totals);
	report_differences(check, &totals.session);
	if (is_last && !process_times_totals(check->times).sample_count && !totals.waits) {
		AUTO_FREE char *reason = explain_no_samples(check->options, &totals.session, check->times);
		sink_warn(check->sink, NO_SAMPLES_PREFIX "%s", reason);
	}
	totals_deinit(&totals);
}

void cpu_time_check_notice_daemon(struct cpu_time_check *check, uint32_t launched_pid)
{
	if (process_times_totals(check->times).counted.total_ns >= DAEMON_START_NS)
		return;
	AUTO_FREE char *text = describe_forked_daemon(launched_pid, check->times);
	if (text)
		sink_notice(check->sink, "%s", text);
}
