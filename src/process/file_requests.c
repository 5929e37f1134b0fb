#include "process/file_requests.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "process/process_eviction.h"
#include "process/process_jit.h"
#include "process/text_copy.h"

/* The memory of one request, with its placeholder, its job and a path of usual length. */
#define REQUEST_BYTES 768

/* A file that takes longer than this to open counts as slow, and processes_lock() no longer waits for it. */
#define SLOW_OPEN_NS (100 * NS_PER_MS)

/* How long attaching waits for a file to open. The end of a recording waits half as long. */
#define ATTACH_TIMEOUT_NS (2 * NS_PER_SECOND)
#define POLL_INTERVAL_US 500

#define REPLACED_TEXT_LIMIT 64

/* A child that was forked while its parent's file was being opened, and so has a copy of the placeholder. */
struct inheriting_child {
	uint32_t pid;
	uint64_t forked_ns;
};

/* A mapping whose file is being opened. It holds references to its files, its cache and its origin's root. */
struct file_request {
	TAILQ_ENTRY(file_request) link;
	/* A blocked thread can outlive the table, so open_requested_file() must not use this member. */
	struct processes *processes;
	struct file_cache *cache;
	const struct system_access *system;
	/* The request owns the origin's path. */
	struct mapping_origin origin;
	struct code_file *placeholder;
	ARRAY(struct inheriting_child) children;
	/* The file that was mapped here before, or NULL. The listener is not told if the same file is mapped again. */
	struct code_file *previous;
	uint64_t previous_bias;
	/* The mapping is anonymous memory, and lies where a file's text was or could be. */
	atomic_bool may_be_copy;
	struct text_copy copy;
	/* The result of file_cache_find(), for the parts of the mapping that are not a copy. */
	struct code_file *file;
	/* The file could not be opened, although the process still had it mapped. */
	bool is_still_mapped;
};

/*
 * The listener sets probes, so it is not told of a file on a user's FUSE mount. The kernel reads a file while it sets a
 * probe in it, and holds up every fork on the machine meanwhile. No ordinary user may decide how long that takes.
 */
static void report_unprobed_file(const struct processes *processes, const struct code_file *file)
{
	if (file->has_markers)
		table_notice(processes, true,
		             "the spans in %s are missing, because spperf sets no probes on a user's FUSE mount (run a "
		             "copy from another file system)",
		             file->path);
	else
		table_notice(processes, false,
		             "some code is on a user's FUSE mount, where spperf reads names but sets no probes");
}

static void queue_announcement(struct processes *processes, struct file_mapping mapped)
{
	if (mapped.file->kind != MODULE_FILE || !mapped.file->binary)
		return;
	if (mapped.file->is_on_user_mount) {
		report_unprobed_file(processes, mapped.file);
		return;
	}
	code_file_retain(mapped.file);
	target_root_retain(mapped.origin.root);
	mapped.origin.mapping.path = mapped.file->path;
	mapped.origin.mapping.inode = mapped.file->inode;
	if (!arrlen(processes->unannounced))
		eventfd_write(processes->wakeup_fd, 1);
	arrput(processes->unannounced, mapped);
}

void table_announce_inherited(struct processes *processes, const struct process *child, uint64_t forked_ns,
                              struct mapped_range range, struct code_file *file)
{
	struct mapping_origin origin = { .pid = child->key,
		                         .tid = child->key,
		                         .time_ns = forked_ns,
		                         .root = child->root,
		                         .mapping = { .start = range.start, .end = range.end } };
	queue_announcement(processes, (struct file_mapping){ origin, file, range.bias, true });
}

static void open_requested_file(void *context)
{
	struct file_request *request = context;
	if (request->may_be_copy)
		request->copy = text_copy_find(request->system, request->cache, &request->origin);
	if (request->copy.ranges)
		return;
	request->file = file_cache_find(request->cache, &request->origin);
	if (request->file && !request->file->binary)
		request->is_still_mapped = request->system->is_still_mapped(&request->origin);
}

/* Returns whether the copy covers the whole mapping. */
static bool replace_copied_parts(const struct file_request *request, struct process *process)
{
	struct mapped_range whole = mapping_extent(&request->origin.mapping);
	uint64_t copied_bytes = 0;
	FOR_EACH(range, request->copy.ranges) {
		address_space_replace(&process->space, request->placeholder, *range, request->copy.file);
		copied_bytes += range->end - range->start;
	}
	if (arrlen(request->copy.ranges) == 1 && copied_bytes == whole.end - whole.start)
		return true;
	/* The process may fill the memory later, and then change its protection, which gives another chance. */
	if (request->copy.file && arrlen(process->replaced_text) < REPLACED_TEXT_LIMIT &&
	    !mapped_range_overlaps_any(process->replaced_text, whole))
		arrput(process->replaced_text, whole);
	return false;
}

