/*
 * The kernel offers two kinds of probe. One for every process covers a child from its first instruction, but all who
 * run the file pay for it. One for a single process spares the others, but a child is covered only once we hear of it.
 * The first kind is used for as long as only targets run the file, and never for a file whose text may be moved.
 */
#include "capture/uprobes/probe_set.h"

#include <fcntl.h>

#include "base/map.h"
#include "base/text.h"
#include "capture/uprobes/expected_files.h"
#include "capture/uprobes/moved_text.h"
#include "capture/uprobes/other_processes.h"
#include "capture/uprobes/probe_remover.h"
#include "capture/uprobes/probed_files.h"
#include "capture/uprobes/start_up.h"
#include "ingest/sink.h"

/* For each file. With more processes than this, they take turns. */
#define INSPECTIONS_PER_TICK 64

/* One file in one target process. */
struct attachment {
	uint32_t key;
	/* It has probes of its own, or an attempt has failed and is not to be repeated. */
	bool is_attached;
	/* The thread through which the kernel finds the process. */
	uint32_t tid;
	ARRAY(struct probe_link) links;
	/* All zeros while the file is only expected, and after it was unmapped. */
	struct text_location text;
	/* 0 if it was there before we looked. */
	uint64_t mapped_ns;
	bool is_inherited;
	bool has_had_probes;
	bool has_moved;
	/* Code that is being moved is not executable for a moment, so one look does not tell. */
	bool seems_unmapped;
};

struct probe_set {
	const struct capture_parts *parts;
	struct uprobe_programs programs;
	const char *option;
	struct probed_files files;
	struct other_processes *others;
	struct probe_remover *remover;
	/* The processes that have a file with probes that are not auxiliary. */
	struct user_entry {
		uint32_t key;
	} * users;
	/* An array. */
	ARRAY(uint32_t) first_pids;
	struct remap_requests command_requests;
	bool is_checked;
	/* The first from before the check. */
	struct error *error;
};

void probe_plan_add(struct probe_plan *plan, struct probe_point point)
{
	FOR_EACH(known, plan->points) {
		if (known->address == point.address) {
			known->cookie |= point.cookie;
			known->return_cookie |= point.return_cookie;
			known->begins |= point.begins;
			return;
		}
	}
	arrput(plan->points, point);
}

struct probe_set *probe_set_create(const struct capture_parts *parts, struct uprobe_programs programs,
                                   struct probe_planner planner)
{
	struct probe_set *set = NEW(struct probe_set);
	*set = (struct probe_set){ .parts = parts,
		                   .programs = programs,
		                   .option = planner.option,
		                   .files = { .planner = planner, .keeps_binaries = true },
		                   .others = other_processes_create(parts),
		                   .remover = probe_remover_create() };
	uprobe_programs_choose(&set->programs);
	return set;
}

static bool lacks_descriptors(void)
{
	AUTO_CLOSE int fd = open("/", O_PATH | O_CLOEXEC);
	return fd < 0;
}

/* Before the start it stops the recording; after it, that goes on without. */
static void report(struct probe_set *set, struct error *error)
{
	if (!error)
		return;
	bool is_limited = error_errno(error) == EMFILE && !strstr(error_message(error), "ulimit");
	AUTO_FREE char *text = format_string("%s: %s%s", set->option, error_message(error),
	                                     is_limited ? " (raise the limit with ulimit -n)" : "");
	error_free(error);
	if (set->is_checked)
		sink_notice_loss(set->parts->sink, "%s", text);
	else
		set->error = error_first(set->error, error_new("%s", text));
}

/* For a failure that costs other processes time, and the recording nothing. */
static void report_overhead(struct probe_set *set, struct error *error)
{
	if (error)
		sink_notice(set->parts->sink, "%s: processes that are not recorded may be slowed by the probes: %s",
		            set->option, error_message(error));
	error_free(error);
}

static struct probe_batch batch_of(const struct probe_set *set, const struct probed_file *file)
{
	return (struct probe_batch){ &set->programs, file->binary, file->fd, file->plan.points };
}

static void retire_links(struct probe_set *set, struct probed_file *file, ARRAY(struct probe_link) links)
{
	file->has_had_removals |= links != NULL;
	probe_remover_add_links(set->remover, links);
}

