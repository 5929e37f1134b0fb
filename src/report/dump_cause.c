#include "report/dump_cause.h"

#include "base/cleanup.h"
#include "base/units.h"
#include "report/wording.h"

static const char *const reason_keys[DUMP_REASON_END] = {
	[DUMP_TRIGGER] = "trigger",
	[DUMP_SIGNAL] = "signal",
	[DUMP_END] = "end",
};

char *describe_dump_cause(const struct dump_cause *cause)
{
	if (cause->reason != DUMP_TRIGGER)
		return copy_string(cause->reason == DUMP_SIGNAL ? "on SIGUSR1" : "when the recording ended");
	const struct slow_span *span = &cause->span;
	uint64_t more = cause->span_count - 1;
	AUTO_FREE char *others =
		format_string(", and %s more span%s slow", format_count(more).text, more == 1 ? " was" : "s were");
	const char *verb = span->is_open ? "was still open after" : span->began_earlier ? "took at least" : "took";
	return format_string("because '%s' %s %s%s", span->name, verb,
	                     format_duration(span->end_ns - span->start_ns).text, more ? others : "");
}

static bool has_start(const struct slow_span *span, const struct session *session)
{
	return !span->began_earlier && span->start_ns >= session->start_ns;
}

char *describe_slow_span(const struct slow_span *span, const struct session *session)
{
	AUTO_FREE char *owner =
		span->tid ? format_string("on thread %u", span->tid) : format_string("in process %u", span->pid);
	AUTO_FREE char *start = format_string("at %s", format_time_offset(span->start_ns - session->start_ns).text);
	return format_string("The limit was %s. The span began %s, %s.", format_duration(span->limit_ns).text,
	                     has_start(span, session) ? start : "before this recording", owner);
}

void write_dump_cause_json(struct json *json, const struct dump_cause *cause, const struct session *session)
{
	const struct slow_span *span = &cause->span;
	json_begin_object(json, NULL);
	json_string(json, "cause", reason_keys[cause->reason]);
	if (cause->reason == DUMP_TRIGGER) {
		json_string(json, "span", span->name);
		json_unsigned(json, "limit_ns", span->limit_ns);
		if (has_start(span, session))
			json_unsigned(json, "start_ns", span->start_ns - session->start_ns);
		json_unsigned(json, "duration_ns", span->end_ns - span->start_ns);
		json_bool(json, "at_least", span->is_open || span->began_earlier);
		json_bool(json, "open", span->is_open);
		json_unsigned(json, "pid", span->pid);
		if (span->tid)
			json_unsigned(json, "tid", span->tid);
		json_unsigned(json, "slow_spans", cause->span_count);
	}
	json_end_object(json);
}