/* Returns the range of the mapping, with the bias that is known now that the file is open. */
static struct mapped_range replace_placeholder(const struct file_request *request, struct process *process,
                                               uint32_t tid)
{
	struct mapped_range range = mapping_extent(&request->origin.mapping);
	if (!replace_copied_parts(request, process)) {
		struct code_file *file =
			request->file
				?: process_add_jit_code(request->processes, process, tid, &request->origin.mapping);
		range = mapping_range(&request->origin.mapping, file);
		address_space_replace(&process->space, request->placeholder, range, file);
	}
	process_count_memory(request->processes, process);
	return range;
}

/* A daemon may move its text, fork and exit before the comparison is done. Its child has the same memory. */
static void compare_in_child(const struct file_request *request, struct process *child)
{
	struct mapping_origin origin = request->origin;
	origin.pid = origin.tid = child->key;
	struct mapped_range range = mapping_range(&origin.mapping, request->placeholder);
	address_space_replace(&child->space, request->placeholder, range,
	                      table_request_file(request->processes, origin, NULL, true));
}

/*
 * If no file's text belongs at a mapping's addresses, the requests that wait for the same memory need no comparison. A
 * JIT that keeps flipping the protection of its pages would otherwise cause one comparison after another, for ever.
 */
static void cancel_needless_comparisons(const struct file_request *request)
{
	if (!request->may_be_copy || request->copy.file || request->copy.is_unfinished)
		return;
	const struct kernel_mapping *mapping = &request->origin.mapping;
	for (struct file_request *later = TAILQ_NEXT(request, link); later; later = TAILQ_NEXT(later, link))
		if (later->origin.pid == request->origin.pid && later->origin.mapping.start >= mapping->start &&
		    later->origin.mapping.end <= mapping->end)
			later->may_be_copy = false;
}

static void replace_placeholders(struct file_request *request)
{
	struct processes *processes = request->processes;
	WRITE_SCOPE(processes);
	struct process *process = map_find(processes->by_pid, request->origin.pid);
	if (process) {
		struct mapped_range range = replace_placeholder(request, process, request->origin.tid);
		if (request->file && (request->file != request->previous || range.bias != request->previous_bias))
			queue_announcement(processes,
			                   (struct file_mapping){ request->origin, request->file, range.bias, false });
	}
	FOR_EACH(inheriting, request->children) {
		struct process *child = map_find(processes->by_pid, inheriting->pid);
		if (!child)
			continue;
		if (request->copy.is_unfinished && !request->file) {
			compare_in_child(request, child);
			continue;
		}
		struct mapped_range range = replace_placeholder(request, child, inheriting->pid);
		if (request->file)
			table_announce_inherited(processes, child, inheriting->forked_ns, range, request->file);
	}
	cancel_needless_comparisons(request);
	TAILQ_REMOVE(&processes->requests, request, link);
	processes->request_count--;
	request->placeholder->request = NULL;
}

/* Devices, and programs that were deleted right after they ran, are not worth a notice. */
static bool is_unreadable(const struct file_request *request)
{
	const struct code_file *file = request->file;
	return file && !file->binary && !file->is_unread && file->path[0] == '/' &&
	       strncmp(file->path, "/dev/", strlen("/dev/")) != 0 && request->is_still_mapped;
}

static void finish_request(void *context)
{
	struct file_request *request = context;
	replace_placeholders(request);
	if (request->file == file_cache_unknown(request->cache))
		table_notice_limit(request->processes);
	if (request->processes->reports_unreadable_files && is_unreadable(request))
		table_notice(request->processes, true,
		             "cannot open %s, so its code has no names, and any spans in it are missing: %s",
		             request->file->path, request->file->problem);
	const struct code_file *previous = request->previous && request->previous->binary ? request->previous : NULL;
	const struct code_file *original = request->copy.file ?: previous;
	if (request->copy.is_unfinished && !request->file && original)
		table_notice(request->processes, false,
		             "some anonymous memory may be a copy of code from %s, but is shown as JIT code: its "
		             "process ended before the two were compared, or one of them could not be read",
		             original->path);
	const struct process_reporter *reporter = &request->processes->settings.reporter;
	reporter->file_opened(reporter->context);
}

