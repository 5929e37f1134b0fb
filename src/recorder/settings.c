#include "recorder/settings.h"

#include <string.h>
#include <unistd.h>

#include "capture/sources/goroutines/go_targets.h"
#include "symbolize/locations.h"
#include "system/procfs.h"

/* If `*pid` is the id of a thread, it is replaced by the id of that thread's process. */
static struct error *check_process(uint32_t *pid)
{
	struct process_status status;
	if (!procfs_status(*pid, &status))
		return error_new("cannot attach to %u: no such process (find its id with pgrep or ps)", *pid);
	if (status.is_zombie)
		return error_new("cannot attach to %u: it has exited (find a running process with pgrep or ps)", *pid);
	if (status.pid == (uint32_t)getpid())
		return error_new("cannot attach to %u: that is this spperf (give another process)", *pid);
	*pid = status.pid;
	return NULL;
}

static bool is_number(const char *word)
{
	return *word && !word[strspn(word, "0123456789")];
}

struct error *recorder_check(struct recorder_settings *settings)
{
	const struct capture_options *capture = &settings->capture;
	int kinds = !!settings->pids + !!settings->command + !!capture->cgroup_path + capture->whole_machine;
	if (kinds == 0)
		return error_usage("nothing to record (give -p PID, -- COMMAND, --cgroup PATH or -a)");
	if (settings->command && is_number(settings->command[0]))
		return error_usage("'%s' looks like a process id, not a command (give ids as -p PID[,PID])",
		                   settings->command[0]);
	if (kinds > 1 && settings->command)
		return error_usage("'%s' would be launched, but there is a target already (give only one of -p, "
		                   "--cgroup, -a and a command)",
		                   settings->command[0]);
	if (kinds > 1)
		return error_usage("more than one kind of target (give only one of -p, --cgroup and -a)");
	if (capture->no_children && (capture->cgroup_path || capture->whole_machine))
		return error_usage("--no-children does not go with --cgroup or -a (leave it out)");
	if (capture->allocations && capture->whole_machine)
		return error_usage("--alloc with -a would slow every program on the machine (give -p or --cgroup)");
	if (capture->probe_files &&
	    !(capture->allocations || capture->span_functions || capture->span_probes || capture->runtime_spans))
		return error_usage("--probe-file has no probes to place (give --span-func, --span-usdt, "
		                   "--runtime-spans or --alloc)");
	settings->capture.command = settings->command;
	TRY(debug_directories_check(capture->debug_directories, arrlenu(capture->debug_directories)));
	TRY(procfs_check());
	FOR_EACH(pid, settings->pids)
		TRY(check_process(pid));
	/* The waits of goroutines are recorded only together with those of their threads. */
	if (capture->runtime_spans && has_go_target(settings->pids, settings->command))
		settings->capture.off_cpu = true;
	return NULL;
}
