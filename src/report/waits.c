#include "report/waits.h"

#include <inttypes.h>

#include "base/array.h"
#include "report/table.h"
#include "report/wording.h"

/* About how many columns the cells before a call path take. */
#define CALL_PATH_START_COLUMN 44

static void print_wait_groups(const struct printer *printer, ARRAY(const struct stack_group) groups, double whole_ns)
{
	printer_blank_line(printer);
	AUTO(table_free) struct table *table = table_create(printer, 0);
	table_column(table, COLUMN_NUMBER, "Wait");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_TEXT, "Kind");
	table_column(table, COLUMN_TEXT, "Thread");
	table_column(table, COLUMN_TEXT, "Where");
	FOR_EACH(group, groups) {
		AUTO_FREE char *threads = describe_threads(group);
		AUTO_FREE char *path = describe_call_path(&group->path, group->activity != ACTIVITY_RUNQUEUE,
		                                          columns_after(printer, CALL_PATH_START_COLUMN));
		table_text(table, format_share((double)group->weight, whole_ns).text);
		table_cell(table, STYLE_DIM, "%s", format_duration(group->weight).text);
		table_text(table, activity_names[group->activity]);
		table_text(table, threads);
		table_text(table, path);
	}
	table_print(table);
}

static void add_groups(const struct printer *printer, struct table *table, const char *role,
                       ARRAY(const struct stack_group) groups, bool are_releasers)
{
	FOR_EACH(group, groups) {
		AUTO_FREE char *threads = describe_threads(group);
		AUTO_FREE char *path = describe_call_path(&group->path, !are_releasers,
		                                          columns_after(printer, CALL_PATH_START_COLUMN));
		table_cell(table, STYLE_DIM, "%s", group == groups ? role : "");
		table_text(table, format_duration(group->weight).text);
		table_text(table, threads);
		if (are_releasers && group->activity != ACTIVITY_CPU)
			table_cell(table, STYLE_PLAIN, "%s, %s", path, activity_phrase(group->activity));
		else
			table_text(table, group->path.names ? path : "");
	}
}

static void print_lock(const struct printer *printer, const struct lock_row *lock)
{
	uint64_t waits = round_weight(lock->waits);
	printer_heading(printer, "%s 0x%" PRIx64 " in process %" PRIu32 ": %s wait%s, %s in all, the longest %s",
	                lock->is_condition ? "Condition" : "Lock", lock->address, lock->pid, format_count(waits).text,
	                plural(waits), format_duration(lock->total_ns).text, format_duration(lock->longest_ns).text);
	AUTO(table_free) struct table *table = table_create(printer, 2);
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	add_groups(printer, table, "waiters", lock->waiters, false);
	add_groups(printer, table, lock->is_condition ? "wakers" : "releasers", lock->releasers, true);
	table_print(table);
}

void waits_print_text(const struct printer *printer, const struct wait_table *table, double whole_ns)
{
	if (table->groups)
		print_wait_groups(printer, table->groups, whole_ns);
	FOR_EACH(lock, table->locks)
		print_lock(printer, lock);
	size_t hidden = table->lock_count - arrlenu(table->locks);
	if (hidden)
		print_rows_left_out(printer, hidden);
}

void waits_write_json(struct json *json, const struct query *query, const struct wait_table *table)
{
	if (query_profile(query)->kind != PROFILE_LOCK) {
		write_groups_json(json, "waits", table->groups);
		return;
	}
	json_begin_array(json, "locks");
	FOR_EACH(lock, table->locks) {
		AUTO_FREE char *address = format_string("0x%" PRIx64, lock->address);
		json_begin_object(json, NULL);
		json_string(json, "address", address);
		json_string(json, "kind", lock->is_condition ? "condition" : "lock");
		json_unsigned(json, "pid", lock->pid);
		json_unsigned(json, "waits", round_weight(lock->waits));
		json_unsigned(json, "total_ns", lock->total_ns);
		json_unsigned(json, "max_ns", lock->longest_ns);
		write_groups_json(json, "waiters", lock->waiters);
		write_groups_json(json, "releasers", lock->releasers);
		json_end_object(json);
	}
	json_end_array(json);
}
