#include "process/processes.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/shortage.h"
#include "process/file_requests.h"
#include "process/process_eviction.h"
#include "process/process_jit.h"
#include "process/process_mappings.h"

#define SWEEP_INTERVAL_NS (2 * NS_PER_SECOND)

/* A process whose mappings keep being evicted has them read from /proc at most this often. */
#define RESCAN_INTERVAL_NS NS_PER_SECOND

/* How long processes_lock() waits for a file to open, and how often it checks. */
#define FILE_WAIT_NS (100 * NS_PER_MS)
#define FILE_POLL_US 200

struct processes *processes_create(const struct process_settings *settings)
{
	struct processes *processes = NEW(struct processes);
	*processes = (struct processes){
		.settings = *settings,
		.files = file_cache_create(settings->system, settings->recognizer, settings->files_limit_bytes),
		.openers = work_queue_create("spperf-files"),
		.wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.changes_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	};
	TAILQ_INIT(&processes->requests);
	return processes;
}

static void process_deinit(struct process *process)
{
	address_space_deinit(&process->space);
	target_root_release(process->root);
	code_file_release(process->jit);
	arrfree(process->replaced_text);
}

static void free_announcements(ARRAY(struct file_mapping) announcements)
{
	FOR_EACH(mapped, announcements) {
		code_file_release(mapped->file);
		target_root_release(mapped->origin.root);
	}
	arrfree(announcements);
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	work_queue_free(processes->openers);
	cleanup_fd(&processes->wakeup_fd);
	FOR_EACH(process, processes->by_pid)
		process_deinit(process);
	map_free(processes->by_pid);
	free_announcements(processes->unannounced);
	file_cache_release(processes->files);
	free(processes);
}

struct error *processes_start(struct processes *processes, bool reports_unreadable_files)
{
	if (processes->wakeup_fd < 0) {
		errno = EMFILE;
		return error_from_errno("cannot watch for mapped files");
	}
	processes->reports_unreadable_files = reports_unreadable_files;
	return work_queue_start(processes->openers);
}

int processes_fd(const struct processes *processes)
{
	return processes->wakeup_fd;
}

void processes_report_shortages(struct processes *processes)
{
	for (int number; (number = shortage_take());)
		table_notice(
			processes, true,
			"the recorder ran out of %s for the files that it reads or probes, so stacks, names or spans "
			"may be missing (%s)",
			number == ENOMEM ? "memory" : "file descriptors", shortage_remedy(number));
}

void processes_report_unopened_files(struct processes *processes)
{
	table_give_up_on_files(processes);
}

static void add_process(struct processes *processes, uint32_t pid, bool is_launch)
{
	WRITE_SCOPE(processes);
	if (map_contains(processes->by_pid, pid))
		return;
	struct process *process = map_find_or_add(processes->by_pid, pid);
	if (is_launch)
		process_refresh_root(processes, process, pid);
	else
		process_scan_mappings(processes, process, 0);
	table_limit_memory(processes);
}

void processes_add(struct processes *processes, uint32_t pid, bool is_launch)
{
	if (!processes->has_announced)
		table_await_room(processes);
	add_process(processes, pid, is_launch);
}

static void replace_program(struct processes *processes, struct process *process, uint64_t time_ns)
{
	address_space_clear(&process->space, time_ns);
	process_count_memory(processes, process);
	process_end_jit_code(process, time_ns);
	/* A launcher without JIT code may prepare a perf map for the program that it executes. */
	if (process->jit)
		process->jit_since_ns = time_ns;
	process->is_dotnet = false;
	code_file_release(TAKE(process->jit));
	arrfree(process->replaced_text);
	process->started_ns = time_ns;
	process->is_incomplete = false;
}

static void apply_fork(struct processes *processes, const struct process_change *change)
{
	struct process *earlier = map_find(processes->by_pid, change->pid);
	if (earlier)
		replace_program(processes, earlier, change->time_ns);
	if (processes->settings.ignores_children || !map_contains(processes->by_pid, change->parent_pid))
		return;
	struct process *child = map_find_or_add(processes->by_pid, change->pid);
	const struct process *parent = map_find(processes->by_pid, change->parent_pid);
	child->gone_ns = 0;
	child->started_ns = child->jit_since_ns = change->time_ns;
	target_root_release(child->root);
	child->root = target_root_retain(parent->root);
	process_inherit_mappings(processes, child, parent, change->time_ns);
	process_inherit_jit_code(processes, child, parent);
}

static void apply_change(struct processes *processes, const struct process_change *change)
{
	if (change->kind == CHANGE_FORK) {
		apply_fork(processes, change);
		return;
	}
	struct process *process = map_find(processes->by_pid, change->pid);
	if (!process)
		return;
	if (change->kind == CHANGE_MAPPING) {
		struct mapping_origin origin = { change->pid, change->tid, change->time_ns, change->mapping, NULL };
		process_add_mapping(processes, process, origin, change->time_ns);
	} else if (change->kind == CHANGE_EXEC) {
		replace_program(processes, process, change->time_ns);
		process_refresh_root(processes, process, change->pid);
	} else {
		process->may_be_gone = true;
	}
}

/*
 * The lost changes could concern any process. Each one's present mappings are the best guess for the time since the
 * loss.
 */
