#include "report/wording.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "report/time_of_day.h"

PRINTF_LIKE(1) static struct quantity quantity_of(const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	struct quantity quantity;
	snprintf(quantity.text, sizeof(quantity.text), "%s", text);
	return quantity;
}

struct quantity format_share(double part, double whole)
{
	return whole > 0 ? quantity_of("%.1f%%", 100 * part / whole) : quantity_of("-");
}

struct quantity format_time_offset(uint64_t time_ns)
{
	return quantity_of("%.3fs", (double)(time_ns - time_ns % NS_PER_MS) / NS_PER_SECOND);
}

struct quantity format_length(uint64_t length_ns, bool is_lower_bound)
{
	return quantity_of("%s%s", is_lower_bound ? "at least " : "", format_duration(length_ns).text);
}

struct quantity format_length_briefly(uint64_t length_ns, bool is_lower_bound)
{
	return quantity_of("%s%s", is_lower_bound ? "≥" : "", format_duration(length_ns).text);
}

const char *activity_phrase(enum activity activity)
{
	static const char *const phrases[ACTIVITY_END] = {
		[ACTIVITY_CPU] = "on CPU",
		[ACTIVITY_LOCK] = "waiting for a lock",
		[ACTIVITY_SLEEP] = "asleep",
		[ACTIVITY_IO] = "waiting for I/O",
		[ACTIVITY_RUNQUEUE] = "waiting for a CPU",
		[ACTIVITY_OTHER] = "blocked",
	};
	return phrases[activity];
}

char *describe_thread(const struct catalog *catalog, thread_id thread)
{
	const struct thread *row = catalog_thread(catalog, thread);
	if (thread_is_goroutine(row))
		return format_string("goroutine %" PRIu32, row->tid - GOROUTINE_TID_BASE);
	return format_string("%s (%" PRIu32 ")", catalog_thread_name(catalog, thread), row->tid);
}

const char *thread_noun(const struct catalog *catalog, thread_id thread)
{
	return thread_is_goroutine(catalog_thread(catalog, thread)) ? "" : "thread ";
}

void write_tid_json(struct json *json, const struct thread *thread)
{
	json_unsigned(json, "tid", thread->tid);
	if (thread_is_goroutine(thread))
		json_unsigned(json, "goroutine", thread->tid - GOROUTINE_TID_BASE);
}

char *describe_threads(const struct stack_group *group)
{
	const char *name = group->thread_name;
	return group->other_threads ? format_string("%s and %zu more", name, group->other_threads) : copy_string(name);
}

char *describe_span_scope(const struct query *query)
{
	const struct selection *selection = query_selection(query);
	if (!selection->span)
		return NULL;
	const struct instance_filter *filter = query_instance_filter(query);
	AUTO_FREE char *condition = instance_filter_is_set(filter) ? instance_filter_describe(filter) : NULL;
	AUTO_FREE char *span =
		condition ? format_string("%s (%s)", selection->span, condition) : copy_string(selection->span);
	if (!query_covers_all_threads(query))
		return format_string("inside %s", span);
	uint64_t count = query_instance_count(query);
	return format_string("on %s threads during the %s of %s instance%s of %s",
	                     selection->thread || selection->pid ? "the selected" : "all",
	                     format_duration(query_duration_ns(query)).text, format_count(count).text, plural(count),
	                     span);
}

void print_rows_left_out(const struct printer *printer, size_t count)
{
	printer_paragraph(printer, STYLE_DIM, 0, "and %s more (--limit 0 shows all)", format_count(count).text);
}

size_t columns_after(const struct printer *printer, size_t column)
{
	return printer->width ? printer->width - MIN(column, printer->width) : CALL_PATH_COLUMNS;
}

void write_call_path_json(struct json *json, const char *key, const struct call_path *path)
{
	json_begin_array(json, key);
	FOR_EACH(name, path->names)
		json_string(json, NULL, *name);
	json_end_array(json);
}

void write_source_json(struct json *json, const struct call_path *path)
{
	if (!path->own.file)
		return;
	json_begin_object(json, "source");
	json_string(json, "function", path->names[path->own.index]);
	json_string(json, "file", path->own.file);
	if (path->own.line)
		json_unsigned(json, "line", path->own.line);
	json_end_object(json);
}

void write_groups_json(struct json *json, const char *key, ARRAY(const struct stack_group) groups)
{
	json_begin_array(json, key);
	FOR_EACH(group, groups) {
		json_begin_object(json, NULL);
		json_string(json, "thread", group->thread_name);
		json_unsigned(json, "other_threads", group->other_threads);
		json_string(json, "kind", activity_names[group->activity]);
		write_call_path_json(json, "stack", &group->path);
		json_string(json, "call", group->path.call);
		json_unsigned(json, "total_ns", group->weight);
		json_end_object(json);
	}
	json_end_array(json);
}

void write_instances_json(struct json *json, const char *key, const struct catalog *catalog,
                          ARRAY(const struct span_instance) instances)
{
	json_begin_array(json, key);
	FOR_EACH(instance, instances) {
		const struct thread *thread = catalog_thread(catalog, instance->thread);
		json_begin_object(json, NULL);
		json_unsigned(json, "start_ns", instance->start_ns);
		json_string(json, "start_time", format_iso_time(instance->start_unix_ns).text);
		/* A string, since a JavaScript number cannot hold all of its digits. */
		json_string(json, "start_unix_ns", quantity_of("%" PRIu64, instance->start_unix_ns).text);
		json_unsigned(json, "duration_ns", instance->length_ns);
		json_bool(json, "at_least", instance->is_lower_bound);
		json_string(json, "thread", catalog_string(catalog, thread->name));
		write_tid_json(json, thread);
		json_string(json, "tag", instance->tag);
		if (trace_id_is_set(instance->trace_id))
			json_string(json, "trace_id", trace_id_format(instance->trace_id).text);
		json_end_object(json);
	}
	json_end_array(json);
}
