#include "report/waits.h"

#include <inttypes.h>

#include "base/array.h"
#include "report/table.h"
#include "report/wording.h"

/* About how many columns the cells before a call path take. */
#define CALL_PATH_START_COLUMN 44

/* A call path of a lock's waiters or holders is listed if it has this share of the time of the first. */
#define LISTED_SHARE 0.02

void waits_print_text(const struct printer *printer, ARRAY(const struct stack_group) groups, double whole_ns)
{
	if (!groups)
		return;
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
		if (group->path.state && group->activity != ACTIVITY_RUNQUEUE)
			table_cell(table, STYLE_PLAIN, "%s, %s", path, group->path.state->phrase);
		else
			table_text(table, path);
	}
	table_print(table);
}

static void add_groups(const struct printer *printer, struct table *table, const char *role,
                       ARRAY(const struct stack_group) groups, bool are_holders)
{
	FOR_EACH(group, groups) {
		if ((double)group->weight < LISTED_SHARE * (double)groups->weight)
			break;
		AUTO_FREE char *threads = describe_threads(group);
		AUTO_FREE char *path =
			describe_call_path(&group->path, !are_holders, columns_after(printer, CALL_PATH_START_COLUMN));
		table_cell(table, STYLE_DIM, "%s", group == groups ? role : "");
		table_text(table, format_duration(group->weight).text);
		table_text(table, threads);
		if (are_holders && group->path.state && group->activity != ACTIVITY_RUNQUEUE)
			table_cell(table, STYLE_PLAIN, "%s, %s", path, group->path.state->phrase);
		else if (are_holders && group->activity != ACTIVITY_CPU)
			table_cell(table, STYLE_PLAIN, "%s, %s", path, activity_phrase(group->activity));
		else
			table_text(table, group->path.names ? path : "");
	}
}

static void print_contention(const struct printer *printer, const struct lock_row *row)
{
	uint64_t waits = round_weight(row->waits);
	/* The futexes of a runtime's lock are its own business: the JVM has one for each waiting thread. */
	AUTO_FREE char *address =
		row->address && !row->state ? format_string(" 0x%" PRIx64, row->address) : copy_string("");
	const char *title = row->is_condition ? "Condition" : "Lock";
	printer_heading(printer, "%s%s in process %" PRIu32 "%s: %s wait%s, %s in all, the longest %s",
	                row->state ? row->state->title : title, address, row->pid,
	                row->has_other_addresses && (!row->state || row->has_other_processes) ? ", and others" : "",
	                format_count(waits).text, plural(waits), format_duration(row->total_ns).text,
	                format_duration(row->longest_ns).text);
	AUTO(table_free) struct table *table = table_create(printer, 2);
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	add_groups(printer, table, "waiters", row->waiters, false);
	add_groups(printer, table, row->is_condition ? "awaited" : "holder", row->holders, true);
	table_print(table);
}

void locks_print_text(const struct printer *printer, const struct lock_table *table)
{
	FOR_EACH(row, table->contention)
		print_contention(printer, row);
	size_t hidden = table->contention_count - arrlenu(table->contention);
	if (hidden)
		print_rows_left_out(printer, hidden);
	if (!table->idle_ns)
		return;
	printer_blank_line(printer);
	printer_paragraph(printer, STYLE_DIM, 0,
	                  "Left out: %s in which threads waited for a condition outside any span, as idle workers do. "
	                  "--tree shows "
	                  "where.",
	                  format_duration(table->idle_ns).text);
}

static void write_lock_rows(struct json *json, const char *key, ARRAY(const struct lock_row) rows,
                            const char *holders_key)
{
	json_begin_array(json, key);
	FOR_EACH(row, rows) {
		AUTO_FREE char *address = format_string("0x%" PRIx64, row->address);
		json_begin_object(json, NULL);
		json_string(json, "address", address);
		if (row->has_other_addresses)
			json_bool(json, "other_addresses", true);
		json_string(json, "kind", row->is_condition ? "condition" : "lock");
		if (row->state)
			json_string(json, "runtime_state", row->state->key);
		json_unsigned(json, "pid", row->pid);
		json_unsigned(json, "waits", round_weight(row->waits));
		json_unsigned(json, "total_ns", row->total_ns);
		json_unsigned(json, "max_ns", row->longest_ns);
		write_groups_json(json, "waiters", row->waiters);
		write_groups_json(json, holders_key, row->holders);
		json_end_object(json);
	}
	json_end_array(json);
}

void locks_write_json(struct json *json, const struct lock_table *table)
{
	write_lock_rows(json, "contention", table->contention, "holders");
	json_unsigned(json, "idle_ns", table->idle_ns);
	write_lock_rows(json, "locks", table->locks, "releasers");
}
