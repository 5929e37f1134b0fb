#include "process/processes.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/shortage.h"
#include "capture/perf/process_changes.h"
#include "ingest/deferred_stacks.h"
#include "ingest/sink.h"
#include "process/process_table.h"

#define SWEEP_INTERVAL_NS (2 * NS_PER_SECOND)

/* A process whose mappings keep being dropped has them read from /proc at most this often. */
#define RESCAN_INTERVAL_NS NS_PER_SECOND

/* How long, and in what steps, processes_lock() waits for a file. */
#define FILE_WAIT_NS (100 * NS_PER_MS)
#define FILE_POLL_US 200

/* Whoever could not open a file has gone on without it. */
static void report_shortages(struct processes *processes)
{
	for (int number; (number = shortage_take());)
		sink_notice_loss(
			processes->parts->sink,
			"the recorder ran out of %s for the files that it reads or probes, so stacks, names or spans "
			"may be missing (%s)",
			number == ENOMEM ? "memory" : "file descriptors", shortage_remedy(number));
}

static void settle(void *context, bool is_last)
{
	struct processes *processes = context;
	deferred_stacks_settle(processes->deferred, is_last);
	if (is_last)
		table_give_up_on_files(processes);
	report_shortages(processes);
}

struct processes *processes_create(const struct capture_parts *parts, struct process_listener listener)
{
	struct processes *processes = NEW(struct processes);
	*processes = (struct processes){
		.parts = parts,
		.listener = listener,
		.files = file_cache_create(),
		.readers = work_queue_create("spperf-files"),
		.deferred = deferred_stacks_create(parts),
		.wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.changes_lock = PTHREAD_MUTEX_INITIALIZER,
		.changes = changes_create(parts->options->buffer_bytes),
		.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	};
	TAILQ_INIT(&processes->requests);
	file_cache_limit_memory(processes->files, memory_for_files(&parts->options->memory));
	sink_set_settler(parts->sink, settle, processes);
	return processes;
}

static void process_deinit(struct process *process)
{
	address_space_deinit(&process->space);
	target_root_release(process->root);
	code_file_release(process->jit);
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
	sink_set_settler(processes->parts->sink, NULL, NULL);
	/* Each of the two calls the other, so the retries stop first, and are freed last. */
	deferred_stacks_stop(processes->deferred);
	work_queue_free(processes->readers);
	deferred_stacks_free(processes->deferred);
	changes_free(processes->changes);
	cleanup_fd(&processes->wakeup_fd);
	for (ptrdiff_t i = 0; i < arrlen(processes->by_pid); i++)
		process_deinit(&processes->by_pid[i]);
	map_free(processes->by_pid);
	free_announcements(processes->unannounced);
	file_cache_free(processes->files);
	free(processes);
}

/* It does nothing the second time. */
static struct error *start_readers(struct processes *processes)
{
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	if (epoll_ctl(processes_fd(processes), EPOLL_CTL_ADD, processes->wakeup_fd, &readable) != 0 &&
	    errno != EEXIST) {
		errno = errno == EBADF ? EMFILE : errno;
		return error_from_errno("cannot watch for mapped files");
	}
	TRY(work_queue_start(processes->readers));
	return deferred_stacks_start(processes->deferred);
}

struct error *processes_listen(struct processes *processes)
{
	TRY(start_readers(processes));
	LOCK_SCOPE(&processes->changes_lock);
	return processes->parts->collector ? changes_listen(processes->changes)
	                                   : changes_prepare_for_threads(processes->changes);
}

struct error *processes_listen_to_thread(struct processes *processes, uint32_t tid, bool from_exec)
{
	LOCK_SCOPE(&processes->changes_lock);
	return changes_listen_to_thread(processes->changes, tid, from_exec);
}

int processes_fd(const struct processes *processes)
{
	return changes_fd(processes->changes);
}

struct deferred_stacks *processes_deferred_stacks(const struct processes *processes)
{
	return processes->deferred;
}

static struct process *insert_process(struct processes *processes, uint32_t pid)
{
	struct process process = { .key = pid };
	if (!map_contains(processes->by_pid, pid))
		map_put_entry(processes->by_pid, process);
	return map_find(processes->by_pid, pid);
}

static void add_process(struct processes *processes, uint32_t pid, bool is_launch)
{
	WRITE_SCOPE(processes);
	if (map_contains(processes->by_pid, pid))
		return;
	struct process *process = insert_process(processes, pid);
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
	code_file_release(TAKE(process->jit));
	process->started_ns = time_ns;
	process->is_incomplete = false;
}

