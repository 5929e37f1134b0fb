/*
 * The event source that points the BPF programs at the cgroup of --cgroup. It checks the path ten times a second,
 * because a service that restarts gets a new cgroup with the same path.
 */
#include "base/array.h"
#include "capture/bpf/collector.h"
#include "capture/source.h"
#include "ingest/sink.h"
#include "process/processes.h"
#include "system/cgroup.h"

struct follower {
	struct collector *collector;
	struct processes *processes;
	struct sink *sink;
	const char *path;
	uint64_t cgroup_id;
};

static struct error *create(const struct source_context *context, void **source)
{
	if (!context->options->cgroup_path)
		return NULL;
	bpf_program__set_autoload(collector_skeleton(context->collector)->progs.choose_cgroup, true);
	struct follower *follower = *source = NEW(struct follower);
	*follower = (struct follower){ .collector = context->collector,
		                       .processes = context->processes,
		                       .sink = context->sink,
		                       .path = context->options->cgroup_path };
	return NULL;
}

static struct error *choose(struct follower *follower, int directory_fd, uint64_t id)
{
	const struct bpf_program *program = collector_skeleton(follower->collector)->progs.choose_cgroup;
	if (collector_run(program, (uint64_t)directory_fd) != (uint32_t)id)
		return error_new("cannot find the cgroup %s in the kernel (give its processes with -p)",
		                 follower->path);
	follower->cgroup_id = id;
	return NULL;
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct follower *follower = source;
	AUTO_CLOSE int directory_fd = -1;
	uint64_t id;
	TRY(cgroup_open(follower->path, &directory_fd, &id));
	return choose(follower, directory_fd, id);
}

/* After a failure, the next tick tries again. */
static void tick(void *source)
{
	struct follower *follower = source;
	AUTO_CLOSE int directory_fd = -1;
	uint64_t id = 0;
	errno = 0;
	struct error *error = cgroup_open(follower->path, &directory_fd, &id);
	if (id == follower->cgroup_id)
		return;
	if (error && errno != EMFILE && errno != ENFILE) {
		sink_notice(follower->sink, "the cgroup %s is gone, and nothing is recorded until it is back",
		            follower->path);
		error_free(error);
		return;
	}
	error = error ?: choose(follower, directory_fd, id);
	if (error) {
		sink_notice_loss(follower->sink, "the cgroup %s cannot be followed through a restart: %s",
		                 follower->path,
		                 id ? error_message(error) : "spperf is out of file descriptors (raise ulimit -n)");
		error_free(error);
		return;
	}
	sink_notice_loss(follower->sink,
	                 "the cgroup %s was recreated, as when a service restarts: up to its first 0.1 s is missing",
	                 follower->path);
	AUTO_ARRAY(uint32_t) members = cgroup_processes(follower->path);
	FOR_EACH(pid, members)
		if (*pid != (uint32_t)getpid())
			processes_add(follower->processes, *pid, false);
}

const struct source_type cgroup_source = { .create = create, .attach = attach, .tick = tick, .free = free };
