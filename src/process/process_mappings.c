#include "process/process_mappings.h"

#include "process/file_requests.h"
#include "process/process_eviction.h"
#include "process/process_jit.h"
#include "process/text_copy.h"

/*
 * The dynamic loader maps a file at most once in each of its 16 namespaces. If a process has more adjacent copies of
 * one file than that, the further ones are not announced again for each child.
 */
#define INHERITED_COPY_LIMIT 16

struct mapping_scan {
	struct processes *processes;
	struct process *process;
	uint32_t tid;
	uint64_t since_ns;
	/* The mappings that may be copies of text. They are looked for when the first anonymous mapping turns up. */
	bool has_candidates;
	ARRAY(struct mapped_range) candidates;
};

static void add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                        uint64_t since_ns, bool may_be_copy)
{
	const struct kernel_mapping *mapping = &origin.mapping;
	const struct mapping *previous = address_space_find(&process->space, mapping->start, UINT64_MAX - 1);
	if (previous && previous->range.end < mapping->end)
		previous = NULL;
	process_note_runtime(processes, process, &origin);
	struct code_file *file = file_cache_kernel_code(processes->files, mapping->path);
	if (file) {
		/* This code is the same in every process, so there is nothing to open. */
	} else if ((!mapping->inode && !may_be_copy) || jitdump_pid_in_path(mapping->path)) {
		/* A jitdump file holds no code that runs, and may still be empty. */
		file = process_add_jit_code(processes, process, origin.tid, mapping);
	} else if (!origin.time_ns && previous && previous->range.start == mapping->start &&
	           previous->file->inode == mapping->inode && (mapping->inode || previous->file->request)) {
		/* A rescan of /proc has listed a mapping that is known already. */
		return;
	} else if (table_has_room_for_request(processes)) {
		origin.root = process->root;
		file = table_request_file(processes, origin, previous, may_be_copy);
	} else {
		file = file_cache_unknown(processes->files);
		process->is_incomplete = true;
	}
	address_space_map(&process->space, mapping_range(mapping, file), file, since_ns);
	process_count_memory(processes, process);
}

void process_add_mapping(struct processes *processes, struct process *process, struct mapping_origin origin,
                         uint64_t since_ns)
{
	struct mapped_range range = mapping_extent(&origin.mapping);
	const struct mapping *replaced = address_space_find_file(&process->space, range);
	/* With the same inode, only the protection has changed. That matters if the memory is still being compared. */
	bool replaces_file = replaced && (replaced->file->inode != origin.mapping.inode ||
	                                  file_request_may_be_copy(replaced->file->request));
	add_mapping(processes, process, origin, since_ns,
	            mapping_may_be_memory(&origin.mapping) &&
	                    (replaces_file || mapped_range_overlaps_any(process->replaced_text, range)));
}

static void add_scanned_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct mapping_scan *scan = context;
	struct mapping_origin origin = { .pid = scan->process->key, .tid = scan->tid, .mapping = *mapping };
	bool may_be_copy =
		mapping_may_be_memory(mapping) && !file_cache_kernel_code(scan->processes->files, mapping->path);
	if (may_be_copy && !scan->has_candidates) {
		scan->candidates = text_copy_find_candidates(scan->processes->settings.system, scan->tid);
		scan->has_candidates = true;
	}
	add_mapping(scan->processes, scan->process, origin, scan->since_ns,
	            may_be_copy && mapped_range_overlaps_any(scan->candidates, mapping_extent(mapping)));
}

bool process_scan_mappings(struct processes *processes, struct process *process, uint64_t since_ns)
{
	struct mapping_scan scan = { .processes = processes,
		                     .process = process,
		                     .tid = processes->settings.system->find_live_thread(process->key),
		                     .since_ns = since_ns };
	if (!scan.tid) {
		process->may_be_gone = true;
		return false;
	}
	process_refresh_root(processes, process, scan.tid);
	bool has_read = processes->settings.system->visit_mappings(scan.tid, add_scanned_mapping, &scan);
	if (!has_read && (errno == EACCES || errno == EPERM))
		table_notice(processes, false, "cannot read the mappings of %u, so its stacks have no names",
		             process->key);
	arrfree(scan.candidates);
	return has_read;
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
			file_request_add_child(request, child->key, time_ns);
		else if (copy_count <= INHERITED_COPY_LIMIT)
			table_announce_inherited(processes, child, time_ns, mappings[i].range, mappings[i].file);
	}
	child->is_incomplete = parent->is_incomplete;
	if (child->is_incomplete)
		table_notice_limit(processes);
}