static void apply_fork(struct processes *processes, const struct process_change *change)
{
	struct process *earlier = map_find(processes->by_pid, change->pid);
	if (earlier)
		replace_program(processes, earlier, change->time_ns);
	if (processes->parts->options->no_children || !map_contains(processes->by_pid, change->parent_pid))
		return;
	struct process *child = insert_process(processes, change->pid);
	const struct process *parent = map_find(processes->by_pid, change->parent_pid);
	child->gone_ns = 0;
	child->started_ns = change->time_ns;
	target_root_release(child->root);
	child->root = target_root_retain(parent->root);
	process_inherit_mappings(processes, child, parent, change->time_ns);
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

/* Any process may have changed, or ended. What it has now is the best guess for the time since. */
static void recover_from_loss(struct processes *processes, uint64_t lost_count, uint64_t time_ns)
{
	sink_count_loss(processes->parts->sink, LOSS_MAPPINGS, CAUSE_FULL_RING, lost_count);
	for (ptrdiff_t i = 0; i < arrlen(processes->by_pid); i++) {
		process_scan_mappings(processes, &processes->by_pid[i], time_ns);
		table_limit_memory(processes);
	}
}

void processes_catch_up(struct processes *processes)
{
	LOCK_SCOPE(&processes->changes_lock);
	ARRAY(const struct process_change) changes = changes_take(processes->changes);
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
	struct epoll_event wakeups[64];
	epoll_wait(processes_fd(processes), wakeups, COUNT_OF(wakeups), 0);
	processes_catch_up(processes);
	if (!processes->has_announced)
		table_await_files(processes);
	processes->has_announced = true;
	ARRAY(struct file_mapping) announcements = take_announcements(processes);
	FOR_EACH(mapped, announcements)
		processes->listener.file_mapped(processes->listener.context, mapped);
	if (announcements) {
		descriptors_check();
		report_shortages(processes);
	}
	free_announcements(announcements);
}

void processes_announce_last(struct processes *processes)
{
	processes_catch_up(processes);
	table_await_files(processes);
	processes_announce(processes);
}

/* Returns the pids that were dropped, as an array. */
static ARRAY(uint32_t) drop_history(struct processes *processes, uint64_t time_ns)
{
	WRITE_SCOPE(processes);
	ARRAY(uint32_t) gone = NULL;
	uint64_t now_ns = monotonic_ns();
	for (ptrdiff_t i = arrlen(processes->by_pid) - 1; i >= 0; i--) {
		struct process *process = &processes->by_pid[i];
		uint32_t pid = process->key;
		address_space_forget(&process->space, time_ns);
		process_count_memory(processes, process);
		/* Signal 0 is not sent: it only asks. */
		if (process->may_be_gone && !process->gone_ns && kill((pid_t)pid, 0) != 0 && errno == ESRCH)
			process->gone_ns = now_ns;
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
	processes_announce(processes);
	uint64_t deferred_ns = deferred_stacks_earliest_ns(processes->deferred);
	AUTO_ARRAY(uint32_t) gone = drop_history(processes, MIN(time_ns, deferred_ns));
	FOR_EACH(pid, gone)
		processes->listener.process_gone(processes->listener.context, *pid);
	if (monotonic_ns() - processes->swept_ns > SWEEP_INTERVAL_NS) {
		file_cache_sweep(processes->files);
		processes->swept_ns = monotonic_ns();
	}
	report_shortages(processes);
}

static bool needs_rescan(const struct process *process)
{
	return process->is_incomplete && monotonic_ns() - process->rescanned_ns > RESCAN_INTERVAL_NS;
}

static void rescan(struct processes *processes, uint32_t pid)
{
	WRITE_SCOPE(processes);
	struct process *process = map_find(processes->by_pid, pid);
	if (!process || !needs_rescan(process))
		return;
	process->is_incomplete = false;
	if (!process_scan_mappings(processes, process, process->started_ns))
		process->is_incomplete = true;
	process->rescanned_ns = monotonic_ns();
	table_limit_memory(processes);
}

const struct address_space *processes_lock_at_once(struct processes *processes, uint32_t pid)
{
	for (;;) {
		pthread_rwlock_rdlock(&processes->lock);
		ptrdiff_t index = map_position(processes->by_pid, pid);
		if (index >= 0 && !needs_rescan(&processes->by_pid[index])) {
			if (processes->by_pid[index].is_incomplete)
				table_notice_limit(processes);
			return &processes->by_pid[index].space;
		}
		processes_unlock(processes);
		/* A process that is not in the table has joined the cgroup, or the notice of its fork was lost. */
		if (index < 0)
			add_process(processes, pid, false);
		else
			rescan(processes, pid);
	}
}

const struct address_space *processes_lock(struct processes *processes, uint32_t pid)
{
	for (uint64_t end_ns = monotonic_ns() + FILE_WAIT_NS;; usleep(FILE_POLL_US)) {
		const struct address_space *space = processes_lock_at_once(processes, pid);
		if (!table_expects_file(processes, pid) || monotonic_ns() > end_ns)
			return space;
		processes_unlock(processes);
	}
}

void processes_unlock(struct processes *processes)
{
	pthread_rwlock_unlock(&processes->lock);
}
