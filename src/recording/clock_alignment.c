#include "recording/clock_alignment.h"

#include "base/array.h"
#include "base/clock.h"

/* A pause longer than this between two segments of one run means that a segment is missing. */
#define SEGMENT_PAUSE_LIMIT_NS (50 * NS_PER_MS)

/* The segments from one run of the recorder, and the time that they cover on that run's own clock. */
struct recorder_run {
	struct recorded_segment *segments;
	size_t segment_count;
	uint64_t start_ns;
	uint64_t end_ns;
	/* The wall-clock time of `start_ns`. It can be negative only in a forged file. */
	int64_t start_unix_ns;
};

static int compare_segments(const void *left_pointer, const void *right_pointer)
{
	const struct recorded_segment *left = left_pointer, *right = right_pointer;
	const struct session *first = &left->summary.session, *second = &right->summary.session;
	int order = COMPARE(first->id, second->id) ?: COMPARE(first->start_ns, second->start_ns);
	order = order ?: COMPARE(first->end_ns, second->end_ns);
	return order ?: compare_chunk_positions(left->chunks, right->chunks);
}

static int compare_runs(const void *left_pointer, const void *right_pointer)
{
	const struct recorder_run *left = left_pointer, *right = right_pointer;
	return COMPARE(left->start_unix_ns, right->start_unix_ns) ?: COMPARE(left->segments, right->segments);
}

/*
 * Adds a segment to a run. The run also covers events outside the times of the segment's session, which occur when an
 * event arrived after its own segment had been rotated, or when the file is truncated.
 */
static void extend_run(struct recorder_run *run, struct recorded_segment *segment)
{
	const struct session *session = &segment->summary.session;
	segment->continues_previous = run->segment_count && session->start_ns <= run->end_ns + SEGMENT_PAUSE_LIMIT_NS;
	run->segment_count++;
	run->end_ns = MAX(run->end_ns, session->end_ns);
	for (size_t i = 0; i < segment->chunk_count; i++) {
		const struct chunk_header *header = &segment->chunks[i].header;
		if (header->type != CHUNK_EVENTS)
			continue;
		run->end_ns = MAX(run->end_ns, header->latest_ns);
		if (header->earliest_ns < run->start_ns) {
			run->start_unix_ns -= (int64_t)(run->start_ns - header->earliest_ns);
			run->start_ns = header->earliest_ns;
		}
	}
}

static ARRAY(struct recorder_run) find_runs(ARRAY(struct recorded_segment) segments)
{
	ARRAY(struct recorder_run) runs = NULL;
	ARRAY_SORT(segments, compare_segments);
	FOR_EACH(segment, segments) {
		const struct session *session = &segment->summary.session;
		if (!runs || session->id != segment[-1].summary.session.id) {
			struct recorder_run run = { segment, 0, session->start_ns, session->end_ns,
				                    (int64_t)session->start_unix_ns };
			arrput(runs, run);
		}
		extend_run(&arrlast(runs), segment);
	}
	ARRAY_SORT(runs, compare_runs);
	return runs;
}

/*
 * Returns the perf event's index in the merged session, or SOURCE_DROPPED. All perf events that measure CPU time share
 * one index.
 */
static uint8_t merge_source(struct recording *recording, const struct sample_source *source)
{
	struct session *merged = &recording->session;
	struct sample_source *match = NULL;
	for (struct sample_source *known = merged->sources; known < merged->sources + merged->source_count; known++) {
		if (source->measures_cpu_time ? known->measures_cpu_time
		                              : !match && strcmp(known->name, source->name) == 0)
			match = known;
	}
	if (!match && merged->source_count == SESSION_SOURCE_LIMIT) {
		recording_warn(recording, "the recordings hold more than %d different events: %s is left out",
		               SESSION_SOURCE_LIMIT, source->name);
		return SOURCE_DROPPED;
	}
	if (!match) {
		match = &merged->sources[merged->source_count++];
		*match = *source;
	}
	if (strcmp(match->name, source->name) != 0)
		recording_warn(
			recording,
			"CPU time was sampled by both %s and %s: the cpu profile is right, but the count of %s is not",
			match->name, source->name, match->name);
	match->multiplexed |= source->multiplexed;
	return (uint8_t)(match - merged->sources);
}

static void merge_session(struct recording *recording, struct recorded_segment *segment)
{
	struct session *merged = &recording->session;
	const struct session *session = &segment->summary.session;
	merged->features |= session->features;
	merged->allocation_interval_bytes = MAX(merged->allocation_interval_bytes, session->allocation_interval_bytes);
	for (size_t i = 0; i < LOSS_KIND_END; i++) {
		if (i != LOSS_UNCOUNTED)
			merged->losses[i] += MIN(session->losses[i], UINT64_MAX - merged->losses[i]);
		merged->loss_causes[i] |= session->loss_causes[i];
	}
	for (size_t i = 0; i < SESSION_SOURCE_LIMIT; i++)
		segment->sources[i] =
			i < session->source_count ? merge_source(recording, &session->sources[i]) : SOURCE_DROPPED;
}

