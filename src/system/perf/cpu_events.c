#include "system/perf/cpu_events.h"

#include <sys/ioctl.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/threads.h"
#include "system/cpus.h"

static void close_event(void *context, size_t index)
{
	struct cpu_events *set = context;
	set->closing(set->context, &set->events[index]);
	close(set->events[index].fd);
}

/* The enabled time of an event stops advancing once its CPU has gone offline. */
static bool is_alive(struct cpu_event *event)
{
	struct {
		uint64_t count, enabled_ns;
	} reading;
	if (read(event->fd, &reading, sizeof(reading)) != sizeof(reading) || reading.enabled_ns == event->enabled_ns)
		return false;
	event->enabled_ns = reading.enabled_ns;
	return true;
}

static int open_on_cpu(struct perf_event_attr attributes, uint32_t cpu)
{
	attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	attributes.disabled = 1;
	return perf_event_open_on_cpu(attributes, ANY_PROCESS, cpu);
}

static struct error *add_event(struct cpu_events *set, uint32_t cpu)
{
	FOR_EACH(event, set->events)
		if (event->cpu == cpu)
			return NULL;
	if (cpus_contain(set->unsupported_cpus, cpu))
		return NULL;
	AUTO_CLOSE int fd = open_on_cpu(set->attributes, cpu);
	if (fd < 0 && perf_event_is_unsupported(&set->attributes, errno)) {
		arrput(set->unsupported_cpus, cpu);
		return NULL;
	}
	if (fd < 0 && (errno == EACCES || errno == EPERM))
		return error_remedy(error_from_errno("cannot open a perf event on CPU %u", cpu),
		                    "it takes CAP_PERFMON outside of any user namespace: run with sudo on the host");
	if (fd < 0) {
		bool went_offline = errno == ENODEV && arrlen(set->events);
		return went_offline ? NULL : error_from_errno("cannot open a perf event on CPU %u", cpu);
	}
	struct cpu_event event = { .cpu = cpu, .fd = fd };
	TRY(set->opened(set->context, &event));
	arrput(set->events, event);
	if (ioctl(take_fd(&fd), PERF_EVENT_IOC_ENABLE, 0) != 0)
		return error_from_errno("cannot enable a perf event on CPU %u", cpu);
	return NULL;
}

struct error *cpu_events_refresh(struct cpu_events *set)
{
	for (size_t i = arrlenu(set->events); i-- > 0;) {
		if (is_alive(&set->events[i]))
			continue;
		close_event(set, i);
		arrdelswap(set->events, i);
	}
	AUTO_ARRAY(uint32_t) online = NULL;
	TRY(cpus_read_online(&online));
	struct error *error = NULL;
	FOR_EACH(cpu, online)
		error = error_first(error, add_event(set, *cpu));
	return error || arrlen(set->events) ? error : error_new("no online CPU supports the event");
}

void cpu_events_close(struct cpu_events *set)
{
	parallel_for(arrlenu(set->events), close_event, set);
	arrfree(set->events);
	arrfree(set->unsupported_cpus);
}
