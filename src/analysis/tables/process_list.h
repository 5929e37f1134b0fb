/*
 * Groups the threads of a recording into processes. Each program that a process ran counts separately, and so does each
 * use of a pid.
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

struct recorded_process {
	/* The main thread. If the recording has nothing of that, the oldest thread. */
	thread_id thread;
	string_id name;
	/* 0 if it was not recorded. */
	string_id command_line;
};

struct process_list {
	ARRAY(struct recorded_process) all;
	/* Indexed by thread id: the index of the thread's process in `all`. */
	uint32_t *of_thread;
};

/* Reads the recording's events once if any process has several threads. */
struct process_list process_list_of(struct recording *recording);
void process_list_deinit(struct process_list *list);

/* Runs the query, and returns the finished tree of its profile, whose first level holds the processes. */
struct error *process_tree_of_query(struct query *query, struct call_tree **out);
