#include "recorder/reorder_queue.h"

#include <string.h>

#include "base/cleanup.h"

/* The end of the run of events in time order that begins at `start`. */
static size_t run_end(const struct queued_event *events, size_t start, size_t count)
{
	size_t end = MIN(start + 1, count);
	while (end < count && events[end - 1].time_ns <= events[end].time_ns)
		end++;
	return end;
}

/* Merges two adjacent runs in place. `scratch` has room for the second run, whose events go last among equal times. */
static void merge_runs(struct queued_event *events, size_t first_count, size_t second_count,
                       struct queued_event *scratch)
{
	memcpy(scratch, events + first_count, second_count * sizeof(*events));
	for (size_t out = first_count + second_count; second_count;) {
		bool takes_first = first_count && events[first_count - 1].time_ns > scratch[second_count - 1].time_ns;
		events[--out] = takes_first ? events[--first_count] : scratch[--second_count];
	}
}

/* Events arrive in batches that are each in time order, which suits a natural merge sort. qsort() is not stable. */
void reorder_queue_sort(struct reorder_queue *queue)
{
	struct queued_event *events = queue->events;
	size_t count = arrlenu(queue->events);
	AUTO_ARRAY(struct queued_event) scratch = NULL;
	while (queue->is_unsorted) {
		queue->is_unsorted = false;
		for (size_t start = 0, end; start < count; start = end) {
			size_t middle = run_end(events, start, count);
			end = run_end(events, middle, count);
			queue->is_unsorted = start > 0;
			if (middle == end)
				break;
			arrsetlen(scratch, end - middle);
			merge_runs(events + start, middle - start, end - middle, scratch);
		}
	}
}

size_t reorder_queue_count_until(struct reorder_queue *queue, uint64_t time_ns)
{
	reorder_queue_sort(queue);
	size_t count = 0;
	while (count < arrlenu(queue->events) && queue->events[count].time_ns <= time_ns)
		count++;
	return count;
}

void reorder_queue_remove(struct reorder_queue *queue, size_t count)
{
	if (!count)
		return;
	size_t kept = arrlenu(queue->events) - count;
	if (kept >= arrcap(queue->events) / 4) {
		arrdeln(queue->events, 0, count);
		return;
	}
	AUTO_ARRAY(struct queued_event) old = TAKE(queue->events);
	if (kept)
		memcpy(arraddnptr(queue->events, kept), old + count, kept * sizeof(*old));
}
