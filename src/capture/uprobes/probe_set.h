/*
 * Keeps one source's probes in the targets as they load files, fork and end. The source says which points of a file to
 * probe; this decides in which processes, and says what it could not cover. It belongs to the main thread.
 */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "capture/sources/probed/span_edges.h"
#include "capture/uprobes/attach.h"

enum probe_reach {
	/* Each target gets probes of its own: a child is covered a moment after it starts. */
	REACH_EACH_TARGET,
	/* Every process that maps the file, which covers children at once; for as long as only targets do. */
	REACH_ALL_IF_UNSHARED,
};

struct probe_plan {
	/* An array. */
	ARRAY(struct probe_point) points;
	enum probe_reach reach;
	/* The points only refine what others record, so only a process with others gets them. For REACH_EACH_TARGET. */
	bool is_auxiliary;
};

/* Adds a point, or merges its cookie by OR into that of one at the same address. */
void probe_plan_add(struct probe_plan *plan, struct probe_point point);

struct probe_planner {
	void *context;
	/* As the user gave it, for messages. */
	const char *option;
	/* Called once for each native file. If it fails, the points that it has added are still probed. */
	struct error *(*plan)(void *context, const struct located_binary *file, struct probe_plan *plan);
	/* For a source of spans: it is told when probes are being replaced. */
	struct span_edges *edges;
};

struct probe_set;

/* Before the programs are loaded. */
struct probe_set *probe_set_create(const struct capture_parts *parts, struct uprobe_programs programs,
                                   struct probe_planner planner);

/* Each is for the callback of that name in struct source_type. */
void probe_set_file_mapped(struct probe_set *set, const struct file_mapping *mapped);
struct error *probe_set_check(struct probe_set *set);
void probe_set_tick(struct probe_set *set);
void probe_set_process_gone(struct probe_set *set, uint32_t pid);
void probe_set_stop(struct probe_set *set);
void probe_set_free(struct probe_set *set);

/* The binaries that were planned up to the check, as an array that lasts until the first tick: for suggestions. */
ARRAY(struct binary *const) probe_set_first_binaries(const struct probe_set *set);
