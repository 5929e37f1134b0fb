#include "system/perf/perf_records.h"

#include <string.h>

struct perf_event_attr process_change_attributes(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.exclude_kernel = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.watermark = 1,
		.wakeup_watermark = 1,
	};
}

bool process_change_parse(const struct perf_event_header *record, struct process_change *change)
{
	const struct mmap2_record *map = (const void *)record;
	const struct task_record *task = (const void *)record;
	const struct comm_record *comm = (const void *)record;
	const struct lost_record *lost = (const void *)record;
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		*change = (struct process_change){ .kind = CHANGE_MAPPING, .pid = map->pid, .tid = map->tid };
		change->mapping = (struct kernel_mapping){ map->address, map->address + map->length, map->file_offset,
			                                   map->inode, map->path };
		break;
	case PERF_RECORD_FORK:
		if (task->pid != task->tid)
			return false;
		*change = (struct process_change){ .kind = CHANGE_FORK,
			                           .pid = task->pid,
			                           .parent_pid = task->parent_pid };
		break;
	case PERF_RECORD_EXIT:
		*change = (struct process_change){ .kind = CHANGE_EXIT, .pid = task->pid, .tid = task->tid };
		break;
	case PERF_RECORD_COMM:
		if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
			return false;
		*change = (struct process_change){ .kind = CHANGE_EXEC, .pid = comm->pid };
		break;
	case PERF_RECORD_LOST:
		*change = (struct process_change){ .kind = CHANGE_LOST, .lost_count = lost->count };
		break;
	default:
		return false;
	}
	/* With sample_id_all and PERF_SAMPLE_TIME, each record ends with its timestamp. */
	memcpy(&change->time_ns, (const char *)record + record->size - sizeof(change->time_ns),
	       sizeof(change->time_ns));
	return true;
}