static void forget(struct probe_set *set, struct probed_file *file, uint32_t pid)
{
	struct attachment *attachment = map_find(file->attachments, pid);
	if (!attachment)
		return;
	retire_links(set, file, attachment->links);
	map_remove(file->attachments, pid);
}

static ARRAY(struct probe_link) attach(struct probe_set *set, struct probed_file *file, uint32_t pid, uint32_t tid)
{
	ARRAY(struct probe_link) links = NULL;
	struct probe_batch batch = batch_of(set, file);
	struct error *error = binary_is_intact(file->binary) ? uprobes_attach(&batch, pid, tid, &links) : NULL;
	if (!error)
		return links;
	/* Half of them would pair wrongly. */
	retire_links(set, file, links);
	if (error_errno(error) == ESRCH)
		error_free(error);
	else
		report(set, error_prefix(error, "cannot probe %s", file->path));
	return NULL;
}

static void attach_to_process(struct probe_set *set, struct probed_file *file, struct attachment *attachment)
{
	attachment->is_attached = attachment->has_had_probes = true;
	attachment->tid = procfs_live_thread(attachment->key);
	if (attachment->tid)
		attachment->links = attach(set, file, attachment->key, attachment->tid);
	else if (lacks_descriptors())
		report(set, error_from_errno("cannot probe %s", file->path));
}

static bool may_be_moved(const struct probe_set *set, const struct probed_file *file)
{
	return file->mover != MOVES_NO_TEXT || set->files.has_remapping_library || set->command_requests.library;
}

/* Whether the process may still copy the file's text, and with it any probes. */
static bool must_wait(const struct probe_set *set, const struct probed_file *file, const struct attachment *attachment)
{
	uint32_t pid = attachment->key;
	bool depends_on_flag = file->mover == MOVES_TEXT_ON_REQUEST && !set->files.has_remapping_library &&
	                       !set->command_requests.library;
	if (!attachment->text.end) {
		/* A wrapper may add the flag. */
		bool is_plain_node = depends_on_flag && pid == set->parts->launched_pid && !set->is_checked &&
		                     strncmp(path_basename(set->parts->options->command[0]), "node", 4) == 0 &&
		                     !set->command_requests.node;
		return may_be_moved(set, file) && !is_plain_node;
	}
	/* A child may be about to run the same file anew, and its probes would outlast the exec. */
	bool may_move = may_be_moved(set, file);
	if (!attachment->is_inherited && (depends_on_flag || !may_move)) {
		struct remap_requests requests = remap_requests_of_process(pid);
		may_move = requests.library || (depends_on_flag && requests.node);
	}
	return may_move && !attachment->has_moved && !is_past_start_up(pid, attachment->mapped_ns);
}

static void notice_wait(const struct probe_set *set, const struct probed_file *file)
{
	if (!file->plan.is_auxiliary)
		sink_notice_loss(
			set->parts->sink,
			"%s: the code of %s may be moved to huge pages at start-up, and a probe in it would then "
			"kill the process; so it is probed only after a second, and what it did until then is "
			"missing",
			set->option, file->path);
}

/* Gives a target its own probes, if it needs them and may have them now. */
static void cover(struct probe_set *set, struct probed_file *file, struct attachment *attachment)
{
	uint32_t pid = attachment->key;
	if (attachment->is_attached || file->is_probed_everywhere || !file->has_chosen_reach ||
	    (file->plan.is_auxiliary && !map_contains(set->users, pid)) || other_processes_has_left(set->others, pid))
		return;
	if (must_wait(set, file, attachment)) {
		/* A command may end before we hear of its mappings. Node.js behind a wrapper most often has no flag. */
		bool is_sure = file->mover != MOVES_TEXT_ON_REQUEST || set->command_requests.node;
		if (attachment->text.end || (pid == set->parts->launched_pid && is_sure))
			notice_wait(set, file);
		return;
	}
	attach_to_process(set, file, attachment);
	/* A busy recorder may hear of a process only after its start-up. */
	if (set->is_checked && file->mover == MAY_MOVE_TEXT)
		notice_wait(set, file);
	if (set->is_checked && !file->plan.is_auxiliary)
		sink_notice_loss(
			set->parts->sink,
			"%s: a new process or library is probed some milliseconds after its start, and what it "
			"did until then is missing",
			set->option);
}

