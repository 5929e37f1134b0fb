#include "report/waits.h"

#include <inttypes.h>

#include "base/array.h"
#include "report/table.h"
#include "report/wording.h"

static void print_places(const struct page *page, ARRAY(const struct party) places, double whole_ns)
{
	page_blank_line(page);
	AUTO(table_free) struct table *table = table_create(page, 0);
	table_column(table, COLUMN_NUMBER, "Wait");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_TEXT, "Kind");
	table_column(table, COLUMN_TEXT, "Thread");
	table_column(table, COLUMN_TEXT, "Where");
	FOR_EACH(party, places) {
		AUTO_FREE char *threads = describe_threads(party);
		AUTO_FREE char *place =
			describe_place(&party->place, party->activity != ACTIVITY_RUNQUEUE, room_after(page, 44));
		table_text(table, format_share((double)party->weight, whole_ns).text);
		table_cell(table, TONE_FAINT, "%s", format_duration(party->weight).text);
		table_text(table, activity_names[party->activity]);
		table_text(table, threads);
		table_text(table, place);
	}
	table_print(table);
}

static void add_parties(const struct page *page, struct table *table, const char *role,
                        ARRAY(const struct party) parties, bool are_releasers)
{
	FOR_EACH(party, parties) {
		AUTO_FREE char *threads = describe_threads(party);
		AUTO_FREE char *place = describe_place(&party->place, !are_releasers, room_after(page, 44));
		table_cell(table, TONE_FAINT, "%s", party == parties ? role : "");
		table_text(table, format_duration(party->weight).text);
		table_text(table, threads);
		if (are_releasers && party->activity != ACTIVITY_CPU)
			table_cell(table, TONE_PLAIN, "%s, %s", place, activity_phrase(party->activity));
		else
			table_text(table, party->place.names ? place : "");
	}
}

static void print_lock(const struct page *page, const struct lock_row *lock)
{
	uint64_t waits = round_weight(lock->waits);
	page_heading(page, "%s 0x%" PRIx64 " in process %" PRIu32 ": %s wait%s, %s in all, the longest %s",
	             lock->is_signal ? "Condition" : "Lock", lock->address, lock->pid, format_count(waits).text,
	             plural(waits), format_duration(lock->total_ns).text, format_duration(lock->longest_ns).text);
	AUTO(table_free) struct table *table = table_create(page, 2);
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_NUMBER, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	table_column(table, COLUMN_TEXT, "%s", "");
	add_parties(page, table, "waiters", lock->waiters, false);
	add_parties(page, table, lock->is_signal ? "wakers" : "releasers", lock->releasers, true);
	table_print(table);
}

void waits_print_text(const struct page *page, const struct wait_table *table, double whole_ns)
{
	if (table->places)
		print_places(page, table->places, whole_ns);
	FOR_EACH(lock, table->locks)
		print_lock(page, lock);
	size_t hidden = table->lock_count - arrlenu(table->locks);
	if (hidden)
		print_rows_left_out(page, hidden);
}

void waits_write_json(struct json *json, const struct query *query, const struct wait_table *table)
{
	if (query_profile(query)->kind != PROFILE_LOCK) {
		write_parties_json(json, "waits", table->places);
		return;
	}
	json_begin_array(json, "locks");
	FOR_EACH(lock, table->locks) {
		AUTO_FREE char *address = format_string("0x%" PRIx64, lock->address);
		json_begin_object(json, NULL);
		json_string(json, "address", address);
		json_string(json, "kind", lock->is_signal ? "condition" : "lock");
		json_unsigned(json, "pid", lock->pid);
		json_unsigned(json, "waits", round_weight(lock->waits));
		json_unsigned(json, "total_ns", lock->total_ns);
		json_unsigned(json, "max_ns", lock->longest_ns);
		write_parties_json(json, "waiters", lock->waiters);
		write_parties_json(json, "releasers", lock->releasers);
		json_end_object(json);
	}
	json_end_array(json);
}
