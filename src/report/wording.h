/* Formatting that several reports share, in text and in JSON: shares, call paths, threads and span instances. */
#pragma once

#include "analysis/span_instance.h"
#include "analysis/stack_set.h"
#include "base/array.h"
#include "base/json.h"
#include "base/units.h"
#include "query/query.h"
#include "report/printer.h"
#include "report/short_path.h"

/* The width to which a call path is shortened where no terminal sets a limit, so that it can be read at a glance. */
#define CALL_PATH_COLUMNS 100

/* A percentage such as "12.3%", or "-" if `whole` is 0. */
struct quantity format_share(double part, double whole);

/* A time since the start of the recording, such as "6.006s", in a form that --from accepts. */
struct quantity format_time_offset(uint64_t time_ns);

/* The length of a span. A lower bound reads "at least 3.40 s", or briefly "≥3.40 s". */
struct quantity format_length(uint64_t length_ns, bool is_lower_bound);
struct quantity format_length_briefly(uint64_t length_ns, bool is_lower_bound);

/* The words for an activity, such as "on CPU" or "waiting for a lock". */
const char *activity_phrase(enum activity activity);

/* Each returns a new string: "worker (4183)" for a thread, and "worker and 3 more" for the threads of a group. */
char *describe_thread(const struct catalog *catalog, thread_id thread);

/* What goes before that in a sentence: "thread ", or nothing for a goroutine, whose description says what it is. */
const char *thread_noun(const struct catalog *catalog, thread_id thread);

/* Writes "tid", and for a goroutine also its id as "goroutine". */
void write_tid_json(struct json *json, const struct thread *thread);
char *describe_threads(const struct stack_group *group);

/*
 * What --span and the options that go with it select, as a new string such as "inside request" or "on all threads
 * during the 60.0 ms of 3 instances of request". Returns NULL without --span.
 */
char *describe_span_scope(const struct query *query);

/* Prints the line that says how many rows --limit has left out. */
void print_rows_left_out(const struct printer *printer, size_t count);

/* How many columns a line has after `column`. Without a terminal, it is CALL_PATH_COLUMNS. */
size_t columns_after(const struct printer *printer, size_t column);

/* Each writes an array under `key`. */
void write_call_path_json(struct json *json, const char *key, const struct call_path *path);

/* Writes the member "source" with the path's own function, if it has one. */
void write_source_json(struct json *json, const struct call_path *path);
void write_groups_json(struct json *json, const char *key, ARRAY(const struct stack_group) groups);
void write_instances_json(struct json *json, const char *key, const struct catalog *catalog,
                          ARRAY(const struct span_instance) instances);
