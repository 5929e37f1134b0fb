/* Sets up --cgroup: stores the id and the depth of the recorded cgroup in `state`, where is_in_cgroup() reads them. */
#include "bpf/common.h"
#include "bpf/kernel_files.h"

/*
 * The recorder runs this program directly, and passes its file descriptor of the cgroup's directory. The depth has to
 * come from the kernel: a path does not reveal it, because a container sees only a part of the hierarchy. Returns the
 * low 32 bits of the cgroup's id, so that the recorder can check the result.
 */
SEC("?raw_tp")
int choose_cgroup(const __u64 *arguments)
{
	struct task_struct___files *recorder = (void *)bpf_get_current_task();
	struct file **files = BPF_CORE_READ(recorder, files, fdt, fd), *directory;
	bpf_probe_read_kernel(&directory, sizeof(void *), files + arguments[0]);
	struct kernfs_node *node = BPF_CORE_READ(directory, f_inode, i_private);
	struct cgroup *cgroup = BPF_CORE_READ(node, priv);
	state.cgroup_level = BPF_CORE_READ(cgroup, level);
	state.cgroup_id = BPF_CORE_READ(cgroup, kn, id);
	return state.cgroup_id;
}
