#include "capture/processes.h"

#include <signal.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/containers.h"
#include "capture/changes.h"
#include "capture/sink.h"

#define SWEEP_INTERVAL_NS (2 * NS_PER_SECOND)

struct process {
	uint32_t key;
	struct address_space space;
	struct target_root *root;
	/* All its anonymous code; NULL until it has some. */
	struct code_file *jit;
	/* One of its threads has ended, so it may have as well. */
	bool may_be_gone;
	/* When it was found to have; or 0. */
	uint64_t gone_ns;
};

struct processes {
	const struct capture_parts *parts;
	struct process_listener listener;
	/* Guards `changes`, and is held while they are applied, to keep their order. */
	pthread_mutex_t changes_lock;
	struct changes *changes;
	/* Guards all below. */
	pthread_rwlock_t lock;
	struct process *by_pid;
	struct file_cache *files;
	/* Each holds a reference to its file and its root. */
	struct mapped_file *unannounced;
	uint64_t swept_ns;
};

struct scan {
	struct processes *processes;
	struct process *process;
	uint32_t tid;
	uint64_t since_ns;
};

DEFINE_CLEANUP(pthread_rwlock_t *, pthread_rwlock_unlock)

static pthread_rwlock_t *lock_for_writing(struct processes *processes)
{
	pthread_rwlock_wrlock(&processes->lock);
	return &processes->lock;
}

#define WRITE_SCOPE(processes)                                                                                         \
	AUTO(pthread_rwlock_unlock) __attribute__((unused)) pthread_rwlock_t *writing = lock_for_writing(processes)

struct processes *processes_create(const struct capture_parts *parts, struct process_listener listener)
{
	struct processes *processes = NEW(struct processes);
	*processes = (struct processes){
		.parts = parts,
		.listener = listener,
		.changes_lock = PTHREAD_MUTEX_INITIALIZER,
		.changes = changes_create(parts->options->buffer_bytes),
		.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.files = file_cache_create(),
	};
	/* A look-up in an empty map allocates it, which readers must not. */
	(void)hmgeti(processes->by_pid, 0);
	return processes;
}

static void process_deinit(struct process *process)
{
	address_space_deinit(&process->space);
	target_root_release(process->root);
	code_file_release(process->jit);
}

static void free_announcements(struct mapped_file *announcements)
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
	changes_free(processes->changes);
	for (ptrdiff_t i = 0; i < hmlen(processes->by_pid); i++)
		process_deinit(&processes->by_pid[i]);
	hmfree(processes->by_pid);
	free_announcements(processes->unannounced);
	file_cache_free(processes->files);
	free(processes);
}

struct error *processes_listen(struct processes *processes)
{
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

/* A process can change its root and its user at any time, with no notice. */
static void refresh_root(struct processes *processes, struct process *process, uint32_t tid)
{
	struct target_root *root = file_cache_root(processes->files, tid);
	if (!root)
		return;
	target_root_release(process->root);
	process->root = root;
}

static struct code_file *jit_file(struct processes *processes, struct process *process, uint32_t tid)
{
	if (!process->jit) {
		refresh_root(processes, process, tid);
		AUTO_FREE char *name = format_string("[jit %u]", process->key);
		process->jit = code_file_create(MODULE_JIT, name, NULL, process->root);
		struct process_status status;
		uint32_t inner_pid = procfs_status(process->key, &status) ? status.inner_pid : process->key;
		if (process->root)
			process->jit->jit_map =
				jit_map_create(process->root, inner_pid, procfs_started_unix_ns(process->key));
	}
	return code_file_retain(process->jit);
}

static void queue_announcement(struct processes *processes, struct mapped_file mapped)
{
	if (mapped.file->kind != MODULE_FILE || !mapped.file->binary)
		return;
	code_file_retain(mapped.file);
	target_root_retain(mapped.origin.root);
	mapped.origin.mapping.path = mapped.file->path;
	mapped.origin.mapping.inode = mapped.file->inode;
	arrput(processes->unannounced, mapped);
}

static void add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                        uint64_t since_ns)
{
	const struct kernel_mapping *mapping = &origin.mapping;
	origin.root = process->root;
	AUTO(code_file_release) struct code_file *file = file_cache_find(processes->files, &origin);
	struct code_region region = { .start = mapping->start, .end = mapping->end };
	if (file) {
		uint64_t address = mapping->file_offset;
		if (file->binary)
			binary_mapping_address(file->binary, mapping->file_offset, mapping->end - mapping->start,
			                       &address);
		region.bias = mapping->start - address;
	} else {
		file = jit_file(processes, process, origin.tid);
	}
	origin.root = process->root;
	if (address_space_map(&process->space, region, file, since_ns))
		queue_announcement(processes,
		                   (struct mapped_file){ .origin = origin, .file = file, .bias = region.bias });
}

