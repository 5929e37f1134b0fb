#include "process/process_jit.h"

#include <string.h>

#include "base/text.h"

/* `parent` may be NULL. */
static struct code_file *create_jit_file(uint32_t pid, struct process_identity identity, struct target_root *root,
                                         struct code_file *parent)
{
	AUTO_FREE char *name = format_string("[jit %u]", pid);
	struct code_file *file = code_file_create(MODULE_JIT, name, NULL, root);
	file->owner = identity;
	file->jit->pid = pid;
	/* The outer pid of a process that is gone is also its inner one, unless its parent was in a container. */
	if (!identity.inner_pid && (!parent || parent->owner.inner_pid == parent->jit->pid))
		file->owner.inner_pid = pid;
	if (!parent)
		return file;
	/* In a long chain of forks, most of the inherited code comes from the first ancestors. */
	file->jit->parent = code_file_retain(parent->jit->depth < JIT_DEPTH_LIMIT ? parent : parent->jit->parent);
	file->jit->depth = file->jit->parent->jit->depth + 1;
	file->jit->is_shared = parent->jit->is_shared;
	return file;
}

/*
 * For a fork that happened before the recording: returns a new reference to the JIT code of the parent `pid`, which
 * need not be a target. Returns NULL if there is none.
 */
static struct code_file *find_parent_code(struct processes *processes, uint32_t pid, unsigned depth)
{
	if (!pid || depth == JIT_DEPTH_LIMIT)
		return NULL;
	const struct process *parent = map_find(processes->by_pid, pid);
	if (parent)
		return parent->jit ? code_file_retain(parent->jit) : NULL;
	struct process_identity identity = processes->settings.system->identify(pid);
	AUTO(target_root_release) struct target_root *root = file_cache_root(processes->files, pid);
	AUTO(code_file_release)
	struct code_file *grandparent = find_parent_code(processes, identity.forked_from, depth + 1);
	return create_jit_file(pid, identity, root, grandparent);
}

static struct jit_code *obtain_jit_code(struct processes *processes, struct process *process, uint32_t tid)
{
	if (process->jit)
		return process->jit->jit;
	process_refresh_root(processes, process, tid);
	struct process_identity identity = processes->settings.system->identify(process->key);
	AUTO(code_file_release) struct code_file *parent = find_parent_code(processes, identity.forked_from, 0);
	process->jit = create_jit_file(process->key, identity, process->root, parent);
	process->jit->jit->since_ns = process->jit_since_ns;
	process->jit->jit->is_dotnet = process->is_dotnet;
	return process->jit->jit;
}

struct code_file *process_add_jit_code(struct processes *processes, struct process *process, uint32_t tid,
                                       const struct kernel_mapping *mapping)
{
	struct jit_code *jit = obtain_jit_code(processes, process, tid);
	if (mapping->inode && mapping_is_memory(mapping))
		jit->is_shared = true;
	else if (!mapping_may_be_memory(mapping))
		jit_code_add_foreign(jit, (struct foreign_code){ mapping->start, mapping->end, (char *)mapping->path });
	return process->jit;
}

void process_note_runtime(struct processes *processes, struct process *process, const struct mapping_origin *origin)
{
	const struct kernel_mapping *mapping = &origin->mapping;
	uint32_t writer_pid = mapping->inode ? jitdump_pid_in_path(mapping->path) : 0;
	if (writer_pid) {
		struct jit_code *jit = obtain_jit_code(processes, process, origin->tid);
		/* /proc also lists the mappings that a process has inherited. */
		jit_code_add_dump(jit, mapping->path, !origin->time_ns && writer_pid != process->jit->owner.inner_pid);
	}
	process->is_dotnet |= strncmp(path_basename(mapping->path), "libcoreclr.so", strlen("libcoreclr.so")) == 0;
	if (process->jit && process->is_dotnet)
		process->jit->jit->is_dotnet = true;
}

void process_inherit_jit_code(struct processes *processes, struct process *child, const struct process *parent)
{
	if (!parent->jit)
		return;
	child->jit =
		create_jit_file(child->key, processes->settings.system->identify(child->key), child->root, parent->jit);
	child->jit->jit->since_ns = child->jit_since_ns;
	/* The last place is kept for a file of the child's own. */
	for (size_t i = 0; i < MIN(parent->jit->jit->dump_count, JIT_DUMP_LIMIT - 1); i++)
		jit_code_add_dump(child->jit->jit, parent->jit->jit->dumps[i].path, true);
	address_space_replace(&child->space, parent->jit, (struct mapped_range){ .end = UINT64_MAX }, child->jit);
	const struct process_reporter *reporter = &processes->settings.reporter;
	reporter->jit_code_forked(reporter->context, child->jit);
}

void process_end_jit_code(struct process *process, uint64_t time_ns)
{
	if (process->jit && !process->jit->jit->until_ns)
		process->jit->jit->until_ns = time_ns;
}
