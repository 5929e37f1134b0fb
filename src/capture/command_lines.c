#include "capture/command_lines.h"

#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "base/units.h"
#include "base/work_queue.h"
#include "ingest/sink.h"
#include "model/command_line.h"
#include "system/procfs.h"

/* The most reads that may be queued. They pile up only if hundreds of them block. */
#define PENDING_READ_LIMIT 65536

/* perf_event reports an exec before the new program has its arguments, so an empty read is repeated. */
#define READ_ATTEMPTS 4
#define READ_RETRY_US 1000

#define STOP_WAIT_NS (250 * NS_PER_MS)
#define STOP_POLL_US 500

#define SWEEP_INTERVAL_NS (5 * NS_PER_SECOND)

struct command_lines {
	struct sink *sink;
	/* The sink's lock guards the table. */
	struct program_table *programs;
	struct work_queue *readers;
	_Atomic uint64_t pending_count;
	_Atomic uint64_t skipped_count;
	uint64_t handled_ns;
	/* The processes that no longer existed at the last sweep. */
	ARRAY(uint32_t) ended;
	uint64_t swept_ns;
};

struct command_line_read {
	/* Only finish_read() may use this. */
	struct command_lines *lines;
	struct program_start start;
	char *text;
	uint64_t read_ns;
};

struct command_lines *command_lines_create(struct sink *sink)
{
	struct command_lines *lines = NEW(struct command_lines);
	lines->sink = sink;
	lines->programs = sink_keep_command_lines(sink);
	lines->readers = work_queue_create("spperf-cmdline");
	return lines;
}

void command_lines_free(struct command_lines *lines)
{
	if (!lines)
		return;
	work_queue_free(lines->readers);
	arrfree(lines->ended);
	free(lines);
}

struct error *command_lines_start(struct command_lines *lines)
{
	return work_queue_start(lines->readers);
}

/* Returns NULL if the thread has no arguments, as when it has exited or belongs to the kernel. */
static char *read_command_line(uint32_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/cmdline", tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	/* The file's size is unknown, so what is read beyond the limit pushes older bytes out of the tail. */
	char buffer[2 * ARGUMENTS_LIMIT_BYTES];
	size_t size_bytes = 0;
	bool has_gap = false;
	for (ssize_t count; (count = read(fd, buffer + size_bytes, sizeof(buffer) - size_bytes)) > 0;) {
		size_bytes += (size_t)count;
		if (size_bytes <= ARGUMENTS_LIMIT_BYTES)
			continue;
		memmove(buffer + ARGUMENTS_HEAD_BYTES, buffer + size_bytes - ARGUMENTS_TAIL_BYTES,
		        ARGUMENTS_TAIL_BYTES);
		size_bytes = ARGUMENTS_LIMIT_BYTES;
		has_gap = true;
	}
	return command_line_from_arguments(buffer, size_bytes, has_gap);
}

static void run_read(void *context)
{
	struct command_line_read *job = context;
	job->text = read_command_line(job->start.pid);
	for (unsigned attempt = 1; !job->text && attempt < READ_ATTEMPTS; attempt++) {
		uint32_t tid = procfs_live_thread(job->start.pid);
		if (!tid)
			break;
		if (tid == job->start.pid)
			usleep(READ_RETRY_US);
		job->text = read_command_line(tid);
	}
	job->read_ns = monotonic_ns();
}

static void finish_read(void *context)
{
	const struct command_line_read *job = context;
	struct command_lines *lines = job->lines;
	if (job->text) {
		program_table_set_read(lines->programs, sink_lock_at_once(lines->sink), job->start, job->text,
		                       job->read_ns);
		sink_unlock(lines->sink);
	}
	lines->pending_count--;
}

static void release_read(void *context)
{
	struct command_line_read *job = context;
	free(job->text);
	free(job);
}

static void queue_reads(struct command_lines *lines)
{
	sink_lock_at_once(lines->sink);
	AUTO_ARRAY(struct program_start) unread = program_table_take_unread(lines->programs);
	sink_unlock(lines->sink);
	FOR_EACH(start, unread) {
		if (lines->pending_count >= PENDING_READ_LIMIT) {
			lines->skipped_count++;
			continue;
		}
		lines->pending_count++;
		struct command_line_read *job = NEW(struct command_line_read);
		*job = (struct command_line_read){ .lines = lines, .start = *start };
		work_queue_add(lines->readers, (struct job){ job, start->pid, run_read, finish_read, release_read });
	}
}

void command_lines_add(struct command_lines *lines, struct program_start start, const char *command_line)
{
	program_table_add(lines->programs, sink_lock_at_once(lines->sink), start, command_line);
	sink_unlock(lines->sink);
	if (!command_line)
		queue_reads(lines);
}

void command_lines_add_child(struct command_lines *lines, struct program_start start, uint32_t parent_pid)
{
	program_table_add_child(lines->programs, sink_lock_at_once(lines->sink), start, parent_pid);
	sink_unlock(lines->sink);
	queue_reads(lines);
}

/*
 * The process table reports the end of a process only if it knew the process, which it may not if the process joined a
 * cgroup and had no sample. This finds the rest, and forgets them one sweep later, when their events have been handled.
 */
static void sweep(struct command_lines *lines)
{
	sink_lock_at_once(lines->sink);
	FOR_EACH(pid, lines->ended)
		program_table_forget(lines->programs, *pid, lines->swept_ns);
	AUTO_ARRAY(uint32_t) pids = program_table_pids(lines->programs);
	sink_unlock(lines->sink);
	ARRAY_CLEAR(lines->ended);
	lines->swept_ns = monotonic_ns();
	FOR_EACH(pid, pids)
		if (kill((pid_t)*pid, 0) != 0 && errno == ESRCH)
			arrput(lines->ended, *pid);
}

void command_lines_tick(struct command_lines *lines, uint64_t handled_ns)
{
	lines->handled_ns = handled_ns;
	queue_reads(lines);
	if (handled_ns > lines->swept_ns + SWEEP_INTERVAL_NS)
		sweep(lines);
}

void command_lines_forget(struct command_lines *lines, uint32_t pid)
{
	sink_lock_at_once(lines->sink);
	program_table_forget(lines->programs, pid, lines->handled_ns);
	sink_unlock(lines->sink);
}

void command_lines_stop(struct command_lines *lines)
{
	queue_reads(lines);
	for (uint64_t end_ns = monotonic_ns() + STOP_WAIT_NS; lines->pending_count && monotonic_ns() < end_ns;)
		usleep(STOP_POLL_US);
	uint64_t count = lines->pending_count + lines->skipped_count;
	if (count)
		sink_notice(lines->sink, "/proc did not give %s command line%s in time", format_count(count).text,
		            plural(count));
	sink_lock_at_once(lines->sink);
	count = program_table_dropped_count(lines->programs);
	sink_unlock(lines->sink);
	if (count)
		sink_notice(lines->sink, "some command lines are missing, for lack of memory (raise --memory-limit)");
}
