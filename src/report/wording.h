/* How the reports say weights, shares, places and instances, in text and in JSON. */
#pragma once

#include "analysis/span_instance.h"
#include "analysis/stack_set.h"
#include "base/array.h"
#include "base/json.h"
#include "base/units.h"
#include "report/page.h"

/* Where it need not be cut, a place is still kept to what can be read at a glance. */
#define CALL_PATH_COLUMNS 100

/* "12.3%", or "-" of nothing. */
struct quantity format_share(double part, double whole);

/* The time of an instance in the recording, as --from takes it. */
struct quantity format_time_offset(uint64_t time_ns);

/* "on CPU", "waiting for a lock", ... */
const char *activity_phrase(enum activity activity);

/*
 * A new string: "handle > cache_lookup". To fit `columns`, template arguments are left out, and then outer names but
 * for the key. With `with_call`, the system function that it called follows in parentheses.
 */
char *describe_call_path(const struct place *path, bool with_call, size_t columns);

/* New strings: "worker (4183)", and "worker and 3 more". */
char *describe_thread(const struct catalog *catalog, thread_id thread);
char *describe_threads(const struct stack_group *group);

void print_rows_left_out(const struct page *printer, size_t count);

/* What is left of a line for text that starts at `column`. */
size_t columns_after(const struct page *printer, size_t column);

void write_call_path_json(struct json *json, const char *key, const struct place *path);
void write_groups_json(struct json *json, const char *key, ARRAY(const struct stack_group) groups);
void write_instances_json(struct json *json, const char *key, const struct catalog *catalog,
                          ARRAY(const struct span_instance) instances);
