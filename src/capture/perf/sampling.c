#include "capture/perf/sampling.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/map.h"
#include "ingest/sink.h"
#include "system/cgroup.h"
#include "system/cpus.h"
#include "system/perf/cpu_events.h"
#include "system/perf/thread_events.h"

/*
 * The sizes of each CPU's buffer. They are large because every sample takes 64 KiB, however little of the stack is in
 * use. A memory limit can shrink the default down to SMALLEST_DEFAULT_BYTES, and only --buffer-size can go lower.
 */
#define DEFAULT_BUFFER_BYTES (8u << 20)
#define SMALLEST_DEFAULT_BYTES (2u << 20)
#define SMALLEST_BUFFER_BYTES (256u << 10)

/* If a hardware event was counting for less than this share of the time, a notice says that its totals are too low. */
#define MULTIPLEXED_BELOW_SHARE 0.9

/* The sampling events of one CPU, and the buffer of the dummy event into which they write. */
struct cpu_samplers {
	struct perf_buffer_map map;
	ARRAY(int) fds;
};

/* A perf buffer of either kind of sampling: per-thread or per-CPU. */
struct listed_buffer {
	uint32_t cpu;
	struct perf_buffer_map *map;
};

struct perf_sampling {
	/* With neither of these two, the targets are the threads that are given to perf_sampling_add_thread(). */
	const char *cgroup_path;
	bool whole_machine;
	struct sink *sink;
	const struct sampled_events *chosen;
	struct perf_event_attr attributes[SESSION_SOURCE_LIMIT];
	struct period_rule rules[SESSION_SOURCE_LIMIT];
	/* Counts the CPUs whose periods have been considered for renewal, so that they take turns. */
	size_t renewal_count;
	size_t buffer_bytes;
	int epoll_fd;
	/* Set once the initial per-CPU events are open. A CPU that is opened later has just come online. */
	bool is_open;
	/* Only one of these two is used: `cpus` if uses_per_cpu_events() is true, and otherwise `threads`. */
	struct thread_events threads;
	struct cpu_events cpus;
	int cgroup_fd;
	uint64_t cgroup_id;
	MAP(struct opened_event) by_id;
	/* The results of list_buffers() and perf_sampling_peek(). They are kept here so that their memory is reused. */
	ARRAY(struct listed_buffer) buffers;
	ARRAY(const struct perf_event_header *) records;
};

/* Tests whether the kernel accepts these attributes, by opening a disabled clock event on the calling thread. */
static bool can_open_on_self(struct perf_event_attr attributes)
{
	attributes.type = PERF_TYPE_SOFTWARE;
	attributes.config = PERF_COUNT_SW_CPU_CLOCK;
	attributes.sample_period = UINT32_MAX;
	attributes.disabled = 1;
	AUTO_CLOSE int fd = perf_event_open(perf_sample_attributes(attributes), 0, -1);
	return fd >= 0;
}

bool perf_sampling_may_see_kernel(void)
{
	return can_open_on_self((struct perf_event_attr){ 0 });
}

static bool uses_per_cpu_events(const struct perf_sampling *sampling)
{
	return sampling->whole_machine || sampling->cgroup_path;
}

static size_t choose_buffer_bytes(const struct capture_options *options)
{
	size_t size_bytes = SMALLEST_BUFFER_BYTES;
	while (size_bytes < (options->buffer_bytes ?: DEFAULT_BUFFER_BYTES))
		size_bytes *= 2;
	AUTO_ARRAY(uint32_t) online = cpus_online();
	uint64_t budget_bytes = memory_limit(&options->memory) / (options->is_low_memory ? 8 : 2);
	while (!options->buffer_bytes && size_bytes > SMALLEST_DEFAULT_BYTES &&
	       size_bytes * arrlenu(online) > budget_bytes)
		size_bytes /= 2;
	return size_bytes;
}

