#include "system/perf/thread_events.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "system/cpus.h"
#include "system/privileges.h"

#define SMALLEST_BUFFER_BYTES (128u << 10)

static struct error *explain_open_failure(struct error *error)
{
	int failure = error_errno(error);
	if (failure == EMFILE)
		return error_remedy(error, "each thread takes descriptors for each CPU: raise ulimit -n, or %s",
		                    has_tracing_capabilities() ? "record its cgroup with --cgroup" : "run with sudo");
	if (failure != EACCES && failure != EPERM)
		return error;
	return error_remedy(error, geteuid() ? "run with sudo" : "it takes CAP_SYS_PTRACE; see spperf doctor");
}

/* /proc gives the files of a non-dumpable process to root, but leaves its directory to the process's user. */
static bool is_own_but_not_dumpable(uint32_t tid)
{
	AUTO_FREE char *directory = format_string("/proc/%u", tid), *memory = format_string("/proc/%u/mem", tid);
	struct stat of_directory, of_memory;
	return stat(directory, &of_directory) == 0 && stat(memory, &of_memory) == 0 &&
	       of_directory.st_uid == geteuid() && of_memory.st_uid != geteuid();
}

static struct error *explain_attach_failure(uint32_t tid)
{
	struct error *error = error_from_errno("cannot attach to %u", tid);
	if (error_errno(error) == EACCES && is_own_but_not_dumpable(tid))
		return error_remedy(error, "the process is not dumpable, because its program is privileged or it asked "
		                           "for that with prctl(): run with sudo");
	return explain_open_failure(error);
}

static struct error *add_buffer(struct thread_events *set, struct perf_event_attr owner, uint32_t cpu,
                                size_t size_bytes, int epoll_fd)
{
	owner.wakeup_watermark = (uint32_t)MIN(owner.wakeup_watermark, size_bytes / 4);
	AUTO_CLOSE int fd = perf_event_open(owner, getpid(), (int)cpu);
	if (fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) != 0)
		return explain_open_failure(error_from_errno("cannot open a perf event"));
	struct thread_buffer buffer = { .cpu = cpu };
	TRY(perf_buffer_map(fd, size_bytes, &buffer.map));
	buffer.fd = take_fd(&fd);
	arrput(set->buffers, buffer);
	return NULL;
}

static struct error *add_buffers(struct thread_events *set, struct perf_event_attr owner, size_t size_bytes,
                                 int epoll_fd)
{
	AUTO_ARRAY(uint32_t) online = NULL;
	TRY(cpus_read_online(&online));
	FOR_EACH(cpu, online)
		TRY(add_buffer(set, owner, *cpu, size_bytes, epoll_fd));
	return NULL;
}

struct error *thread_events_init(struct thread_events *set, struct perf_event_attr owner, size_t size_bytes,
                                 int epoll_fd)
{
	for (;; size_bytes /= 2) {
		struct error *error = add_buffers(set, owner, size_bytes, epoll_fd);
		if (!error || size_bytes <= SMALLEST_BUFFER_BYTES)
			return error;
		error_free(error);
		thread_events_deinit(set);
	}
}

struct error *thread_events_add(struct thread_events *set, struct perf_event_attr attributes, uint32_t tid,
                                ARRAY(uint32_t) *unsupported_cpus)
{
	attributes.inherit = 1;
	FOR_EACH(buffer, set->buffers) {
		AUTO_CLOSE int fd = perf_event_open_on_cpu(attributes, (int)tid, buffer->cpu);
		if (fd < 0 && errno == ESRCH)
			return NULL;
		if (fd < 0 && perf_event_is_unsupported(&attributes, errno)) {
			arrput(*unsupported_cpus, buffer->cpu);
			continue;
		}
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, buffer->fd) != 0)
			return explain_attach_failure(tid);
		int kept = take_fd(&fd);
		arrput(set->fds, kept);
	}
	return NULL;
}

void thread_events_deinit(struct thread_events *set)
{
	FOR_EACH(fd, set->fds)
		close(*fd);
	FOR_EACH(buffer, set->buffers) {
		perf_buffer_unmap(&buffer->map);
		close(buffer->fd);
	}
	arrfree(set->fds);
	arrfree(set->buffers);
}
