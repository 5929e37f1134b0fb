#include "export/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

char *export_title(const struct query *query)
{
	const struct selection *selection = query_selection(query);
	const char *target = query_session(query)->target;
	AUTO_FREE char *title = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&title, &length);
	fputs(*target ? target : "spperf", out);
	if (selection->span)
		fprintf(out, ", %s \"%s\"", selection->pick == PICK_ALL ? "span" : pick_names[selection->pick],
		        selection->span);
	if (instance_filter_is_set(query_instance_filter(query))) {
		AUTO_FREE char *condition = instance_filter_describe(query_instance_filter(query));
		fprintf(out, " %s", condition);
	}
	if (selection->all_threads)
		fputs(selection->pid || selection->thread ? ", meanwhile" : ", all threads", out);
	if (selection->pid)
		fprintf(out, ", pid %" PRIu32, selection->pid);
	if (selection->thread)
		fprintf(out, ", thread %s", selection->thread);
	if (selection->from_ns)
		fprintf(out, ", from %s", format_duration(selection->from_ns).text);
	if (selection->to_ns)
		fprintf(out, ", to %s", format_duration(selection->to_ns).text);
	fclose(out);
	return text_printable(title, length);
}

char *export_thread_name(const struct catalog *catalog, thread_id thread)
{
	const struct thread *row = catalog_thread(catalog, thread);
	if (thread_is_goroutine(row))
		return format_string(GOROUTINE_THREAD_NAME " %" PRIu32, row->tid - GOROUTINE_TID_BASE);
	return format_string("%s (%" PRIu32 ")", catalog_thread_name(catalog, thread), row->tid);
}

void copy_notices(const struct query *from, struct query *to)
{
	FOR_EACH(notice, query_notices(from))
		query_notice(to, "%s", *notice);
}