struct perf_sampling *perf_sampling_create(const struct capture_options *options, struct sink *sink,
                                           const struct sampled_events *chosen, bool sees_kernel)
{
	struct perf_sampling *sampling = NEW(struct perf_sampling);
	*sampling = (struct perf_sampling){ .cgroup_path = options->cgroup_path,
		                            .whole_machine = options->whole_machine,
		                            .sink = sink,
		                            .chosen = chosen,
		                            .buffer_bytes = choose_buffer_bytes(options),
		                            .cgroup_fd = -1 };
	/*
	 * inherit_thread exists from Linux 5.13. On older kernels, child processes inherit the events despite
	 * --no-children, and the caller discards their samples.
	 */
	bool excludes_children =
		options->no_children &&
		can_open_on_self((struct perf_event_attr){ .exclude_kernel = 1, .inherit = 1, .inherit_thread = 1 });
	for (size_t source = 0; source < arrlenu(chosen->specs); source++) {
		struct perf_event_attr attributes = sampled_event_attributes(chosen, &chosen->specs[source]);
		if (!sees_kernel)
			attributes.exclude_kernel = attributes.exclude_hv = 1;
		attributes.exclude_idle = event_spec_is_clock(&chosen->specs[source]);
		attributes.inherit_thread = excludes_children;
		attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		sampling->attributes[source] = perf_sample_attributes(attributes);
		sampling->rules[source] = sampled_event_period_rule(chosen, &chosen->specs[source]);
	}
	return sampling;
}

static struct error *register_event(struct perf_sampling *sampling, int fd, struct opened_event opened)
{
	if (ioctl(fd, PERF_EVENT_IOC_ID, &opened.key) != 0)
		return error_from_errno("cannot identify a perf event");
	map_put_entry(sampling->by_id, opened);
	return NULL;
}

static struct opened_event *find_event_by_fd(struct perf_sampling *sampling, int fd)
{
	uint64_t id;
	return ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 ? map_find(sampling->by_id, id) : NULL;
}

static struct error *explain_cpu_failure(const struct perf_sampling *sampling, uint32_t source, uint32_t cpu)
{
	int failure = errno;
	struct error *error = error_from_errno("cannot sample %s on CPU %u", sampling->chosen->specs[source].name, cpu);
	if (sampling->cgroup_fd >= 0 && (failure == ENOENT || failure == EINVAL || failure == EBADF))
		return error_remedy(error, "without BPF, --cgroup needs the perf_event controller, which a cgroup "
		                           "lacks if it is mounted in a version 1 hierarchy, or if the root has "
		                           "enabled no controller at all: give its processes with -p");
	return error;
}

static struct error *open_samplers(struct perf_sampling *sampling, const struct cpu_event *owner)
{
	struct cpu_samplers *samplers = owner->attachment;
	for (uint32_t source = 0; source < arrlenu(sampling->chosen->specs); source++) {
		struct perf_event_attr attributes = sampling->attributes[source];
		attributes.disabled = 1;
		struct opened_event opened = { .source = source };
		if (!attributes.freq) {
			opened.period = random_period_next(&sampling->rules[source], &opened.period, 0);
			attributes.sample_period = opened.period.period;
		}
		AUTO_CLOSE int fd = sampling->cgroup_fd >= 0
		                            ? perf_event_open_for_cgroup(attributes, sampling->cgroup_fd, owner->cpu)
		                            : perf_event_open_on_cpu(attributes, ANY_PROCESS, owner->cpu);
		if (fd < 0 && perf_event_is_unsupported(&attributes, errno)) {
			AUTO_ARRAY(uint32_t) cpus = NULL;
			arrput(cpus, owner->cpu);
			sampled_event_notice_unsupported(sampling->sink, &sampling->chosen->specs[source], cpus);
			continue;
		}
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner->fd) != 0 ||
		    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
			return explain_cpu_failure(sampling, source, owner->cpu);
		TRY(register_event(sampling, fd, opened));
		int kept = take_fd(&fd);
		arrput(samplers->fds, kept);
	}
	return NULL;
}

static void close_samplers(struct cpu_samplers *samplers)
{
	FOR_EACH(fd, samplers->fds)
		close(*fd);
	arrfree(samplers->fds);
}

static void close_cpu(__attribute__((unused)) void *context, struct cpu_event *owner)
{
	struct cpu_samplers *samplers = TAKE(owner->attachment);
	close_samplers(samplers);
	perf_buffer_unmap(&samplers->map);
	free(samplers);
}

