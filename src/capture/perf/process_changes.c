#include "capture/perf/process_changes.h"

#include <sys/epoll.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "system/perf/cpu_events.h"
#include "system/perf/thread_events.h"
#include "system/privileges.h"

#define SMALLEST_BUFFER_BYTES (512u << 10)
#define RING_TO_BUFFER_RATIO 16

/* An unprivileged user may lock only a little memory, and the buffers for samples need most of it. */
#define THREAD_BUFFER_BYTES (128u << 10)

#define LARGEST_RECORD_BYTES (PATH_MAX + 256)

struct process_changes {
	/* Guards the members below. */
	pthread_mutex_t lock;
	/* `events` listens to the whole machine, and `thread_events` to single threads. Only one of them is used. */
	struct cpu_events events;
	struct thread_events thread_events;
	size_t buffer_bytes;
	int epoll_fd;
	bool has_listened;
	/* The raw records that `taken` points into, and those that are kept for the next call. */
	ARRAY(uint8_t) records;
	ARRAY(uint8_t) deferred;
	ARRAY(struct process_change) taken;
};

/* Appends a record of a loss, which makes the process table read all mappings from /proc again. */
static void note_loss(ARRAY(uint8_t) *records)
{
	struct {
		struct perf_event_header header;
		uint64_t id, count, time_ns;
	} lost = { .header = { .type = PERF_RECORD_LOST, .size = sizeof(lost) },
		   .count = 1,
		   .time_ns = monotonic_ns() };
	memcpy(arraddnptr(*records, sizeof(lost)), &lost, sizeof(lost));
}

/*
 * The kernel reports a loss only together with the next record, which a quiet CPU may never write. So a buffer that was
 * nearly full counts as a loss.
 */
static void take_records(struct perf_buffer_map *map, ARRAY(uint8_t) *records)
{
	size_t before_bytes = arrlenu(*records);
	perf_buffer_take(map, records);
	if (arrlenu(*records) - before_bytes + LARGEST_RECORD_BYTES > map->page->data_size)
		note_loss(records);
}

static struct error *map_buffer(void *context, struct cpu_event *event)
{
	struct process_changes *changes = context;
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	if (epoll_ctl(changes->epoll_fd, EPOLL_CTL_ADD, event->fd, &readable) != 0)
		return error_from_errno("cannot watch a perf buffer");
	AUTO_FREE struct perf_buffer_map *map = NEW(struct perf_buffer_map);
	TRY(perf_buffer_map(event->fd, changes->buffer_bytes, map));
	event->attachment = TAKE(map);
	/* This CPU has come online during the recording, and its changes until now were missed. */
	if (changes->has_listened)
		note_loss(&changes->deferred);
	return NULL;
}

static void unmap_buffer(void *context, struct cpu_event *event)
{
	(void)context;
	perf_buffer_unmap(event->attachment);
	free(event->attachment);
}

struct process_changes *process_changes_create(uint64_t ring_bytes)
{
	struct process_changes *changes = NEW(struct process_changes);
	pthread_mutex_init(&changes->lock, NULL);
	changes->buffer_bytes = SMALLEST_BUFFER_BYTES;
	while (changes->buffer_bytes < ring_bytes / RING_TO_BUFFER_RATIO)
		changes->buffer_bytes *= 2;
	changes->events = (struct cpu_events){ .attributes = process_change_attributes(),
		                               .context = changes,
		                               .opened = map_buffer,
		                               .closing = unmap_buffer };
	changes->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return changes;
}

void process_changes_free(struct process_changes *changes)
{
	if (!changes)
		return;
	cpu_events_close(&changes->events);
	thread_events_deinit(&changes->thread_events);
	cleanup_fd(&changes->epoll_fd);
	arrfree(changes->records);
	arrfree(changes->deferred);
	arrfree(changes->taken);
	free(changes);
}

/* Reports a failed epoll_create1() as EMFILE, its usual cause, since the real errno was not kept. */
static struct error *check_epoll(const struct process_changes *changes)
{
	errno = EMFILE;
	return changes->epoll_fd < 0 ? error_from_errno("cannot watch for mapped files") : NULL;
}

struct error *process_changes_listen_to_machine(struct process_changes *changes)
{
	TRY(check_epoll(changes));
	LOCK_SCOPE(&changes->lock);
	FOR_EACH(event, changes->events.events)
		take_records(event->attachment, &changes->deferred);
	TRY(cpu_events_refresh(&changes->events));
	changes->has_listened = true;
	return NULL;
}

struct error *process_changes_refresh_cpus(struct process_changes *changes)
{
	return changes->has_listened ? process_changes_listen_to_machine(changes) : NULL;
}

struct error *process_changes_prepare_for_threads(struct process_changes *changes)
{
	TRY(check_epoll(changes));
	LOCK_SCOPE(&changes->lock);
	struct perf_event_attr idle = { .type = PERF_TYPE_SOFTWARE,
		                        .config = PERF_COUNT_SW_DUMMY,
		                        .exclude_kernel = 1,
		                        .watermark = 1,
		                        .wakeup_watermark = 1 };
	return thread_events_init(&changes->thread_events, idle,
	                          has_tracing_capabilities() ? changes->buffer_bytes : THREAD_BUFFER_BYTES,
	                          changes->epoll_fd);
}

struct error *process_changes_listen_to_thread(struct process_changes *changes, uint32_t tid, bool from_exec)
{
	LOCK_SCOPE(&changes->lock);
	struct perf_event_attr attributes = process_change_attributes();
	attributes.disabled = attributes.enable_on_exec = from_exec;
	AUTO_ARRAY(uint32_t) unsupported_cpus = NULL;
	return thread_events_add(&changes->thread_events, attributes, tid, &unsupported_cpus);
}

int process_changes_fd(const struct process_changes *changes)
{
	return changes->epoll_fd;
}

void process_changes_acknowledge(struct process_changes *changes)
{
	struct epoll_event wakeups[64];
	epoll_wait(changes->epoll_fd, wakeups, COUNT_OF(wakeups), 0);
}

static int compare_times(const void *left_change, const void *right_change)
{
	const struct process_change *left = left_change, *right = right_change;
	return COMPARE(left->time_ns, right->time_ns);
}

/*
 * The buffers are read one after another. So a record that was written after this call began may be seen while its
 * cause, in a buffer that was read earlier, is not. Such records are kept for the next call.
 */
ARRAY(const struct process_change) process_changes_take(struct process_changes *changes)
{
	LOCK_SCOPE(&changes->lock);
	uint64_t now_ns = monotonic_ns();
	arrfree(changes->records);
	changes->records = TAKE(changes->deferred);
	FOR_EACH(event, changes->events.events)
		take_records(event->attachment, &changes->records);
	FOR_EACH(buffer, changes->thread_events.buffers)
		take_records(&buffer->map, &changes->records);

	ARRAY_CLEAR(changes->taken);
	FOR_EACH_PERF_RECORD(record, changes->records) {
		struct process_change change;
		if (!process_change_parse(record, &change))
			continue;
		if (change.time_ns <= now_ns)
			arrput(changes->taken, change);
		else
			memcpy(arraddnptr(changes->deferred, record->size), record, record->size);
	}
	ARRAY_SORT(changes->taken, compare_times);
	return changes->taken;
}
