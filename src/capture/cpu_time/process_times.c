#include "capture/cpu_time/process_times.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/threads.h"
#include "system/cgroup.h"

/* Further processes go unchecked until some have ended. */
#define PROCESS_LIMIT 65536

/* Counting a process's wake-ups is slow, so it is done only if its samples are this far below the kernel's count. */
#define SUSPICIOUS_SHARE 0.9
#define SUSPICIOUS_NS (20 * NS_PER_MS)

struct usage_reading {
	/* 0 if there is no reading. */
	uint64_t time_ns;
	struct process_usage usage;
	struct machine_usage machine;
};

struct process_entry {
	uint32_t key;
	char name[16];
	/* The two ends of the interval. A fork counts as a reading of zero. */
	struct usage_reading first;
	struct usage_reading latest;
	/* The samples inside the interval, and those after it. */
	struct sampled_time sampled;
	struct sampled_time later;
	/* The wake-ups for each nanosecond of CPU time, over the life of the process. */
	double wakeup_rate;
	/* When the process exited or was found to be gone, or 0. */
	uint64_t ended_ns;
	bool has_final_reading;
	/* The process has called exec, and the kernel has not mapped the new program yet. */
	bool is_loading;
};

struct process_times {
	const struct capture_options *options;
	const struct session *session;
	/* Guards the members below. It is never held during a system call, since the draining threads need it. */
	pthread_mutex_t lock;
	/* The time of the first reading, or 0, and the machine's figures at the latest. */
	uint64_t start_ns;
	struct machine_usage machine;
	MAP(struct process_entry) by_pid;
	struct time_totals totals;
};

static bool lists_targets(const struct capture_options *options)
{
	return options->whole_machine || options->cgroup_path;
}

/* Whether the perf events belong to the targets' threads, and not to the CPUs. */
static bool uses_thread_events(const struct process_times *times)
{
	return times->session->features & FEATURE_NO_BPF && !lists_targets(times->options);
}

struct process_times *process_times_create(const struct capture_options *options, const struct session *session)
{
	struct process_times *times = NEW(struct process_times);
	*times = (struct process_times){ .options = options,
		                         .session = session,
		                         .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP };
	return times;
}

void process_times_free(struct process_times *times)
{
	if (!times)
		return;
	map_free(times->by_pid);
	free(times);
}

/* Returns NULL if the table is full. */
static struct process_entry *find_or_add(struct process_times *times, uint32_t pid)
{
	return arrlen(times->by_pid) < PROCESS_LIMIT ? map_find_or_add(times->by_pid, pid)
	                                             : map_find(times->by_pid, pid);
}

static uint64_t growth(uint64_t before, uint64_t after)
{
	return MAX(after, before) - before;
}

static struct process_usage usage_between(const struct usage_reading *before, const struct usage_reading *after)
{
	return (struct process_usage){ growth(before->usage.total_ns, after->usage.total_ns),
		                       growth(before->usage.ticked_user_ns, after->usage.ticked_user_ns),
		                       growth(before->usage.ticked_total_ns, after->usage.ticked_total_ns) };
}

static void note_reading(struct process_times *times, struct process_entry *entry, struct usage_reading reading)
{
	/* A count that has fallen belongs to a new process with the same pid, whose fork was not reported. */
	if (!entry->first.time_ns || reading.usage.total_ns < entry->latest.usage.total_ns) {
		entry->first = entry->latest = reading;
		entry->sampled = entry->later = (struct sampled_time){ 0 };
	}
	process_usage_add(&times->totals.counted, usage_between(&entry->latest, &reading));
	sampled_time_add(&entry->sampled, entry->later);
	entry->later = (struct sampled_time){ 0 };
	entry->latest = reading;
}

void process_times_add_sample(struct process_times *times, const struct thread_identity *thread, uint64_t time_ns,
                              struct sampled_time sampled)
{
	LOCK_SCOPE(&times->lock);
	if (!times->start_ns || time_ns < times->start_ns)
		return;
	times->totals.sample_count++;
	times->totals.longest_sample_ns = MAX(times->totals.longest_sample_ns, sampled.total_ns);
	struct process_entry *entry = sampled.total_ns ? find_or_add(times, thread->pid) : NULL;
	if (!entry || time_ns <= entry->first.time_ns)
		return;
	if (!entry->name[0] || thread->tid == thread->pid)
		memcpy(entry->name, thread->name, sizeof(entry->name));
	sampled_time_add(time_ns <= entry->latest.time_ns ? &entry->sampled : &entry->later, sampled);
}

