#include "analysis/overview.h"

#include "model/go_spans.h"

#define SLOWEST_KEPT 3
#define WAIT_CALL_PATH_LIMIT 5

static struct error *collect_time(struct query *query, const char *span, struct time_breakdown *time)
{
	TRY(query_derive(query, span, PICK_ALL, &time->cpu_query));
	TRY(function_table_of_query(time->cpu_query, BY_FUNCTION, &time->cpu));
	if (!(query_session(query)->features & FEATURE_OFF_CPU) || !session_cpu_source(query_session(query)))
		return NULL;
	TRY(query_create(query_recording(query), &(struct selection){ .profile = "wall", .span = span },
	                 &time->wall_query));
	TRY(function_table_of_query(time->wall_query, BY_THREAD, &time->wall));
	TRY(wait_table_of_query(time->wall_query, WAIT_CALL_PATH_LIMIT, &time->waits));
	FOR_EACH(notice, query_notices(time->wall_query))
		query_notice(query, "%s", *notice);
	return NULL;
}

struct error *overview_list_spans(struct overview *overview, struct query *query)
{
	struct span_table_options wanted = {
		.slowest = SLOWEST_KEPT, .with_tags = true, .with_routes = true, .omits_request_tags = true
	};
	return span_table_of_query(query, wanted, &overview->spans);
}

/* Calls and Go's pauses alone are not explained: a batch job that fetches a few files does not spend its time there. */
static bool has_span_to_explain(const struct span_table *spans)
{
	FOR_EACH(row, spans->rows) {
		if (!row->is_call && !is_go_pause_span(row->name))
			return true;
	}
	return false;
}

struct error *overview_explain(struct overview *overview, struct query *query, const char *span)
{
	if (span || has_span_to_explain(overview->spans))
		TRY(explain_query(query, span, &overview->explanation));

	const struct explanation *explanation = overview->explanation;
	if (explanation && explanation->verdict == VERDICT_EXPLAINED)
		return NULL;
	bool covers_span = explanation && (span || explanation->verdict != VERDICT_TOO_FEW_INSTANCES);
	return collect_time(query, covers_span ? explanation->span : NULL, &overview->time);
}

void overview_deinit(struct overview *overview)
{
	struct time_breakdown *time = &overview->time;
	wait_table_free(time->waits);
	function_table_free(time->wall);
	query_free(time->wall_query);
	function_table_free(time->cpu);
	query_free(time->cpu_query);
	explanation_free(overview->explanation);
	span_table_free(overview->spans);
}