/* Whether the probes of their own that the first targets get leave no process to come uncovered. */
static bool is_only_program(const struct probe_set *set, struct probed_file *file)
{
	const struct capture_options *options = set->parts->options;
	if (set->is_checked || options->cgroup_path || options->whole_machine)
		return false;
	FOR_EACH(pid, set->first_pids) {
		const struct attachment *attachment = map_find(file->attachments, *pid);
		bool is_command = *pid == set->parts->launched_pid && is_command_program(options, file->path);
		if (!is_command && !(attachment && attachment->text.end))
			return false;
	}
	return is_lone_program(file->binary);
}

static bool reaches_all(struct probe_set *set, struct probed_file *file)
{
	if (file->plan.reach == REACH_EACH_TARGET || set->parts->options->no_children || may_be_moved(set, file) ||
	    is_only_program(set, file))
		return false;
	/* Listening comes first, so that no process can start unseen in between. */
	struct error *error = other_processes_listen(set->others);
	bool is_listening = !error;
	error_free(error);
	return is_listening && !other_processes_use_file(set->others, file->inode, file->path);
}

static void choose_reach(struct probe_set *set, struct probed_file *file)
{
	file->has_chosen_reach = true;
	file->is_probed_everywhere = reaches_all(set, file);
	if (!file->is_probed_everywhere)
		return;
	other_processes_watch(set->others, file->inode);
	file->links = attach(set, file, 0, 0);
	if (set->is_checked)
		sink_notice_loss(set->parts->sink,
		                 "%s: %s was probed a moment after it was loaded, so the start of its work may be "
		                 "missing (name it with --probe-file)",
		                 set->option, file->path);
}

static struct attachment *add_process(struct probe_set *set, struct probed_file *file, uint32_t pid)
{
	if (!file->plan.is_auxiliary)
		map_put_entry(set->users, (struct user_entry){ pid });
	if (!map_contains(file->attachments, pid))
		map_put_entry(file->attachments, (struct attachment){ .key = pid });
	return map_find(file->attachments, pid);
}

static struct probed_file *find_or_plan(struct probe_set *set, const struct located_binary *located, int *fd)
{
	struct probed_file *file = NULL;
	if (binary_is_native(located->binary))
		report(set, probed_files_find_or_plan(&set->files, located, fd, &file));
	/* One that is merely expected has no root, and may never run. */
	else if (located->root)
		sink_notice_loss(set->parts->sink, "%s does not cover 32-bit programs", set->option);
	return file;
}

static struct probed_file *find_mapped(struct probe_set *set, const struct file_mapping *mapped)
{
	bool may_have_points = !mapped->is_inherited;
	FOR_EACH(file, set->files.all) {
		if ((*file)->code == mapped->file)
			return *file;
		may_have_points |= (*file)->inode == mapped->file->inode;
	}
	if (!may_have_points)
		return NULL;
	AUTO_CLOSE int fd = mapping_open(&mapped->origin);
	struct located_binary located = { mapped->file->binary, mapped->file->path, mapped->file->root };
	if (fd >= 0)
		return find_or_plan(set, &located, &fd);
	if (lacks_descriptors())
		report(set, error_from_errno("cannot open %s", located.path));
	else
		sink_notice_loss(set->parts->sink, "%s: %s could not be opened, so nothing in it is probed",
		                 set->option, located.path);
	return NULL;
}

void probe_set_file_mapped(struct probe_set *set, const struct file_mapping *mapped)
{
	const struct mapping_origin *origin = &mapped->origin;
	if (!set->is_checked && (!set->first_pids || arrlast(set->first_pids) != origin->pid))
		arrput(set->first_pids, origin->pid);
	struct probed_file *file = find_mapped(set, mapped);
	if (!file)
		return;
	if (!file->code)
		file->code = code_file_retain(mapped->file);
	/* Any probes under a new child's pid are those of an earlier process. */
	if (mapped->is_inherited)
		forget(set, file, origin->pid);
	struct attachment *attachment = add_process(set, file, origin->pid);
	attachment->text = (struct text_location){ origin->mapping.start, origin->mapping.end, mapped->bias,
		                                   origin->mapping.inode };
	attachment->mapped_ns = origin->time_ns;
	attachment->is_inherited = mapped->is_inherited;
	attachment->has_had_probes |= mapped->is_inherited || file->is_probed_everywhere;
	attachment->has_moved = attachment->seems_unmapped = false;
	other_processes_meet(set->others, origin->pid);
	if (!set->is_checked)
		return;
	if (!file->has_chosen_reach)
		choose_reach(set, file);
	/* Auxiliary probes may have been waiting for this file. */
	FOR_EACH(other, set->files.all) {
		attachment = map_find((*other)->attachments, origin->pid);
		if (attachment && (*other == file || (*other)->plan.is_auxiliary))
			cover(set, *other, attachment);
	}
}

