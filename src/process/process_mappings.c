/*
 * From the kernel's description of a mapping to an entry in an address space. The entry is made at once, to keep the
 * order of changes, with a placeholder for its file. A reader thread opens the file, and then puts it in.
 */
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/map.h"
#include "ingest/deferred_stacks.h"
#include "ingest/sink.h"
#include "process/process_table.h"
#include "unwind/table_loading.h"

/* With its placeholder, its job and a usual path. */
#define REQUEST_BYTES 768

/* A file that takes longer to open is slow, and nothing waits for it that holds up a ring. */
#define PROMPT_NS (100 * NS_PER_MS)

/* Attaching waits this long for a file to open, and the end of a recording half as long. */
#define ATTACH_PATIENCE_NS (2 * NS_PER_SECOND)
#define POLL_INTERVAL_US 500

/* A loader maps a file at most once for each of its namespaces. More copies in a row are not announced to a child. */
#define INHERITED_COPY_LIMIT 16

struct table_request {
	struct processes *processes;
	struct code_file *file;
};

struct scan {
	struct processes *processes;
	struct process *process;
	uint32_t tid;
	uint64_t since_ns;
};

void process_refresh_root(struct processes *processes, struct process *process, uint32_t tid)
{
	struct target_root *root = file_cache_root(processes->files, tid);
	if (!root)
		return;
	target_root_release(process->root);
	process->root = root;
}

/* It belongs to the process. */
static struct code_file *jit_file(struct processes *processes, struct process *process, uint32_t tid)
{
	if (process->jit)
		return process->jit;
	process_refresh_root(processes, process, tid);
	AUTO_FREE char *name = format_string("[jit %u]", process->key);
	process->jit = code_file_create(MODULE_JIT, name, NULL, process->root);
	struct process_status status;
	uint32_t inner_pid = procfs_status(process->key, &status) ? status.inner_pid : process->key;
	if (process->root) {
		process->jit->jit_map = jit_map_create(process->root, inner_pid, procfs_started_unix_ns(process->key));
		jit_map_limit_memory(process->jit->jit_map, memory_for_jit_maps(&processes->parts->options->memory));
	}
	return process->jit;
}

static void queue_announcement(struct processes *processes, struct file_mapping mapped)
{
	if (mapped.file->kind != MODULE_FILE || !mapped.file->binary)
		return;
	code_file_retain(mapped.file);
	target_root_retain(mapped.origin.root);
	mapped.origin.mapping.path = mapped.file->path;
	mapped.origin.mapping.inode = mapped.file->inode;
	if (!arrlen(processes->unannounced))
		eventfd_write(processes->wakeup_fd, 1);
	arrput(processes->unannounced, mapped);
}

static void announce_inherited(struct processes *processes, const struct process *child, uint64_t forked_ns,
                               struct code_region region, struct code_file *file)
{
	struct mapping_origin origin = { .pid = child->key,
		                         .tid = child->key,
		                         .time_ns = forked_ns,
		                         .root = child->root,
		                         .mapping = { .start = region.start, .end = region.end } };
	queue_announcement(processes, (struct file_mapping){ origin, file, region.bias, true });
}

static struct code_region region_of(const struct kernel_mapping *mapping, const struct code_file *file)
{
	uint64_t address = mapping->file_offset;
	if (file->binary)
		binary_mapping_address(file->binary, mapping->file_offset, mapping->end - mapping->start, &address);
	return (struct code_region){ .start = mapping->start,
		                     .end = mapping->end,
		                     .bias = file->kind == MODULE_JIT ? 0 : mapping->start - address };
}

static void open_requested_file(void *context)
{
	struct file_request *request = context;
	request->file = file_cache_find(request->cache, &request->origin);
	if (!request->file || request->file->binary)
		return;
	const struct kernel_mapping *mapping = &request->origin.mapping;
	AUTO_FREE char *link = format_string("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, request->origin.pid,
	                                     mapping->start, mapping->end);
	struct stat status;
	request->is_still_mapped = lstat(link, &status) == 0;
}

/* Returns where the file lies. */
static struct code_region replace_placeholder(const struct file_request *request, struct process *process, uint32_t tid)
{
	struct code_file *file = request->file ?: jit_file(request->processes, process, tid);
	struct code_region region = region_of(&request->origin.mapping, file);
	address_space_replace(&process->space, request->placeholder, region, file);
	return region;
}

