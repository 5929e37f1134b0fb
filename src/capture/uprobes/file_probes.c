#include "capture/uprobes/file_probes.h"

#include "ingest/sink.h"
#include "system/procfs.h"

static struct probe_batch batch_of(const struct file_probes *probes)
{
	const struct probed_file *file = probes->file;
	return (struct probe_batch){ probes->programs, file->binary, file->fd, file->path, file->plan.points };
}

static void remove_in_background(struct file_probes *probes, ARRAY(struct probe_link) links)
{
	probes->has_had_removals |= links != NULL;
	probe_remover_add_links(probes->remover, links);
}

struct probed_process *file_probes_add_process(struct file_probes *probes, uint32_t pid)
{
	return map_find_or_add(probes->processes, pid);
}

static bool has_any_point(const struct file_probes *probes, const struct file_mapping *mapped)
{
	const struct kernel_mapping *mapping = &mapped->origin.mapping;
	FOR_EACH(point, probes->file->plan.points)
		if (point->address + mapped->bias - mapping->start < mapping->end - mapping->start)
			return true;
	return false;
}

void file_probes_add_mapping(struct file_probes *probes, const struct file_mapping *mapped)
{
	const struct mapping_origin *origin = &mapped->origin;
	/* V8 maps a part of its file a second time. The probed code stays where it was. */
	const struct probed_process *known = map_find(probes->processes, origin->pid);
	if (known && known->text.end && !has_any_point(probes, mapped))
		return;
	/* The process is a new child, so any entry with its pid belongs to an earlier process. */
	if (mapped->is_inherited)
		file_probes_forget_process(probes, origin->pid);
	struct probed_process *process = file_probes_add_process(probes, origin->pid);
	process->text = (struct text_location){ origin->mapping.start, origin->mapping.end, mapped->bias,
		                                origin->mapping.inode };
	process->mapped_ns = origin->time_ns;
	process->is_inherited = mapped->is_inherited;
	process->has_had_probes |= mapped->is_inherited || probes->is_system_wide;
	process->has_moved_text = process->seems_unmapped = false;
}

void file_probes_forget_process(struct file_probes *probes, uint32_t pid)
{
	struct probed_process *process = map_find(probes->processes, pid);
	if (!process)
		return;
	remove_in_background(probes, process->links);
	map_remove(probes->processes, pid);
}

void file_probes_remove_all(struct file_probes *probes)
{
	remove_in_background(probes, TAKE(probes->system_wide_links));
	FOR_EACH(process, probes->processes)
		remove_in_background(probes, process->links);
	map_free(probes->processes);
}

/* Returns NULL after a failure, and for a file that has been overwritten. */
static ARRAY(struct probe_link) attach(struct file_probes *probes, struct uprobe_filter filter)
{
	ARRAY(struct probe_link) links = NULL;
	struct probe_batch batch = batch_of(probes);
	struct error *error = binary_is_intact(batch.binary) ? uprobes_attach(&batch, filter, &links) : NULL;
	if (!error)
		return links;
	/* With only some of the probes, begins and ends would be paired wrongly. */
	remove_in_background(probes, links);
	/* A process that has just ended is not worth a message. */
	if (error_errno(error) == ESRCH)
		error_free(error);
	else
		probe_report_failure(probes->reporter, error);
	return NULL;
}

void file_probes_attach_system_wide(struct file_probes *probes)
{
	probes->is_system_wide = true;
	probes->system_wide_links = attach(probes, UPROBES_SYSTEM_WIDE);
}

void file_probes_attach_process(struct file_probes *probes, struct probed_process *process)
{
	process->is_attached = process->has_had_probes = true;
	process->tid = procfs_live_thread(process->key);
	if (process->tid)
		process->links = attach(probes, (struct uprobe_filter){ process->key, process->tid });
	else if (lacks_descriptors())
		probe_report_failure(probes->reporter, error_from_errno("cannot probe %s", probes->file->path));
}

void file_probes_detach_system_wide(struct file_probes *probes)
{
	uprobes_detach(TAKE(probes->system_wide_links));
	probes->is_system_wide = false;
}

void file_probes_detach_process(struct file_probes *probes, struct probed_process *process)
{
	remove_in_background(probes, TAKE(process->links));
	process->is_attached = false;
}

void file_probes_remove_inherited(struct file_probes *probes)
{
	probes->has_had_removals = true;
	probe_remover_add_inherited(probes->remover, batch_of(probes));
}

bool file_probes_have_lost_thread(const struct file_probes *probes, const struct probed_process *process)
{
	/*
	 * A perf event stops as soon as its thread ends. A multi-link goes on until the kernel next checks the file's
	 * probes in every process, which it does when a link is removed.
	 */
	if (!process->links || !(process->links[0].perf_event || probes->has_had_removals))
		return false;
	uint32_t tid = procfs_live_thread(process->key);
	return tid && tid != process->tid;
}

void file_probes_reattach_process(struct file_probes *probes, struct probed_process *process)
{
	uprobes_detach(TAKE(process->links));
	file_probes_attach_process(probes, process);
}

static void handle_moved_text(struct file_probes *probes, const struct probed_process *process)
{
	struct probe_reporter *reporter = probes->reporter;
	struct probe_batch batch = batch_of(probes);
	struct error *error = process->has_had_probes ? moved_text_repair(process->key, &batch, &process->text) : NULL;
	probe_report_loss(reporter,
	                  "a process has moved the code of %s to anonymous memory, as for huge pages; probes do not "
	                  "work there, so its calls are missing (run it without that)",
	                  batch.path);
	if (error)
		sink_notice(reporter->sink, "%s: process %u has copied probes, and dies if it reaches one: %s",
		            reporter->option, process->key, error_message(error));
	error_free(error);
}

bool file_probes_inspect_text(struct file_probes *probes, struct probed_process *process)
{
	if (!process->text.end || process->has_moved_text)
		return false;
	struct probe_batch batch = batch_of(probes);
	enum text_state state = moved_text_find(process->key, &batch, &process->text);
	process->has_had_probes |= probes->is_system_wide;
	process->has_moved_text = state == TEXT_MOVED;
	if (process->has_moved_text)
		handle_moved_text(probes, process);
	bool is_unmapped = state == TEXT_UNMAPPED && process->seems_unmapped;
	process->seems_unmapped = state == TEXT_UNMAPPED;
	if (is_unmapped)
		process->text = (struct text_location){ 0 };
	return is_unmapped;
}