static void notice_move(struct probe_set *set, struct probed_file *file, const struct attachment *attachment)
{
	struct probe_batch batch = batch_of(set, file);
	struct error *error =
		attachment->has_had_probes ? moved_text_repair(attachment->key, &batch, &attachment->text) : NULL;
	sink_notice_loss(set->parts->sink,
	                 "%s: a process has moved the code of %s to anonymous memory, as for huge pages; probes do not "
	                 "work there, so its calls are missing (run it without that)",
	                 set->option, file->path);
	if (error)
		sink_notice(set->parts->sink, "%s: process %u has copied probes, and dies if it reaches one: %s",
		            set->option, attachment->key, error_message(error));
	error_free(error);
}

static void inspect_text(struct probe_set *set, struct probed_file *file, struct attachment *attachment)
{
	if (!attachment->text.end || attachment->has_moved)
		return;
	struct probe_batch batch = batch_of(set, file);
	enum text_state state = moved_text_find(attachment->key, &batch, &attachment->text);
	attachment->has_had_probes |= file->is_probed_everywhere;
	attachment->has_moved = state == TEXT_MOVED;
	if (attachment->has_moved)
		notice_move(set, file, attachment);
	bool is_unmapped = state == TEXT_UNMAPPED && attachment->seems_unmapped;
	attachment->seems_unmapped = state == TEXT_UNMAPPED;
	if (!is_unmapped)
		return;
	attachment->text = (struct text_location){ 0 };
	/* If the process runs the file again, that is another start-up. */
	if (may_be_moved(set, file)) {
		retire_links(set, file, TAKE(attachment->links));
		attachment->is_attached = false;
	}
}

static void expect(struct probe_set *set, char *path)
{
	AUTO_CLOSE int fd = -1;
	AUTO(binary_free) struct binary *binary = NULL;
	error_free(target_root_open_file(NULL, path, &fd));
	if (fd >= 0)
		error_free(binary_open(fd, &binary));
	else if (lacks_descriptors())
		report(set, error_from_errno("cannot open %s", path));
	struct probed_file *file =
		binary ? find_or_plan(set, &(struct located_binary){ binary, path, NULL }, &fd) : NULL;
	FOR_EACH(pid, set->first_pids)
		if (file)
			add_process(set, file, *pid);
}

struct error *probe_set_check(struct probe_set *set)
{
	const struct capture_options *options = set->parts->options;
	if (set->parts->launched_pid) {
		arrput(set->first_pids, set->parts->launched_pid);
		set->command_requests = remap_requests_of_command(options->command);
	}
	ARRAY(char *) paths = NULL;
	struct error *error = expected_files_list(options, &paths);
	FOR_EACH(path, paths)
		expect(set, *path);
	strings_free(paths);
	if (options->no_children || options->cgroup_path)
		report_overhead(set, other_processes_listen(set->others));
	FOR_EACH(entry, set->files.all) {
		struct probed_file *file = *entry;
		for (ptrdiff_t i = 0; i < arrlen(file->attachments); i++)
			inspect_text(set, file, &file->attachments[i]);
		choose_reach(set, file);
		for (ptrdiff_t i = 0; i < arrlen(file->attachments); i++)
			cover(set, file, &file->attachments[i]);
	}
	set->is_checked = true;
	set->files.keeps_binaries = false;
	return error_first(error, TAKE(set->error));
}

ARRAY(struct binary *const) probe_set_first_binaries(const struct probe_set *set)
{
	return set->files.binaries;
}

static void pause_spans(const struct probe_set *set, uint32_t pid)
{
	if (set->files.planner.edges)
		span_edges_pause(set->files.planner.edges, pid);
}

static void resume_spans(const struct probe_set *set)
{
	if (set->files.planner.edges)
		span_edges_resume(set->files.planner.edges);
}

