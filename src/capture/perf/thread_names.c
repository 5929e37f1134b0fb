#include "capture/perf/thread_names.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/map.h"
#include "system/perf/perf_records.h"

static void set_name(struct named_thread *thread, const char *name)
{
	snprintf(thread->identity.name, sizeof(thread->identity.name), "%.15s", name);
}

struct named_thread *thread_names_find(struct thread_names *names, uint32_t pid, uint32_t tid)
{
	const struct named_thread *known = map_find(names->by_tid, tid);
	if (!known || known->identity.pid != pid) {
		struct named_thread thread = { .key = tid, .identity = { .pid = pid, .tid = tid } };
		struct process_status status;
		bool exists = procfs_status(tid, &status);
		set_name(&thread, exists ? status.name : "?");
		thread.exited_ns = exists ? 0 : monotonic_ns();
		map_put_entry(names->by_tid, thread);
	}
	return map_find(names->by_tid, tid);
}

void thread_names_apply(struct thread_names *names, const struct perf_event_header *record)
{
	const struct task_record *task = (const void *)record;
	const struct comm_record *comm = (const void *)record;
	uint64_t time_ns = perf_record_origin(record)->time_ns;
	if (record->type == PERF_RECORD_FORK) {
		struct named_thread child = { .key = task->tid, .identity = { time_ns, task->pid, task->tid, "" } };
		set_name(&child, thread_names_find(names, task->parent_pid, task->parent_tid)->identity.name);
		map_put_entry(names->by_tid, child);
	} else if (record->type == PERF_RECORD_COMM) {
		struct named_thread *thread = thread_names_find(names, comm->pid, comm->tid);
		set_name(thread, comm->name);
		if (record->misc & PERF_RECORD_MISC_COMM_EXEC) {
			thread->identity.start_time = time_ns;
			/*
			 * When a thread other than the main one calls exec, the main thread exits, and the caller takes
			 * over its id. The caller keeps its own perf events, so their owner must be found again.
			 */
			thread->event_owner_tid = thread->exited_ns ? 0 : thread->event_owner_tid;
			thread->exited_ns = 0;
		}
	} else if (record->type == PERF_RECORD_EXIT) {
		struct named_thread *thread = map_find(names->by_tid, task->tid);
		if (thread)
			thread->exited_ns = time_ns;
	}
}

void thread_names_forget(struct thread_names *names, uint64_t time_ns)
{
	for (ptrdiff_t i = arrlen(names->by_tid) - 1; i >= 0; i--) {
		uint32_t tid = names->by_tid[i].key;
		if (names->by_tid[i].exited_ns && names->by_tid[i].exited_ns < time_ns)
			map_remove(names->by_tid, tid);
	}
}

void thread_names_deinit(struct thread_names *names)
{
	map_free(names->by_tid);
}