static void put_file_in_place(struct file_request *request)
{
	struct processes *processes = request->processes;
	WRITE_SCOPE(processes);
	struct process *process = map_find(processes->by_pid, request->origin.pid);
	if (process) {
		struct code_region region = replace_placeholder(request, process, request->origin.tid);
		if (request->file && (request->file != request->previous || region.bias != request->previous_bias))
			queue_announcement(processes,
			                   (struct file_mapping){ request->origin, request->file, region.bias, false });
	}
	FOR_EACH(heir, request->heirs) {
		struct process *child = map_find(processes->by_pid, heir->pid);
		if (!child)
			continue;
		struct code_region region = replace_placeholder(request, child, heir->pid);
		if (request->file)
			announce_inherited(processes, child, heir->forked_ns, region, request->file);
	}
	TAILQ_REMOVE(&processes->requests, request, link);
	processes->request_count--;
	request->placeholder->request = NULL;
}

/* A program that is deleted as soon as it has run is no news, and neither is a device. */
static bool is_unreadable(const struct file_request *request)
{
	const struct code_file *file = request->file;
	return file && !file->table && file->path[0] == '/' && strncmp(file->path, "/dev/", strlen("/dev/")) != 0 &&
	       strncmp(file->path, "/SYSV", strlen("/SYSV")) != 0 && request->is_still_mapped;
}

static void finish_request(void *context)
{
	struct file_request *request = context;
	put_file_in_place(request);
	if (request->file == file_cache_unknown(request->cache))
		table_notice_limit(request->processes);
	if (request->processes->parts->collector && is_unreadable(request))
		sink_notice_loss(
			request->processes->parts->sink,
			"cannot open %s, so its code has no names, and any spans in it are missing (check that "
			"spperf's user may read it)",
			request->file->path);
	deferred_stacks_wake(request->processes->deferred);
}

static void release_request(void *context)
{
	struct file_request *request = context;
	code_file_release(request->file);
	code_file_release(request->previous);
	code_file_release(request->placeholder);
	target_root_release(request->origin.root);
	file_cache_free(request->cache);
	free((char *)request->origin.mapping.path);
	arrfree(request->heirs);
	free(request);
}

static size_t request_limit(const struct processes *processes)
{
	return memory_for_files(&processes->parts->options->memory) / REQUEST_BYTES;
}

/* Returns the placeholder, which belongs to the request. `previous` may be NULL. */
static struct code_file *request_file(struct processes *processes, struct mapping_origin origin,
                                      const struct mapping *previous)
{
	struct file_request *request = NEW(struct file_request);
	*request = (struct file_request){ .processes = processes,
		                          .cache = file_cache_retain(processes->files),
		                          .origin = origin,
		                          .placeholder = code_file_create_unread(origin.mapping.path),
		                          .previous = previous ? code_file_retain(previous->file) : NULL,
		                          .previous_bias = previous ? previous->region.bias : 0 };
	request->origin.mapping.path = copy_string(origin.mapping.path);
	target_root_retain(origin.root);
	request->placeholder->inode = origin.mapping.inode;
	request->placeholder->requested_ns = monotonic_ns();
	request->placeholder->request = request;
	TAILQ_INSERT_TAIL(&processes->requests, request, link);
	processes->request_count++;
	work_queue_add(processes->readers, (struct job){ request, origin.mapping.inode, open_requested_file,
	                                                 finish_request, release_request });
	return request->placeholder;
}

void process_add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                         uint64_t since_ns)
{
	const struct kernel_mapping *mapping = &origin.mapping;
	const struct mapping *previous = address_space_find(&process->space, mapping->start, UINT64_MAX - 1);
	if (previous && previous->region.end < mapping->end)
		previous = NULL;
	struct code_file *file = file_cache_vdso(processes->files);
	if (strcmp(mapping->path, file->path) == 0) {
		/* It is the same in every process. */
	} else if (!mapping->inode) {
		file = jit_file(processes, process, origin.tid);
	} else if (!origin.time_ns && previous && previous->region.start == mapping->start &&
	           previous->file->inode == mapping->inode) {
		/* /proc lists it again. */
		return;
	} else if (processes->request_count < request_limit(processes)) {
		origin.root = process->root;
		file = request_file(processes, origin, previous);
	} else {
		file = file_cache_unknown(processes->files);
		process->is_incomplete = true;
	}
	address_space_map(&process->space, region_of(mapping, file), file, since_ns);
	process_count_memory(processes, process);
}

static void add_scanned_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct scan *scan = context;
	struct mapping_origin origin = { .pid = scan->process->key, .tid = scan->tid, .mapping = *mapping };
	process_add_mapping(scan->processes, scan->process, origin, scan->since_ns);
}