static struct error *open_cpu(void *context, struct cpu_event *owner)
{
	struct perf_sampling *sampling = context;
	if (epoll_ctl(sampling->epoll_fd, EPOLL_CTL_ADD, owner->fd,
	              &(struct epoll_event){ .events = EPOLLIN | EPOLLET }))
		return error_from_errno("cannot watch a perf buffer");
	struct cpu_samplers *samplers = owner->attachment = NEW(struct cpu_samplers);
	struct error *error =
		perf_buffer_map(owner->fd, sampling->buffer_bytes, &samplers->map) ?: open_samplers(sampling, owner);
	if (error)
		close_cpu(sampling, owner);
	else if (sampling->is_open)
		sink_notice_loss(sampling->sink, "CPU %u came online: up to a second of its time is not sampled",
		                 owner->cpu);
	return error;
}

/* Opens the cgroup that the path currently refers to, unless that cgroup is already open. */
static struct error *open_cgroup(struct perf_sampling *sampling)
{
	const char *path = sampling->cgroup_path;
	AUTO_CLOSE int located_fd = -1;
	uint64_t id;
	TRY(cgroup_open(path, &located_fd, &id));
	if (id == sampling->cgroup_id)
		return NULL;
	/* Reopen the directory, because perf_event_open() rejects a descriptor that was opened with O_PATH. */
	int fd = openat(located_fd, ".", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno("cannot open the cgroup %s", path);
	cleanup_fd(&sampling->cgroup_fd);
	sampling->cgroup_fd = fd;
	sampling->cgroup_id = id;
	return NULL;
}

struct error *perf_sampling_open(struct perf_sampling *sampling, int epoll_fd)
{
	struct perf_event_attr owner = perf_sample_owner_attributes();
	owner.wakeup_watermark = (uint32_t)(sampling->buffer_bytes / 4);
	if (!uses_per_cpu_events(sampling))
		return thread_events_init(&sampling->threads, owner, sampling->buffer_bytes, epoll_fd);
	if (sampling->cgroup_path)
		TRY(open_cgroup(sampling));
	sampling->epoll_fd = epoll_fd;
	sampling->cpus = (struct cpu_events){
		.attributes = owner, .context = sampling, .opened = open_cpu, .closing = close_cpu
	};
	TRY(cpu_events_refresh(&sampling->cpus));
	sampling->is_open = true;
	return NULL;
}

static struct error *add_thread_event(struct perf_sampling *sampling, struct perf_event_attr attributes,
                                      struct opened_event opened)
{
	if (!attributes.freq)
		attributes.sample_period = opened.period.period;
	size_t first = arrlenu(sampling->threads.fds);
	AUTO_ARRAY(uint32_t) unsupported_cpus = NULL;
	TRY(thread_events_add(&sampling->threads, attributes, opened.tid, &unsupported_cpus));
	sampled_event_notice_unsupported(sampling->sink, &sampling->chosen->specs[opened.source], unsupported_cpus);
	for (size_t i = first; i < arrlenu(sampling->threads.fds); i++)
		TRY(register_event(sampling, sampling->threads.fds[i], opened));
	return NULL;
}

struct error *perf_sampling_add_thread(struct perf_sampling *sampling, uint32_t pid, uint32_t tid, bool from_exec)
{
	for (uint32_t source = 0; source < arrlenu(sampling->chosen->specs); source++) {
		struct perf_event_attr attributes = sampling->attributes[source];
		attributes.disabled = attributes.enable_on_exec = from_exec;
		struct random_period periods[INHERITED_PERIOD_LIMIT];
		size_t count = random_periods_for_inheritance(&sampling->rules[source], periods);
		for (size_t i = 0; i < count; i++) {
			/* Only the first event reports forks, exits and name changes, so that each is reported once. */
			attributes.comm = attributes.comm_exec = attributes.task = source == 0 && i == 0;
			TRY(add_thread_event(sampling, attributes,
			                     (struct opened_event){ .source = source,
			                                            .tid = tid,
			                                            .pid = pid,
			                                            .is_second_timer = i > 0,
			                                            .period = periods[i] }));
		}
	}
	return NULL;
}

/* If the cgroup has been removed and created again under the same path, reopens every CPU's events on the new one. */
static struct error *follow_cgroup(struct perf_sampling *sampling)
{
	const char *path = sampling->cgroup_path;
	uint64_t earlier_id = sampling->cgroup_id;
	struct error *error = open_cgroup(sampling);
	if (error)
		sink_notice(sampling->sink, "the cgroup %s is gone, and nothing is recorded until it is back", path);
	error_free(error);
	if (sampling->cgroup_id == earlier_id)
		return NULL;
	error = NULL;
	FOR_EACH(owner, sampling->cpus.events) {
		close_samplers(owner->attachment);
		error = error_first(error, open_samplers(sampling, owner));
	}
	sink_notice_loss(sampling->sink,
	                 "the cgroup %s was recreated, as when a service restarts: up to its first 0.5 s is missing",
	                 path);
	return error;
}

static void notice_new_cpus(const struct perf_sampling *sampling)
{
	AUTO_ARRAY(uint32_t) online = cpus_online();
	FOR_EACH(cpu, online) {
		bool is_covered = false;
		FOR_EACH(buffer, sampling->threads.buffers)
			is_covered |= buffer->cpu == *cpu;
		if (!is_covered)
			sink_notice_loss(sampling->sink,
			                 "CPU %u came online, and without BPF it is not sampled (record again)", *cpu);
	}
}

void perf_sampling_refresh(struct perf_sampling *sampling)
{
	if (!uses_per_cpu_events(sampling)) {
		notice_new_cpus(sampling);
		return;
	}
	struct error *error = sampling->cgroup_fd >= 0 ? follow_cgroup(sampling) : NULL;
	error = error_first(error, cpu_events_refresh(&sampling->cpus));
	if (error)
		sink_notice_loss(sampling->sink, "not every CPU is sampled: %s", error_message(error));
	error_free(error);
}

static void renew_period(struct perf_sampling *sampling, int fd)
{
	struct opened_event *opened = find_event_by_fd(sampling, fd);
	uint64_t weight = opened ? opened->period.weight : 0;
	if (!weight || !random_period_renew(&sampling->rules[opened->source], &opened->period, fd, false))
		return;
	opened->earlier_weight = weight;
	opened->renewed_ns = monotonic_ns();
}

void perf_sampling_renew_periods(struct perf_sampling *sampling)
{
	size_t cpu_count = arrlenu(sampling->cpus.events);
	for (size_t i = 0; i < MIN(cpu_count, RENEWED_CPUS_PER_TICK); i++) {
		const struct cpu_samplers *samplers =
			sampling->cpus.events[sampling->renewal_count++ % cpu_count].attachment;
		FOR_EACH(fd, samplers->fds)
			renew_period(sampling, *fd);
	}
}

/* Returns the buffers of all CPUs. The result is valid until the next call. */
static ARRAY(const struct listed_buffer) list_buffers(struct perf_sampling *sampling)
{
	ARRAY_CLEAR(sampling->buffers);
	FOR_EACH(buffer, sampling->threads.buffers)
		arrput(sampling->buffers, ((struct listed_buffer){ buffer->cpu, &buffer->map }));
	FOR_EACH(owner, sampling->cpus.events)
		arrput(sampling->buffers,
		       ((struct listed_buffer){ owner->cpu, &((struct cpu_samplers *)owner->attachment)->map }));
	return sampling->buffers;
}

static uint64_t time_of(const struct perf_event_header *record)
{
	return perf_record_origin(record)->time_ns;
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(time_of(*(const struct perf_event_header *const *)left),
	               time_of(*(const struct perf_event_header *const *)right));
}

ARRAY(const struct perf_event_header *const) perf_sampling_peek(struct perf_sampling *sampling, uint64_t until_ns)
{
	ARRAY_CLEAR(sampling->records);
	ARRAY(const struct listed_buffer) buffers = list_buffers(sampling);
	FOR_EACH(buffer, buffers)
		perf_buffer_peek(buffer->map, time_of, until_ns, &sampling->records);
	ARRAY_SORT(sampling->records, compare_times);
	return sampling->records;
}

void perf_sampling_release(struct perf_sampling *sampling)
{
	FOR_EACH(buffer, sampling->buffers)
		perf_buffer_release(buffer->map);
}

const struct opened_event *perf_sampling_find_event(struct perf_sampling *sampling, uint64_t id)
{
	return map_find(sampling->by_id, id);
}

const struct perf_event_attr *perf_sampling_attributes(const struct perf_sampling *sampling, uint32_t source)
{
	return &sampling->attributes[source];
}

/* For each sampled event, summed over its descriptors: how long it was enabled, and how long it was counting. */
struct counting_times {
	uint64_t enabled_ns[SESSION_SOURCE_LIMIT];
	uint64_t running_ns[SESSION_SOURCE_LIMIT];
};

static void stop_events(struct perf_sampling *sampling, ARRAY(const int) fds, struct counting_times *times)
{
	FOR_EACH(fd, fds) {
		struct {
			uint64_t count, enabled_ns, running_ns;
		} values;
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		const struct opened_event *opened = find_event_by_fd(sampling, *fd);
		if (!opened || opened->is_second_timer || read(*fd, &values, sizeof(values)) != sizeof(values))
			continue;
		/*
		 * A thread has one event for each CPU, and each of them counts as enabled wherever the thread runs.
		 * Dividing by the number of CPUs counts that time once.
		 */
		times->enabled_ns[opened->source] += values.enabled_ns / MAX(arrlenu(sampling->threads.buffers), 1);
		times->running_ns[opened->source] += values.running_ns;
	}
}

uint64_t perf_sampling_stop(struct perf_sampling *sampling)
{
	struct counting_times times = { 0 };
	stop_events(sampling, sampling->threads.fds, &times);
	FOR_EACH(owner, sampling->cpus.events)
		stop_events(sampling, ((struct cpu_samplers *)owner->attachment)->fds, &times);
	for (size_t source = 0; source < arrlenu(sampling->chosen->specs); source++) {
		const struct event_spec *spec = &sampling->chosen->specs[source];
		double share = (double)times.running_ns[source] / (double)MAX(times.enabled_ns[source], 1);
		if (event_spec_is_hardware(spec) && times.enabled_ns[source] && share < MULTIPLEXED_BELOW_SHARE)
			sink_notice_loss(sampling->sink,
			                 "%s was multiplexed and counted for only %.0f%% of the time, and without BPF "
			                 "its totals are not scaled up (sample fewer hardware events at once)",
			                 spec->name, 100 * share);
	}
	return uses_per_cpu_events(sampling) ? 0 : times.running_ns[0];
}

/*
 * The kernel writes a pending PERF_RECORD_LOST only in front of another record. To cause one, this thread moves to the
 * buffer's CPU and sets its name to the name that it already has, which makes the dummy event write a COMM record.
 */
void perf_sampling_request_losses(struct perf_sampling *sampling)
{
	char name[16];
	cpu_set_t original_cpus;
	if (prctl(PR_GET_NAME, name) != 0 || sched_getaffinity(0, sizeof(original_cpus), &original_cpus) != 0)
		return;
	ARRAY(const struct listed_buffer) buffers = list_buffers(sampling);
	FOR_EACH(buffer, buffers) {
		cpu_set_t only;
		CPU_ZERO(&only);
		CPU_SET(buffer->cpu, &only);
		if (!perf_buffer_may_hide_loss(buffer->map) || sched_setaffinity(0, sizeof(only), &only) != 0)
			continue;
		prctl(PR_SET_NAME, name);
		sched_setaffinity(0, sizeof(original_cpus), &original_cpus);
	}
}

bool perf_sampling_may_hide_loss(struct perf_sampling *sampling)
{
	ARRAY(const struct listed_buffer) buffers = list_buffers(sampling);
	FOR_EACH(buffer, buffers)
		if (perf_buffer_may_hide_loss(buffer->map))
			return true;
	return false;
}

void perf_sampling_free(struct perf_sampling *sampling)
{
	thread_events_deinit(&sampling->threads);
	cpu_events_close(&sampling->cpus);
	cleanup_fd(&sampling->cgroup_fd);
	map_free(sampling->by_id);
	arrfree(sampling->buffers);
	arrfree(sampling->records);
	free(sampling);
}