void process_times_add_end(struct process_times *times, const struct process_end_record *record)
{
	uint64_t time_ns = record->header.time_ns;
	LOCK_SCOPE(&times->lock);
	struct process_entry *entry = record->cpu_ns ? find_or_add(times, record->header.thread.pid) : NULL;
	/* A process that was found to be gone before its exit had left the cgroup for a while. */
	if (!entry || (entry->ended_ns && entry->ended_ns < time_ns))
		return;
	if (!entry->name[0])
		memcpy(entry->name, record->header.thread.name, sizeof(entry->name));
	entry->has_final_reading = entry->first.time_ns != 0;
	entry->ended_ns = time_ns;
	entry->wakeup_rate = (double)record->wakeup_count / (double)record->cpu_ns;
	if (time_ns > entry->latest.time_ns && record->cpu_ns >= entry->latest.usage.total_ns)
		note_reading(times, entry,
		             (struct usage_reading){ time_ns, { .total_ns = record->cpu_ns }, times->machine });
}

static void apply_fork(struct process_times *times, const struct process_change *change)
{
	const struct process_entry *parent = map_find(times->by_pid, change->parent_pid);
	bool is_target =
		times->options->whole_machine ||
		(parent && (!parent->ended_ns || parent->ended_ns > change->time_ns) && !times->options->no_children);
	struct process_entry *entry =
		is_target ? find_or_add(times, change->pid) : map_find(times->by_pid, change->pid);
	/* The child's samples and readings can arrive before this record. An older reading is another process's. */
	if (!entry || entry->first.time_ns >= change->time_ns)
		return;
	if (entry->first.time_ns && !is_target) {
		entry->ended_ns = entry->ended_ns ?: change->time_ns;
		return;
	}
	if (entry->first.time_ns)
		*entry = (struct process_entry){ .key = change->pid };
	if (is_target && times->start_ns && change->time_ns > times->start_ns)
		entry->first = entry->latest =
			(struct usage_reading){ .time_ns = change->time_ns, .machine = times->machine };
}

/*
 * If an exec makes a process non-dumpable, the kernel removes its perf events before it maps the new program, and
 * reports that as an exit.
 */
static void watch_for_escape(struct process_times *times, const struct process_change *change)
{
	struct process_entry *entry = map_find(times->by_pid, change->pid);
	if (!entry)
		return;
	if (change->kind == CHANGE_EXIT && entry->is_loading) {
		times->totals.escaped_count++;
		times->totals.escaped_pid = change->pid;
	}
	entry->is_loading = change->kind == CHANGE_EXEC;
}

void process_times_apply_changes(struct process_times *times, ARRAY(const struct process_change) changes)
{
	if (!arrlen(changes))
		return;
	LOCK_SCOPE(&times->lock);
	FOR_EACH(change, changes) {
		if (change->kind == CHANGE_FORK && change->pid)
			apply_fork(times, change);
		else if (uses_thread_events(times))
			watch_for_escape(times, change);
	}
}

void process_times_add_target(struct process_times *times, uint32_t pid)
{
	LOCK_SCOPE(&times->lock);
	find_or_add(times, pid);
}

ARRAY(uint32_t) process_times_pids(struct process_times *times)
{
	ARRAY(uint32_t) pids = NULL;
	LOCK_SCOPE(&times->lock);
	FOR_EACH(entry, times->by_pid)
		if (!entry->ended_ns)
			arrput(pids, entry->key);
	return pids;
}

/* Returns whether the process has suspiciously few samples. */
static bool store_reading(struct process_times *times, uint32_t pid, struct process_usage usage)
{
	LOCK_SCOPE(&times->lock);
	struct process_entry *entry = find_or_add(times, pid);
	if (!entry || entry->ended_ns)
		return false;
	bool has_run = usage.total_ns != entry->latest.usage.total_ns;
	/* The time is taken under the lock, so that every sample that has been added is older. */
	note_reading(times, entry, (struct usage_reading){ monotonic_ns(), usage, times->machine });
	double counted_ns = (double)usage_between(&entry->first, &entry->latest).total_ns;
	return has_run && (double)(entry->sampled.total_ns + SUSPICIOUS_NS) < SUSPICIOUS_SHARE * counted_ns;
}

