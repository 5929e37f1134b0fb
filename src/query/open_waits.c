#include "query/open_waits.h"

#include "base/map.h"
#include "recording/unfinished_runs.h"

struct announced_wait {
	thread_id key;
	struct event value;
};

struct open_waits {
	ARRAY(struct unfinished_run) runs;
	/* The index of the next run to end, and the index of the next thread to check in that run. */
	size_t run_index;
	size_t thread_index;
	/* The threads whose latest event is an EVENT_OPEN_WAIT. */
	MAP(struct announced_wait) announced;
};

struct open_waits *open_waits_create(const struct recording *recording)
{
	ARRAY(struct unfinished_run) runs =
		recording_session(recording)->features & FEATURE_OFF_CPU ? unfinished_runs_find(recording) : NULL;
	if (!runs)
		return NULL;
	struct open_waits *waits = NEW(struct open_waits);
	waits->runs = runs;
	return waits;
}

void open_waits_free(struct open_waits *waits)
{
	if (!waits)
		return;
	unfinished_runs_free(waits->runs);
	map_free(waits->announced);
	free(waits);
}

void open_waits_observe(struct open_waits *waits, const struct event *event)
{
	/*
	 * Any other event shows that the thread has run again, except for a gap, which the recorder or the reader
	 * inserts.
	 */
	if (event->kind == EVENT_OPEN_WAIT)
		map_put(waits->announced, event->thread, *event);
	else if (waits->announced && event->kind != EVENT_SPAN_GAP)
		map_remove(waits->announced, event->thread);
}

static struct event extend(struct event wait, uint64_t end_ns)
{
	uint64_t added_ns = end_ns - wait.time_ns;
	wait.kind = EVENT_WAIT;
	wait.flags |= EVENT_FLAG_CLIPPED;
	wait.time_ns = end_ns;
	wait.text = NULL;
	wait.text_length = 0;
	wait.duration_ns += added_ns;
	wait.weight = wait.duration_ns;
	if (wait.runnable_ns)
		wait.runnable_ns += added_ns;
	return wait;
}

bool open_waits_take(struct open_waits *waits, uint64_t time_ns, struct event *wait)
{
	for (; waits->run_index < arrlenu(waits->runs); waits->run_index++, waits->thread_index = 0) {
		const struct unfinished_run *run = &waits->runs[waits->run_index];
		if (run->end_ns >= time_ns)
			return false;
		while (waits->thread_index < arrlenu(run->threads)) {
			thread_id thread = run->threads[waits->thread_index++];
			const struct announced_wait *announced = map_find(waits->announced, thread);
			if (!announced || announced->value.time_ns < run->start_ns)
				continue;
			*wait = extend(announced->value, run->end_ns);
			map_remove(waits->announced, thread);
			return true;
		}
	}
	return false;
}
