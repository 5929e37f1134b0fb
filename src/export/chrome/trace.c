#include "export/chrome/trace.h"

struct track_progress *chrome_progress(const struct chrome_trace *trace, thread_id thread)
{
	return &trace->progress[trace->tracks.of_thread[thread]];
}

void chrome_begin_track_event(struct chrome_trace *trace, const char *phase, const char *name, size_t track,
                              uint64_t tid_offset)
{
	json_begin_object(trace->json, NULL);
	json_string(trace->json, "ph", phase);
	json_string(trace->json, "name", name);
	json_unsigned(trace->json, "pid", trace->tracks.all[track].pid);
	json_unsigned(trace->json, "tid", trace->tracks.all[track].tid + tid_offset);
	trace->progress[track].has_events = true;
	trace->event_count++;
}

void chrome_begin_event(struct chrome_trace *trace, const char *phase, const char *name, thread_id thread,
                        uint64_t tid_offset)
{
	chrome_begin_track_event(trace, phase, name, trace->tracks.of_thread[thread], tid_offset);
}

void chrome_write_time(struct chrome_trace *trace, const char *category, uint64_t time_ns)
{
	json_string(trace->json, "cat", category);
	json_thousandths(trace->json, "ts", time_ns);
}
