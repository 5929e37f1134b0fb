#include "recording/periods.h"

#include "recording/contents.h"

static void add_segment(struct recorded_period *period, const struct recorded_segment *segment,
                        const struct catalog *catalog)
{
	period->end_ns = MAX(period->end_ns, segment->summary.session.end_ns + segment->shift_ns);
	uint64_t next_sequence = 0;
	for (const struct chunk *chunk = segment->chunks; chunk < segment->chunks + segment->chunk_count; chunk++) {
		if (chunk->header.type != CHUNK_EVENTS)
			continue;
		uint64_t latest_ns = chunk->header.latest_ns + segment->shift_ns;
		period->end_ns = MAX(period->end_ns, latest_ns);
		if (chunk->header.sequence != next_sequence)
			period->intact_since_ns = MAX(period->intact_since_ns, latest_ns);
		next_sequence = (uint64_t)chunk->header.sequence + 1;
	}
	if (next_sequence < segment->summary.event_chunks)
		period->intact_since_ns = period->end_ns;

	FOR_EACH(thread, segment->threads) {
		if (!*thread)
			continue;
		uint64_t created_ns = catalog_thread(catalog, *thread)->start_time - segment->start_time_offset;
		arrput(period->threads,
		       ((struct period_thread){ *thread, created_ns <= period->start_ns - segment->shift_ns }));
	}
}

static int compare_ends(const void *left, const void *right)
{
	return COMPARE(((const struct recorded_period *)left)->end_ns, ((const struct recorded_period *)right)->end_ns);
}

ARRAY(struct recorded_period) recorded_periods_find(const struct recording *recording)
{
	ARRAY(struct recorded_period) periods = NULL;
	FOR_EACH(segment, recording->segments) {
		uint64_t start_ns = segment->summary.session.start_ns + segment->shift_ns;
		if (!periods || !segment->continues_previous)
			arrput(periods, ((struct recorded_period){ start_ns, start_ns, start_ns, NULL }));
		add_segment(&arrlast(periods), segment, recording->catalog);
	}
	ARRAY_SORT(periods, compare_ends);
	return periods;
}

void recorded_periods_free(ARRAY(struct recorded_period) periods)
{
	FOR_EACH(period, periods)
		arrfree(period->threads);
	arrfree(periods);
}
