#include "analysis/diff/whole_run.h"

#include <string.h>

#include "model/command_notice.h"
#include "recording/reader.h"

/* A recording says how its target was given only in the target's description, which is otherwise a command line. */
static bool was_launched(const struct session *session)
{
	static const char *const prefixes[] = { "pid ", "cgroup ", "the whole machine" };
	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		if (strncmp(session->target, prefixes[i], strlen(prefixes[i])) == 0)
			return false;
	}
	return *session->target;
}

/* The launched process is the oldest. Returns its main thread as of its last exec, or 0 if there is none. */
static thread_id find_command_thread(const struct catalog *catalog)
{
	const struct thread *oldest = NULL;
	for (thread_id id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (thread->pid && (!oldest || thread->start_time < oldest->start_time))
			oldest = thread;
	}
	thread_id latest = 0;
	for (thread_id id = 1; oldest && id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (thread->tid == oldest->pid &&
		    (!latest || thread->start_time > catalog_thread(catalog, latest)->start_time))
			latest = id;
	}
	return latest;
}

/*
 * Whether the recording ended while its command still ran. Exit events alone cannot show that: there are none without
 * BPF, and if a wrapper such as a shell has no events, the exit of its child looks like that of the command.
 */
static bool ended_before_command(const struct recording *recording)
{
	ARRAY(char *const) notices = recording_notices(recording);
	FOR_EACH(notice, notices) {
		if (strcmp(*notice, COMMAND_STILL_RUNNING_NOTICE) == 0)
			return true;
	}
	return false;
}

bool is_whole_run(const struct query *query)
{
	const struct session *session = query_session(query);
	if (!was_launched(session) || query_selection(query)->to_ns || ended_before_command(query_recording(query)))
		return false;
	/* A flight dump has only the last part of the run, which is equally long for a slow run and a fast one. */
	if (arrlen(recording_dump_causes(query_recording(query))))
		return false;
	/* Without BPF, exits are not recorded. */
	if (session->features & (FEATURE_NO_BPF | FEATURE_UNPRIVILEGED))
		return true;
	thread_id command = find_command_thread(query_catalog(query));
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(query_recording(query));
	for (const struct event *event; (event = event_stream_next(stream));) {
		if (event->kind == EVENT_THREAD_EXIT && event->thread == command)
			return true;
	}
	return false;
}