static void add_scanned_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct scan *scan = context;
	struct mapping_origin origin = { .pid = scan->process->key, .tid = scan->tid, .mapping = *mapping };
	add_mapping(scan->processes, scan->process, origin, scan->since_ns);
}

static void scan_mappings(struct processes *processes, struct process *process, uint64_t since_ns)
{
	struct scan scan = { processes, process, procfs_live_thread(process->key), since_ns };
	if (!scan.tid) {
		process->may_be_gone = true;
		return;
	}
	refresh_root(processes, process, scan.tid);
	if (!procfs_visit_mappings(scan.tid, add_scanned_mapping, &scan) && (errno == EACCES || errno == EPERM))
		sink_notice(processes->parts->sink, "cannot read the mappings of %u, so its stacks have no names",
		            process->key);
}

static struct process *insert_process(struct processes *processes, uint32_t pid)
{
	struct process process = { .key = pid };
	if (hmgeti(processes->by_pid, pid) < 0)
		hmputs(processes->by_pid, process);
	return hmgetp(processes->by_pid, pid);
}

void processes_add(struct processes *processes, uint32_t pid, bool is_launch)
{
	WRITE_SCOPE(processes);
	if (hmgeti(processes->by_pid, pid) >= 0)
		return;
	struct process *process = insert_process(processes, pid);
	if (is_launch)
		refresh_root(processes, process, pid);
	else
		scan_mappings(processes, process, 0);
}

static void replace_program(struct process *process, uint64_t time_ns)
{
	address_space_clear(&process->space, time_ns);
	code_file_release(TAKE(process->jit));
}

static void apply_fork(struct processes *processes, const struct process_change *change)
{
	struct process *earlier = hmgetp_null(processes->by_pid, change->pid);
	if (earlier)
		replace_program(earlier, change->time_ns);
	if (processes->parts->options->no_children || hmgeti(processes->by_pid, change->parent_pid) < 0)
		return;
	struct process *child = insert_process(processes, change->pid);
	const struct process *parent = hmgetp(processes->by_pid, change->parent_pid);
	child->gone_ns = 0;
	target_root_release(child->root);
	child->root = target_root_retain(parent->root);
	FOR_EACH(mapping, parent->space.current) {
		address_space_map(&child->space, mapping->region, mapping->file, change->time_ns);
		struct mapping_origin origin = { .pid = change->pid,
			                         .tid = change->pid,
			                         .time_ns = change->time_ns,
			                         .root = child->root,
			                         .mapping = { .start = mapping->region.start,
			                                      .end = mapping->region.end } };
		queue_announcement(processes,
		                   (struct mapped_file){ origin, mapping->file, mapping->region.bias, true });
	}
}

static void apply_change(struct processes *processes, const struct process_change *change)
{
	if (change->kind == CHANGE_FORK) {
		apply_fork(processes, change);
		return;
	}
	struct process *process = hmgetp_null(processes->by_pid, change->pid);
	if (!process)
		return;
	if (change->kind == CHANGE_MAPPING) {
		struct mapping_origin origin = { change->pid, change->tid, change->time_ns, change->mapping, NULL };
		add_mapping(processes, process, origin, change->time_ns);
	} else if (change->kind == CHANGE_EXEC) {
		replace_program(process, change->time_ns);
		refresh_root(processes, process, change->pid);
	} else {
		process->may_be_gone = true;
	}
}