static void recover_from_loss(struct processes *processes, uint64_t lost_count, uint64_t time_ns)
{
	processes->settings.reporter.changes_lost(processes->settings.reporter.context, lost_count);
	FOR_EACH(process, processes->by_pid) {
		process_scan_mappings(processes, process, time_ns);
		table_limit_memory(processes);
	}
}

void processes_catch_up(struct processes *processes)
{
	LOCK_SCOPE(&processes->changes_lock);
	ARRAY(const struct process_change) changes =
		processes->settings.changes.take(processes->settings.changes.context);
	if (!arrlen(changes))
		return;
	WRITE_SCOPE(processes);
	uint64_t lost_count = 0;
	FOR_EACH(change, changes) {
		lost_count += change->lost_count;
		if (change->kind != CHANGE_LOST)
			apply_change(processes, change);
		table_limit_memory(processes);
	}
	if (lost_count)
		recover_from_loss(processes, lost_count, changes[0].time_ns);
}

static ARRAY(struct file_mapping) take_announcements(struct processes *processes)
{
	WRITE_SCOPE(processes);
	return TAKE(processes->unannounced);
}

void processes_announce(struct processes *processes)
{
	eventfd_t wakeup_count;
	eventfd_read(processes->wakeup_fd, &wakeup_count);
	processes_catch_up(processes);
	if (!processes->has_announced)
		table_await_files(processes);
	processes->has_announced = true;
	ARRAY(struct file_mapping) announcements = take_announcements(processes);
	FOR_EACH(mapped, announcements)
		processes->settings.listener.file_mapped(processes->settings.listener.context, mapped);
	if (announcements) {
		descriptors_check();
		processes_report_shortages(processes);
	}
	free_announcements(announcements);
}

void processes_announce_last(struct processes *processes)
{
	processes_catch_up(processes);
	table_await_files(processes);
	processes_announce(processes);
}

/* Returns the pids of the processes that were removed from the table. The caller frees the array. */
static ARRAY(uint32_t) drop_history(struct processes *processes, uint64_t time_ns)
{
	WRITE_SCOPE(processes);
	ARRAY(uint32_t) gone = NULL;
	uint64_t now_ns = table_now_ns(processes);
	for (ptrdiff_t i = arrlen(processes->by_pid) - 1; i >= 0; i--) {
		struct process *process = &processes->by_pid[i];
		uint32_t pid = process->key;
		address_space_forget(&process->space, time_ns);
		process_count_memory(processes, process);
		if (process->may_be_gone && !process->gone_ns && processes->settings.system->is_gone(pid)) {
			process->gone_ns = now_ns;
			process_end_jit_code(process, now_ns);
		}
		if (process->gone_ns && process->gone_ns < time_ns) {
			process_deinit(process);
			process_count_memory(processes, process);
			map_remove(processes->by_pid, pid);
			arrput(gone, pid);
		}
	}
	return gone;
}

void processes_forget(struct processes *processes, uint64_t time_ns)
{
	AUTO_ARRAY(uint32_t) gone = drop_history(processes, time_ns);
	FOR_EACH(pid, gone)
		processes->settings.listener.process_gone(processes->settings.listener.context, *pid);
	if (table_now_ns(processes) - processes->swept_ns > SWEEP_INTERVAL_NS) {
		file_cache_sweep(processes->files);
		processes->swept_ns = table_now_ns(processes);
	}
	processes_report_shortages(processes);
}

static bool needs_rescan(const struct processes *processes, const struct process *process)
{
	return process->is_incomplete && table_now_ns(processes) - process->rescanned_ns > RESCAN_INTERVAL_NS;
}

static void rescan(struct processes *processes, uint32_t pid)
{
	WRITE_SCOPE(processes);
	struct process *process = map_find(processes->by_pid, pid);
	if (!process || !needs_rescan(processes, process))
		return;
	process->is_incomplete = false;
	if (!process_scan_mappings(processes, process, process->started_ns))
		process->is_incomplete = true;
	process->rescanned_ns = table_now_ns(processes);
	table_limit_memory(processes);
}

const struct address_space *processes_lock_at_once(struct processes *processes, uint32_t pid)
{
	for (;;) {
		pthread_rwlock_rdlock(&processes->lock);
		const struct process *process = map_find(processes->by_pid, pid);
		if (process && !needs_rescan(processes, process)) {
			if (process->is_incomplete)
				table_notice_limit(processes);
			return &process->space;
		}
		processes_unlock(processes);
		/* An unknown process has just joined the recorded cgroup, or else the record of its fork was lost. */
		if (!process)
			add_process(processes, pid, false);
		else
			rescan(processes, pid);
	}
}

const struct address_space *processes_lock(struct processes *processes, uint32_t pid)
{
	for (uint64_t end_ns = table_now_ns(processes) + FILE_WAIT_NS;; usleep(FILE_POLL_US)) {
		const struct address_space *space = processes_lock_at_once(processes, pid);
		if (!table_expects_file(processes, pid) || table_now_ns(processes) > end_ns)
			return space;
		processes_unlock(processes);
	}
}

void processes_unlock(struct processes *processes)
{
	pthread_rwlock_unlock(&processes->lock);
}
