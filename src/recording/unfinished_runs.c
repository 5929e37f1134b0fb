#include "recording/unfinished_runs.h"

#include "base/array.h"
#include "recording/contents.h"

static void add_segment(struct unfinished_run *run, const struct recorded_segment *segment)
{
	run->end_ns = MAX(run->end_ns, segment->summary.session.end_ns + segment->shift_ns);
	for (const struct chunk *chunk = segment->chunks; chunk < segment->chunks + segment->chunk_count; chunk++)
		if (chunk->header.type == CHUNK_EVENTS)
			run->end_ns = MAX(run->end_ns, chunk->header.latest_ns + segment->shift_ns);
	FOR_EACH(thread, segment->threads)
		arrput(run->threads, *thread);
}

static int compare_ends(const void *left, const void *right)
{
	return COMPARE(((const struct unfinished_run *)left)->end_ns, ((const struct unfinished_run *)right)->end_ns);
}

ARRAY(struct unfinished_run) unfinished_runs_find(const struct recording *recording)
{
	ARRAY(struct unfinished_run) runs = NULL;
	const struct recorded_segment *first = recording->segments, *end = first + arrlen(recording->segments);
	/* The segments of one run are adjacent and in time order, so only the last of them says how the run ended. */
	for (const struct recorded_segment *last = first; last < end; last++) {
		const struct session *session = &last->summary.session;
		if (last + 1 < end && last[1].summary.session.id == session->id)
			continue;
		if (!session->ended_cleanly) {
			struct unfinished_run run = { .start_ns = first->summary.session.start_ns + first->shift_ns };
			for (const struct recorded_segment *segment = first; segment <= last; segment++)
				add_segment(&run, segment);
			arrput(runs, run);
		}
		first = last + 1;
	}
	ARRAY_SORT(runs, compare_ends);
	return runs;
}

void unfinished_runs_free(ARRAY(struct unfinished_run) runs)
{
	FOR_EACH(run, runs)
		arrfree(run->threads);
	arrfree(runs);
}