/* Any process may have changed, or ended. What it has now is the best guess for the time since. */
static void recover_from_loss(struct processes *processes, uint64_t lost_count, uint64_t time_ns)
{
	sink_count_loss(processes->parts->sink, LOSS_MAPPINGS, CAUSE_FULL_RING, lost_count);
	for (ptrdiff_t i = 0; i < hmlen(processes->by_pid); i++)
		scan_mappings(processes, &processes->by_pid[i], time_ns);
}

void processes_catch_up(struct processes *processes)
{
	LOCK_SCOPE(&processes->changes_lock);
	const struct process_change *changes = changes_take(processes->changes);
	if (!arrlen(changes))
		return;
	WRITE_SCOPE(processes);
	uint64_t lost_count = 0;
	FOR_EACH(change, changes) {
		lost_count += change->lost_count;
		if (change->kind != CHANGE_LOST)
			apply_change(processes, change);
	}
	if (lost_count)
		recover_from_loss(processes, lost_count, changes[0].time_ns);
}

static struct mapped_file *take_announcements(struct processes *processes)
{
	WRITE_SCOPE(processes);
	return TAKE(processes->unannounced);
}

void processes_announce(struct processes *processes)
{
	struct epoll_event wakeups[64];
	epoll_wait(processes_fd(processes), wakeups, COUNT_OF(wakeups), 0);
	processes_catch_up(processes);
	struct mapped_file *announcements = take_announcements(processes);
	FOR_EACH(mapped, announcements)
		processes->listener.file_mapped(processes->listener.context, mapped);
	free_announcements(announcements);
}

/* Returns the pids that were dropped, as an array. */
static uint32_t *drop_history(struct processes *processes, uint64_t time_ns)
{
	WRITE_SCOPE(processes);
	uint32_t *gone = NULL;
	uint64_t now_ns = monotonic_ns();
	for (ptrdiff_t i = hmlen(processes->by_pid) - 1; i >= 0; i--) {
		struct process *process = &processes->by_pid[i];
		uint32_t pid = process->key;
		address_space_forget(&process->space, time_ns);
		/* Signal 0 is not sent: it only asks. */
		if (process->may_be_gone && !process->gone_ns && kill((pid_t)pid, 0) != 0 && errno == ESRCH)
			process->gone_ns = now_ns;
		if (process->gone_ns && process->gone_ns < time_ns) {
			process_deinit(process);
			(void)hmdel(processes->by_pid, pid);
			arrput(gone, pid);
		}
	}
	if (now_ns - processes->swept_ns > SWEEP_INTERVAL_NS) {
		file_cache_sweep(processes->files);
		processes->swept_ns = now_ns;
	}
	return gone;
}

void processes_forget(struct processes *processes, uint64_t time_ns)
{
	processes_announce(processes);
	AUTO_ARRAY uint32_t *gone = drop_history(processes, time_ns);
	FOR_EACH(pid, gone)
		processes->listener.process_gone(processes->listener.context, *pid);
}

const struct address_space *processes_lock(struct processes *processes, uint32_t pid)
{
	for (;;) {
		pthread_rwlock_rdlock(&processes->lock);
		ptrdiff_t index;
		stbds_hmget_key_ts(processes->by_pid, sizeof(struct process), &pid, sizeof(pid), &index,
		                   STBDS_HM_BINARY);
		if (index >= 0)
			return &processes->by_pid[index].space;
		/* It has joined the cgroup, or the notice of its fork was lost. */
		processes_unlock(processes);
		processes_add(processes, pid, false);
	}
}

void processes_unlock(struct processes *processes)
{
	pthread_rwlock_unlock(&processes->lock);
}
