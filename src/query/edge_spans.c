#include "query/edge_spans.h"

#include "recording/reader.h"

struct thread_survey {
	struct track *track;
	/* The start of the thread's first period. */
	uint64_t first_period_ns;
	bool has_period;
	/* The thread existed when that period began, and the period has all of its events. */
	bool may_be_in_earlier_span;
};

struct edge_survey {
	struct edge_spans *edges;
	const struct catalog *catalog;
	struct pairing *pairing;
	uint64_t to_ns;
	/* The latest time before which a chunk of events is missing, or 0 if none is. */
	uint64_t intact_since_ns;
	/* Indexed by thread id. */
	struct thread_survey *threads;
};

static struct span_identity identity_of(const struct span *span)
{
	return (struct span_identity){ span->origin_ns, span->thread, span->name };
}

static void on_opened(__attribute__((unused)) void *context, __attribute__((unused)) struct track *track,
                      __attribute__((unused)) uint64_t time_ns)
{
}

static void on_closing(void *context, struct track *track, uint64_t time_ns)
{
	struct edge_survey *survey = context;
	const struct open_span *open = arrlast(track->open);
	if (open->ending == ENDING_MARKED)
		return;
	if (span_is_abandoned_late(track, open, time_ns))
		arrput(survey->edges->edges,
		       ((struct implied_edge){
			       .time_ns = open->last_seen_ns, .kind = IMPLIED_ABANDONMENT, .thread = track->thread }));

	/* A gap marks the start of a loss, so in an intact file the span was really open until then. */
	bool is_abandoned = open->ending == ENDING_JUMPED_OVER || open->ending == ENDING_TOO_DEEP ||
	                    open->span.origin_ns < survey->intact_since_ns;
	if (is_abandoned && open->span.origin_ns < survey->to_ns && time_ns >= survey->to_ns)
		map_put_entry(survey->edges->abandoned, (struct abandoned_span){ identity_of(&open->span) });
}

struct edge_spans *edge_spans_create(const struct recording *recording)
{
	struct edge_spans *edges = NEW(struct edge_spans);
	uint64_t start_ns = recording_session(recording)->start_ns;
	edges->periods = recorded_periods_find(recording);
	FOR_EACH(period, edges->periods) {
		period->start_ns -= start_ns;
		period->end_ns -= start_ns;
		period->intact_since_ns -= start_ns;
		arrput(edges->edges, ((struct implied_edge){ .time_ns = period->end_ns,
		                                             .kind = IMPLIED_PERIOD_END,
		                                             .number = (uint32_t)(period - edges->periods) }));
	}
	return edges;
}

static void take_periods(struct edge_survey *survey)
{
	FOR_EACH(period, survey->edges->periods) {
		bool is_intact = period->intact_since_ns == period->start_ns;
		if (!is_intact)
			survey->intact_since_ns = MAX(survey->intact_since_ns, period->intact_since_ns);
		FOR_EACH(member, period->threads) {
			struct thread_survey *thread = &survey->threads[member->thread];
			if (!thread->has_period)
				*thread = (struct thread_survey){ .first_period_ns = period->start_ns,
					                          .has_period = true,
					                          .may_be_in_earlier_span =
					                                  member->is_older && is_intact };
		}
	}
}

static void on_ended_earlier_span(void *context, struct track *thread, const struct event *end,
                                  __attribute__((unused)) string_id name)
{
	struct edge_survey *survey = context;
	arrput(survey->edges->edges, ((struct implied_edge){ .time_ns = survey->threads[thread->thread].first_period_ns,
	                                                     .kind = IMPLIED_BEGIN,
	                                                     .thread = thread->thread,
	                                                     .site = end->site,
	                                                     .number = (uint32_t)arrlenu(survey->edges->edges) }));
}

static void take_event(struct edge_survey *survey, struct event event)
{
	struct thread_survey *thread = &survey->threads[event.thread];
	if (!thread->track) {
		thread->track = pairing_create_thread_track(
			survey->pairing, catalog_thread(survey->catalog, event.thread)->pid, event.thread);
		thread->track->may_be_in_earlier_span = thread->may_be_in_earlier_span;
	}
	string_id name = catalog_site(survey->catalog, event.site)->name;
	event.text = NULL;
	pairing_add_on_thread(survey->pairing, thread->track, &event, name);
	pairing_add_async(survey->pairing, thread->track->pid, &event, name);
}

/* Async spans have no named ends, so they matter only with --to. */
static bool is_surveyed(const struct edge_survey *survey, enum event_kind kind)
{
	if (kind == EVENT_ASYNC_BEGIN || kind == EVENT_ASYNC_END)
		return survey->to_ns != UINT64_MAX;
	return kind == EVENT_SPAN_BEGIN || kind == EVENT_SPAN_END || kind == EVENT_SPAN_GAP ||
	       kind == EVENT_SPAN_FUNCTION_LEFT || kind == EVENT_FRAME || kind == EVENT_THREAD_EXIT;
}

/* Missing begins are numbered in the order of their ends, and a span that ends later lies further out. */
static int compare_edges(const void *left_edge, const void *right_edge)
{
	const struct implied_edge *left = left_edge, *right = right_edge;
	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left->kind, right->kind) ?: COMPARE(right->number, left->number);
}

void edge_spans_survey(struct edge_spans *edges, struct recording *recording, uint64_t to_ns)
{
	const struct session *session = recording_session(recording);
	const struct catalog *catalog = recording_catalog(recording);
	uint32_t thread_count = catalog_count(catalog, TABLE_THREADS);
	AUTO_FREE struct thread_survey *threads = NEW_ARRAY(struct thread_survey, thread_count);
	struct edge_survey survey = { .edges = edges, .catalog = catalog, .to_ns = to_ns, .threads = threads };
	survey.pairing = pairing_create(&(struct pairing_listener){ .context = &survey,
	                                                            .opened = on_opened,
	                                                            .closing = on_closing,
	                                                            .ended_earlier_span = on_ended_earlier_span });
	take_periods(&survey);

	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *recorded; (recorded = event_stream_next(stream));) {
		if (!is_surveyed(&survey, recorded->kind))
			continue;
		struct event event = *recorded;
		event.time_ns -= session->start_ns;
		take_event(&survey, event);
	}

	uint64_t end_ns = session->end_ns - session->start_ns;
	for (thread_id thread = 1; thread < thread_count; thread++) {
		if (threads[thread].track)
			pairing_close_track(survey.pairing, threads[thread].track, ENDING_RECORDING, end_ns);
	}
	pairing_finish(survey.pairing, end_ns);
	for (thread_id thread = 1; thread < thread_count; thread++)
		track_free(threads[thread].track);
	ARRAY_SORT(edges->edges, compare_edges);
}

void edge_spans_free(struct edge_spans *edges)
{
	if (!edges)
		return;
	recorded_periods_free(edges->periods);
	arrfree(edges->edges);
	map_free(edges->abandoned);
	free(edges);
}

bool edge_spans_is_abandoned_later(const struct edge_spans *edges, const struct span *span)
{
	return edges->abandoned && map_contains(edges->abandoned, identity_of(span));
}