static void read_process(struct process_times *times, uint32_t pid)
{
	struct process_usage usage;
	if (pid == (uint32_t)getpid() || !process_usage_read(pid, times->session->features & FEATURE_USER_ONLY, &usage))
		return;
	if (!store_reading(times, pid, usage) || !session_cpu_source(times->session))
		return;
	double wakeup_rate = (double)process_wakeup_count(pid) / (double)usage.total_ns;
	LOCK_SCOPE(&times->lock);
	struct process_entry *entry = map_find(times->by_pid, pid);
	/* The threads that have exited are missing from the count, so a rate that was found earlier may be better. */
	if (entry)
		entry->wakeup_rate = MAX(entry->wakeup_rate, wakeup_rate);
}

/* Returns the time from which the readings of this round are taken. */
static uint64_t begin_round(struct process_times *times)
{
	struct machine_usage machine = machine_usage_read();
	uint64_t now_ns = monotonic_ns();
	LOCK_SCOPE(&times->lock);
	times->machine = machine;
	times->start_ns = times->start_ns ?: now_ns;
	return now_ns;
}

void process_times_read(struct process_times *times)
{
	const struct capture_options *options = times->options;
	uint64_t round_ns = begin_round(times);
	AUTO_ARRAY(uint32_t) known = process_times_pids(times);
	AUTO_ARRAY(uint32_t) listed = options->whole_machine ? procfs_processes()
	                              : options->cgroup_path ? cgroup_processes(options->cgroup_path)
	                                                     : NULL;
	FOR_EACH(pid, lists_targets(options) ? listed : known)
		read_process(times, *pid);
	uint64_t now_ns = monotonic_ns();
	LOCK_SCOPE(&times->lock);
	FOR_EACH(pid, known) {
		struct process_entry *entry = map_find(times->by_pid, *pid);
		if (entry && !entry->ended_ns && entry->latest.time_ns < round_ns)
			entry->ended_ns = now_ns;
	}
}

static struct timed_process describe(const struct process_entry *entry, bool has_ended)
{
	const struct machine_usage *before = &entry->first.machine, *after = &entry->latest.machine;
	struct timed_process process = { .pid = entry->key,
		                         .duration_ns = growth(entry->first.time_ns, entry->latest.time_ns),
		                         .has_ended = has_ended };
	memcpy(process.name, entry->name, sizeof(process.name) - 1);
	process.figures = (struct cpu_time_figures){
		.process_count = 1,
		.running_thread_count = 1 + entry->sampled.total_ns / MAX(process.duration_ns, 1),
		.sampled = entry->sampled,
		.counted = usage_between(&entry->first, &entry->latest),
		.machine = { growth(before->busy, after->busy), growth(before->in_interrupts, after->in_interrupts),
		             growth(before->stolen, after->stolen) },
	};
	process.figures.wakeup_count = (uint64_t)(entry->wakeup_rate * (double)process.figures.counted.total_ns);
	return process;
}

void process_times_visit(struct process_times *times, uint64_t drained_ns, bool with_live, process_visitor visit,
                         void *context)
{
	LOCK_SCOPE(&times->lock);
	for (size_t i = arrlenu(times->by_pid); i-- > 0;) {
		struct process_entry *entry = &times->by_pid[i];
		bool has_ended = entry->ended_ns && entry->ended_ns < drained_ns;
		if (!has_ended && !with_live)
			continue;
		struct timed_process process = describe(entry, has_ended);
		if (entry->latest.time_ns > entry->first.time_ns && visit(context, &process)) {
			entry->first = entry->latest;
			entry->sampled = (struct sampled_time){ 0 };
		}
		if (!has_ended)
			continue;
		times->totals.unmeasured_count +=
			!entry->has_final_reading && entry->ended_ns > times->start_ns && entry->first.time_ns;
		map_remove(times->by_pid, process.pid);
	}
}

struct time_totals process_times_totals(struct process_times *times)
{
	LOCK_SCOPE(&times->lock);
	return times->totals;
}
