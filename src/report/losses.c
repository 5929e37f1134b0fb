#include "report/losses.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/units.h"

static const struct {
	const char *one;
	const char *many;
	const char *consequence;
	/* The advice if a ring buffer was full, if the kind of loss implies its cause, or if no cause was stored. */
	const char *usual_advice;
} wordings[LOSS_KIND_END] = {
	[LOSS_SAMPLES] = { "sample was lost", "samples were lost", "totals are too low",
	                   "raise --buffer-size or lower -F" },
	[LOSS_SPAN_EVENTS] = { "span event was lost", "span events were lost", "the spans that they touch are left out",
	                       "raise --buffer-size or mark fewer spans" },
	[LOSS_WAITS] = { "wait was lost", "waits were lost", "off-CPU time is too low", "raise --buffer-size" },
	[LOSS_ALLOCATIONS] = { "allocation or free was lost", "allocations or frees were lost", "memory totals are off",
	                       "raise --buffer-size" },
	[LOSS_MAPPINGS] = { "mapping or process event was lost", "mapping or process events were lost",
	                    "some stacks may lack names", "raise --buffer-size" },
	[LOSS_THROTTLES] = { "time the kernel throttled sampling", "times the kernel throttled sampling",
	                     "totals are too low", "lower -F or raise the sysctl kernel.perf_event_max_sample_rate" },
	[LOSS_PROCESSES] = { "process was not followed", "processes were not followed", "too many ran at once",
	                     "use --cgroup or -a" },
	[LOSS_UNCOUNTED] = { "loss could not be counted", "losses could not be counted", "some events are missing",
	                     "the recorder's notices say which, and why" },
};

static const char *advice_for(enum loss_kind kind, enum loss_cause cause)
{
	switch (cause) {
	case CAUSE_SLOW_OUTPUT:
		return "the output was too slow: write to a faster disk, record less, or raise --memory-limit";
	case CAUSE_KERNEL_BUSY:
		return "the kernel was running another BPF program or a map operation on that CPU: stop other tracers, "
		       "or use fewer probes";
	case CAUSE_KERNEL_MEMORY:
		return "the kernel had no memory for BPF: free some, or raise the memory limit of spperf's cgroup";
	case CAUSE_LIMIT:
		return "a limit was reached: see Limits in the manual";
	case CAUSE_TARGET_BUFFER:
		return "the target's own span buffer was full or could not be read: see the manual on markers";
	case CAUSE_STATED:
		return kind <= LOSS_MAPPINGS ? "the recorder's notices say why" : wordings[kind].usual_advice;
	default:
		return wordings[kind].usual_advice;
	}
}

static char *join_advice(enum loss_kind kind, uint32_t causes)
{
	char *text = NULL;
	for (enum loss_cause cause = 0; cause < CAUSE_END; cause++) {
		if (!(causes >> cause & 1))
			continue;
		AUTO_FREE char *earlier = text;
		text = format_string("%s%s%s", earlier ?: "", earlier ? "; " : "", advice_for(kind, cause));
	}
	return text ?: copy_string(wordings[kind].usual_advice);
}

ARRAY(char *) describe_losses(const struct session *session)
{
	ARRAY(char *) lines = NULL;
	for (enum loss_kind kind = 0; kind < LOSS_KIND_END; kind++) {
		uint64_t count = session->losses[kind];
		if (!count)
			continue;
		AUTO_FREE char *advice = join_advice(kind, session->loss_causes[kind]);
		arrput(lines, format_string("%s %s: %s (%s)", format_count(count).text,
		                            count == 1 ? wordings[kind].one : wordings[kind].many,
		                            wordings[kind].consequence, advice));
	}
	return lines;
}

char *summarize_losses(const struct session *session)
{
	uint64_t count = 0;
	for (enum loss_kind kind = 0; kind < LOSS_KIND_END; kind++)
		count += kind == LOSS_UNCOUNTED ? 0 : session->losses[kind];
	if (!session->losses[LOSS_UNCOUNTED])
		return format_string("%s lost", count ? format_count(count).text : "nothing");
	return count ? format_string("more than %s lost", format_count(count).text) : copy_string("some lost");
}