static void release_request(void *context)
{
	struct file_request *request = context;
	text_copy_deinit(&request->copy);
	code_file_release(request->file);
	code_file_release(request->previous);
	code_file_release(request->placeholder);
	target_root_release(request->origin.root);
	file_cache_release(request->cache);
	free((char *)request->origin.mapping.path);
	arrfree(request->children);
	free(request);
}

static size_t request_limit(const struct processes *processes)
{
	return processes->settings.files_limit_bytes / REQUEST_BYTES;
}

bool table_has_room_for_request(const struct processes *processes)
{
	return processes->request_count < request_limit(processes);
}

struct code_file *table_request_file(struct processes *processes, struct mapping_origin origin,
                                     const struct mapping *previous, bool may_be_copy)
{
	struct file_request *request = NEW(struct file_request);
	*request = (struct file_request){ .processes = processes,
		                          .cache = file_cache_retain(processes->files),
		                          .system = processes->settings.system,
		                          .origin = origin,
		                          .may_be_copy = may_be_copy,
		                          .placeholder = code_file_create_unread(
						  origin.mapping.inode ? origin.mapping.path : "[moved text]"),
		                          .previous = previous ? code_file_retain(previous->file) : NULL,
		                          .previous_bias = previous ? previous->range.bias : 0 };
	request->origin.mapping.path = copy_string(origin.mapping.path);
	target_root_retain(origin.root);
	request->placeholder->inode = origin.mapping.inode;
	request->placeholder->requested_ns = table_now_ns(processes);
	request->placeholder->request = request;
	TAILQ_INSERT_TAIL(&processes->requests, request, link);
	processes->request_count++;
	/* Anonymous memory has no inode, and a comparison that blocks is most likely held up by its process. */
	uint64_t key = origin.mapping.inode ?: ~(uint64_t)origin.pid;
	work_queue_add(processes->openers,
	               (struct job){ request, key, open_requested_file, finish_request, release_request });
	return request->placeholder;
}

void file_request_add_child(struct file_request *request, uint32_t pid, uint64_t forked_ns)
{
	arrput(request->children, ((struct inheriting_child){ pid, forked_ns }));
}

bool file_request_may_be_copy(const struct file_request *request)
{
	return request && request->may_be_copy;
}

bool table_expects_file(const struct processes *processes, uint32_t pid)
{
	uint64_t now_ns = table_now_ns(processes);
	for (const struct file_request *request = TAILQ_LAST(&processes->requests, file_requests);
	     request && now_ns - request->placeholder->requested_ns < SLOW_OPEN_NS;
	     request = TAILQ_PREV(request, file_requests, link))
		if (request->origin.pid == pid || request->children)
			return true;
	return false;
}

/* Whether more than `count` requests remain, and one that was made by `before_ns` is less than `timeout_ns` old. */
static bool is_worth_waiting(struct processes *processes, size_t count, uint64_t before_ns, uint64_t timeout_ns)
{
	READ_SCOPE(processes);
	const struct file_request *request = TAILQ_LAST(&processes->requests, file_requests);
	while (request && request->placeholder->requested_ns > before_ns)
		request = TAILQ_PREV(request, file_requests, link);
	return request && processes->request_count > count &&
	       table_now_ns(processes) - request->placeholder->requested_ns < timeout_ns;
}

static void await_requests(struct processes *processes, size_t count, uint64_t timeout_ns)
{
	for (uint64_t start_ns = table_now_ns(processes); is_worth_waiting(processes, count, start_ns, timeout_ns);)
		usleep(POLL_INTERVAL_US);
}

void table_await_files(struct processes *processes)
{
	await_requests(processes, 0, ATTACH_TIMEOUT_NS);
}

void table_await_room(struct processes *processes)
{
	await_requests(processes, request_limit(processes) / 2, ATTACH_TIMEOUT_NS);
}

void table_give_up_on_files(struct processes *processes)
{
	uint64_t start_ns = table_now_ns(processes);
	await_requests(processes, 0, ATTACH_TIMEOUT_NS / 2);
	READ_SCOPE(processes);
	for (const struct file_request *request = TAILQ_FIRST(&processes->requests);
	     request && request->placeholder->requested_ns < start_ns; request = TAILQ_NEXT(request, link))
		table_notice(processes, true,
		             "%s had not opened by the end, so its code has no names, and any spans in it are missing "
		             "(its file system is slow, or another process holds it up)",
		             request->placeholder->path);
}