/* Each segment repeats the notices of its run's earlier segments, and their count, so a run's counts are not summed. */
static void merge_uncounted_losses(struct session *merged, const struct recorder_run *run)
{
	uint64_t count = 0;
	for (size_t i = 0; i < run->segment_count; i++)
		count = MAX(count, run->segments[i].summary.session.losses[LOSS_UNCOUNTED]);
	merged->losses[LOSS_UNCOUNTED] += MIN(count, UINT64_MAX - merged->losses[LOSS_UNCOUNTED]);
}

static bool has_source(const struct recorded_segment *segment, size_t merged_index)
{
	return memchr(segment->sources, (int)merged_index, sizeof(segment->sources));
}

/*
 * Warns if a run did not record something that another run did, since it would look as if that never happened in this
 * run.
 */
static void warn_of_omissions(struct recording *recording, const struct recorder_run *run)
{
	static const char format[] =
		"not all of the merged recordings were made with %s%s: figures from it are too low";
	const struct session *merged = &recording->session;
	const struct recorded_segment *last = &run->segments[run->segment_count - 1];
	uint32_t missing = merged->features & ~last->summary.session.features;
	if (missing & FEATURE_OFF_CPU)
		recording_warn(recording, format, "--off-cpu", "");
	if (missing & FEATURE_ALLOCATIONS)
		recording_warn(recording, format, "--alloc", "");
	for (size_t i = 0; i < merged->source_count; i++) {
		if (!has_source(last, i))
			recording_warn(recording, format, "-e ", merged->sources[i].name);
	}
}

static void begin_session(struct session *merged, const struct recorder_run *first)
{
	*merged = first->segments->summary.session;
	merged->start_ns = merged->end_ns = first->start_ns;
	merged->start_unix_ns = (uint64_t)MAX(first->start_unix_ns, 0);
	merged->source_count = 0;
	memset(merged->sources, 0, sizeof(merged->sources));
	session_clear_losses(merged);
}

/*
 * Each segment has its own reading of the wall clock, which may have been set, or have run on during a suspend, since
 * the run began. `start_ns` is the run's start on the recording's time axis.
 */
static void add_clock_anchors(struct recording *recording, const struct recorder_run *run, uint64_t start_ns)
{
	arrput(recording->clock_anchors, ((struct clock_anchor){ start_ns, (uint64_t)MAX(run->start_unix_ns, 0) }));
	for (size_t i = 1; i < run->segment_count; i++) {
		const struct session *session = &run->segments[i].summary.session;
		arrput(recording->clock_anchors, ((struct clock_anchor){ session->start_ns + run->segments[i].shift_ns,
		                                                         session->start_unix_ns }));
	}
}

static int compare_anchors(const void *left_pointer, const void *right_pointer)
{
	const struct clock_anchor *left = left_pointer, *right = right_pointer;
	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left->unix_ns, right->unix_ns);
}

struct error *align_segment_clocks(struct recording *recording)
{
	AUTO_ARRAY(struct recorder_run) runs = find_runs(recording->segments);
	struct session *merged = &recording->session;
	begin_session(merged, runs);

	AUTO_ARRAY(struct recorded_segment) aligned = NULL;
	int64_t end_unix_ns = runs->start_unix_ns;
	FOR_EACH(run, runs) {
		uint64_t overlap_ns =
			end_unix_ns > run->start_unix_ns ? (uint64_t)end_unix_ns - (uint64_t)run->start_unix_ns : 0;
		uint64_t start_ns = merged->end_ns - overlap_ns;
		uint64_t length_ns = run->end_ns - run->start_ns;
		merged->end_ns = MAX(merged->end_ns, start_ns + length_ns);
		if (merged->end_ns >= TIME_LIMIT_NS)
			return error_new("the recordings together cover more than a century (one of them is corrupt)");
		end_unix_ns = MAX(end_unix_ns, run->start_unix_ns + (int64_t)length_ns);

		for (struct recorded_segment *segment = run->segments; segment < run->segments + run->segment_count;
		     segment++) {
			segment->shift_ns = start_ns - run->start_ns;
			/*
			 * Overlapping runs must not share threads, even with equal ids, or their spans would be paired
			 * with each other.
			 */
			segment->start_time_offset = overlap_ns ? segment->summary.session.id | 1 : 0;
			merge_session(recording, segment);
			arrput(aligned, *segment);
		}
		merge_uncounted_losses(merged, run);
		add_clock_anchors(recording, run, start_ns);
	}
	ARRAY_SORT(recording->clock_anchors, compare_anchors);
	if (arrlen(runs) > 1) {
		notices_add(&recording->notices, "%td runs of the recorder are merged, without the pauses between them",
		            arrlen(runs));
		FOR_EACH(run, runs)
			warn_of_omissions(recording, run);
	}
	memcpy(recording->segments, aligned, arrlenu(aligned) * sizeof(*aligned));
	return NULL;
}