bool process_scan_mappings(struct processes *processes, struct process *process, uint64_t since_ns)
{
	struct scan scan = { processes, process, procfs_live_thread(process->key), since_ns };
	if (!scan.tid) {
		process->may_be_gone = true;
		return false;
	}
	process_refresh_root(processes, process, scan.tid);
	if (procfs_visit_mappings(scan.tid, add_scanned_mapping, &scan))
		return true;
	if (errno == EACCES || errno == EPERM)
		sink_notice(processes->parts->sink, "cannot read the mappings of %u, so its stacks have no names",
		            process->key);
	return false;
}

void process_inherit_mappings(struct processes *processes, struct process *child, const struct process *parent,
                              uint64_t time_ns)
{
	address_space_inherit(&child->space, &parent->space, time_ns);
	process_count_memory(processes, child);
	const struct mapping *mappings = parent->space.current;
	for (size_t i = 0, copy_count = 0; i < parent->space.count; i++) {
		struct file_request *request = mappings[i].file->request;
		copy_count = i && mappings[i].file == mappings[i - 1].file ? copy_count + 1 : 1;
		if (request)
			arrput(request->heirs, ((struct heir){ child->key, time_ns }));
		else if (copy_count <= INHERITED_COPY_LIMIT)
			announce_inherited(processes, child, time_ns, mappings[i].region, mappings[i].file);
	}
	child->is_incomplete = parent->is_incomplete;
	if (child->is_incomplete)
		table_notice_limit(processes);
}

bool table_expects_file(const struct processes *processes, uint32_t pid)
{
	uint64_t now_ns = monotonic_ns();
	for (const struct file_request *request = TAILQ_LAST(&processes->requests, file_requests);
	     request && now_ns - request->placeholder->requested_ns < PROMPT_NS;
	     request = TAILQ_PREV(request, file_requests, link))
		if (request->origin.pid == pid || request->heirs)
			return true;
	return false;
}

/* Whether more than `count` requests are left, and one from before `before_ns` is younger than `patience_ns`. */
static bool is_worth_waiting(struct processes *processes, size_t count, uint64_t before_ns, uint64_t patience_ns)
{
	READ_SCOPE(processes);
	const struct file_request *request = TAILQ_LAST(&processes->requests, file_requests);
	while (request && request->placeholder->requested_ns > before_ns)
		request = TAILQ_PREV(request, file_requests, link);
	return request && processes->request_count > count &&
	       monotonic_ns() - request->placeholder->requested_ns < patience_ns;
}

static void await_requests(struct processes *processes, size_t count, uint64_t patience_ns)
{
	for (uint64_t start_ns = monotonic_ns(); is_worth_waiting(processes, count, start_ns, patience_ns);)
		usleep(POLL_INTERVAL_US);
}

void table_await_files(struct processes *processes)
{
	await_requests(processes, 0, ATTACH_PATIENCE_NS);
}

void table_await_room(struct processes *processes)
{
	await_requests(processes, request_limit(processes) / 2, ATTACH_PATIENCE_NS);
}

void table_give_up_on_files(struct processes *processes)
{
	uint64_t start_ns = monotonic_ns();
	await_requests(processes, 0, ATTACH_PATIENCE_NS / 2);
	READ_SCOPE(processes);
	for (const struct file_request *request = TAILQ_FIRST(&processes->requests);
	     request && request->placeholder->requested_ns < start_ns; request = TAILQ_NEXT(request, link))
		sink_notice_loss(
			processes->parts->sink,
			"%s had not opened by the end, so its code has no names, and any spans in it are missing "
			"(its file system is slow, or another process holds it up)",
			request->placeholder->path);
}

static void load_table(void *context)
{
	struct code_file *file = ((struct table_request *)context)->file;
	/* A stack that finds the table lacking from now on asks again, and its job waits for this one. */
	file->is_loading = false;
	while (unwind_table_lacks_data(file->table))
		unwind_table_load(file->table);
	file->requested_ns = unwind_table_lacks_data(file->table) ? monotonic_ns() : 0;
}

static void finish_loading(void *context)
{
	deferred_stacks_wake(((struct table_request *)context)->processes->deferred);
}

static void release_table_request(void *context)
{
	code_file_release(((struct table_request *)context)->file);
	free(context);
}

void processes_load_table(struct processes *processes, struct code_file *file)
{
	if (!file->table || !unwind_table_lacks_data(file->table) || atomic_exchange(&file->is_loading, true))
		return;
	struct table_request *request = NEW(struct table_request);
	*request = (struct table_request){ processes, code_file_retain(file) };
	uint64_t none = 0;
	atomic_compare_exchange_strong(&file->requested_ns, &none, monotonic_ns());
	work_queue_add(processes->readers,
	               (struct job){ request, (uintptr_t)file, load_table, finish_loading, release_table_request });
}
