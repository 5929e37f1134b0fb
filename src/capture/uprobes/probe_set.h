/*
 * Keeps one event source's uprobes attached in the target processes as they load files, fork and end. The event source
 * says which instructions of each file to probe (probe_plan.h). The probe set finds the files, attaches the probes, and
 * tells the user what it could not cover. Use it from one thread at a time.
 */
#pragma once

#include "base/array.h"
#include "capture/uprobes/probe_plan.h"
#include "capture/uprobes/probe_targets.h"

struct collector;
struct file_mapping;
struct probe_set;
struct sink;

/* Call it before the programs are loaded: it marks those of `programs` that the kernel can use for loading. */
struct probe_set *probe_set_create(struct sink *sink, struct collector *collector, struct probe_targets targets,
                                   struct uprobe_programs programs, struct probe_planner planner);

/* An event source calls each of the following from its callback of the same name in struct source_type. */

/* `launched_pid` is the child that will run the launched command, or 0. */
void probe_set_attach(struct probe_set *set, uint32_t launched_pid);
void probe_set_file_mapped(struct probe_set *set, const struct file_mapping *mapped);
/* Plans the files that the targets are expected to load, and attaches the first probes. Returns the first failure. */
struct error *probe_set_check(struct probe_set *set);
void probe_set_tick(struct probe_set *set);
void probe_set_process_gone(struct probe_set *set, uint32_t pid);
void probe_set_stop(struct probe_set *set);
/* Removes every probe, and waits until the kernel is done. */
void probe_set_free(struct probe_set *set);

/*
 * Every binary that was planned up to the end of probe_set_check(), so that an error can suggest the names in them. The
 * array belongs to the set, and lasts until the first tick.
 */
ARRAY(struct binary *const) probe_set_first_binaries(const struct probe_set *set);