/* When its thread ends, an event stops at once. A batch goes on until the kernel next reviews the file's probes. */
static void renew_if_orphaned(struct probe_set *set, struct probed_file *file, struct attachment *attachment)
{
	uint32_t pid = attachment->key;
	if (!attachment->links || !(attachment->links[0].event || file->has_had_removals))
		return;
	uint32_t tid = procfs_live_thread(pid);
	if (!tid || tid == attachment->tid)
		return;
	pause_spans(set, pid);
	uprobes_detach(TAKE(attachment->links));
	attach_to_process(set, file, attachment);
	resume_spans(set);
	if (!file->plan.is_auxiliary)
		sink_notice_loss(
			set->parts->sink,
			"%s: the first thread of process %u ended, and its probes were off for some tenths of a second",
			set->option, pid);
}

/* The old probes must be gone before the new ones come, or each hit would count twice. */
static void confine_to_targets(struct probe_set *set, struct probed_file *file, const char *reason)
{
	pause_spans(set, 0);
	uprobes_detach(TAKE(file->links));
	file->is_probed_everywhere = false;
	for (ptrdiff_t i = 0; i < arrlen(file->attachments); i++) {
		struct attachment *attachment = &file->attachments[i];
		if (!other_processes_has_left(set->others, attachment->key) && !must_wait(set, file, attachment))
			attach_to_process(set, file, attachment);
	}
	resume_spans(set);
	sink_notice_loss(set->parts->sink,
	                 "%s: %s, so the probes of %s were confined to the targets, and were off for a moment",
	                 set->option, reason, file->path);
}

static void spare_other_processes(struct probe_set *set, struct probed_file *file)
{
	uint32_t newcomer = other_processes_find_newcomer(set->others, file->inode, file->path);
	if (file->is_probed_everywhere && newcomer) {
		AUTO_FREE char *reason = format_string("process %u is not recorded and runs the same file", newcomer);
		confine_to_targets(set, file, reason);
	} else if (file->is_probed_everywhere && may_be_moved(set, file)) {
		confine_to_targets(set, file, "a library that may move code to huge pages was loaded");
	} else if (newcomer && arrlen(file->attachments)) {
		file->has_had_removals = true;
		probe_remover_add_inherited(set->remover, batch_of(set, file));
	}
}

static void retire_all(struct probe_set *set, struct probed_file *file)
{
	retire_links(set, file, TAKE(file->links));
	while (arrlen(file->attachments))
		forget(set, file, file->attachments[0].key);
}

static void update_file(struct probe_set *set, struct probed_file *file)
{
	spare_other_processes(set, file);
	size_t count = arrlenu(file->attachments);
	for (size_t i = 0; i < MIN(count, INSPECTIONS_PER_TICK); i++)
		inspect_text(set, file, &file->attachments[file->next_inspected++ % count]);
	for (size_t i = 0; i < count; i++) {
		struct attachment *attachment = &file->attachments[i];
		if (other_processes_has_left(set->others, attachment->key)) {
			retire_links(set, file, TAKE(attachment->links));
			attachment->is_attached = false;
		}
		renew_if_orphaned(set, file, attachment);
		cover(set, file, attachment);
	}
}

void probe_set_tick(struct probe_set *set)
{
	probed_files_drop_binaries(&set->files);
	report_overhead(set, other_processes_update(set->others));
	FOR_EACH(entry, set->files.all) {
		struct probed_file *file = *entry;
		if (binary_is_intact(file->binary)) {
			update_file(set, file);
			continue;
		}
		/* In a file that was overwritten, the probes would lie in the middle of other code. */
		if (file->links || arrlen(file->attachments))
			sink_notice_loss(set->parts->sink, "%s: %s was overwritten, so its probes were removed",
			                 set->option, file->path);
		retire_all(set, file);
	}
	report_overhead(set, probe_remover_tick(set->remover));
}

void probe_set_process_gone(struct probe_set *set, uint32_t pid)
{
	FOR_EACH(file, set->files.all)
		forget(set, *file, pid);
	map_remove(set->users, pid);
}

void probe_set_stop(struct probe_set *set)
{
	FOR_EACH(file, set->files.all)
		for (ptrdiff_t i = 0; i < arrlen((*file)->attachments); i++)
			inspect_text(set, *file, &(*file)->attachments[i]);
}

void probe_set_free(struct probe_set *set)
{
	FOR_EACH(file, set->files.all) {
		retire_all(set, *file);
		map_free((*file)->attachments);
	}
	probe_remover_free(set->remover);
	other_processes_free(set->others);
	probed_files_deinit(&set->files);
	map_free(set->users);
	arrfree(set->first_pids);
	error_free(set->error);
	free(set);
}
