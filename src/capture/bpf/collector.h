/*
 * The collector is spperf's one BPF object, which holds the programs and maps of every event source. This module opens
 * and loads it, holds the links that attach its programs, and keeps the kernel's list of target processes.
 */
#pragma once

#include "base/array.h"
#include "bpf/python_records.h"
#include "bpf/records.h"
#include "bpf/request_records.h"
#include "bpf/sampler.h"
#include "bpf/snapshot_format.h"
#include "capture/bpf/refusal.h"
#include "capture/options.h"

/* The generated skeleton comes last, since it uses types from the headers above. */
#include <collector.skel.h>

struct collector;

/* Opens the BPF object. Nothing reaches the kernel until collector_load(). */
struct error *collector_create(const struct capture_options *options, struct collector **out);
/* Detaches and unloads the programs. Accepts NULL. */
void collector_free(struct collector *collector);

/*
 * The libbpf skeleton, with the programs, maps and global variables. A program is declared with SEC("?..."), so it is
 * loaded only if an event source calls bpf_program__set_autoload() for it. A large map is declared with one entry, and
 * the event source that needs it sets its real size before loading.
 */
struct collector_bpf *collector_skeleton(const struct collector *collector);

/* Whether the kernel has a tracepoint, such as "sched_exit_tp". Call it before collector_load(). */
bool collector_has_tracepoint(struct collector *collector, const char *name);

/* The same for a function. */
bool collector_has_function(struct collector *collector, const char *name);

/* Loads the chosen programs into the kernel. It also fails if the recorder runs in a time namespace. */
struct error *collector_load(struct collector *collector);

/* Why the kernel refused the programs, if that is how collector_load() failed. Otherwise the cause is REFUSAL_NONE. */
struct bpf_refusal collector_refusal(const struct collector *collector);

/* Runs a loaded raw_tp program once on this thread. Returns its 32-bit result, or -1 with errno set. */
int64_t collector_run(const struct bpf_program *program, uint64_t argument);

/* How often the kernel did not run a loaded program because that CPU was already inside it. */
uint64_t collector_skipped_runs(const struct bpf_program *program);

/* Attaches a program to the hook that its section names, until collector_detach(). */
struct error *collector_attach(struct collector *collector, const struct bpf_program *program);

/* Attaches a program to a kernel function, or to a copy that the compiler made of it, such as "NAME.isra.0". */
struct error *collector_attach_kprobe(struct collector *collector, const struct bpf_program *program,
                                      const char *function);

/*
 * Checks for `doctor` that uprobes work. It attaches each loaded uprobe program that uses perf events to a function of
 * the recorder that never runs. `pid` must be a child that the recorder has forked, and that has not called exec.
 */
struct error *collector_try_uprobes(struct collector *collector, uint32_t pid);

/* Takes over a link that the caller has made, and keeps it until collector_detach(). */
void collector_hold(struct collector *collector, struct bpf_link *link);

/* Removes all of the links that the collector holds, in parallel, since each can take a tenth of a second. */
void collector_detach(struct collector *collector);

/*
 * These three add, test and remove a pid in the BPF map `targets`, by which the programs recognize a target process.
 * The programs do not consult that map when a cgroup or the whole machine is recorded.
 */
struct error *collector_add_target(struct collector *collector, uint32_t pid, enum target_state state);
bool collector_has_target(struct collector *collector, uint32_t pid);
void collector_remove_target(struct collector *collector, uint32_t pid);

/* Tells the programs when the recording began, which makes them record. A time of 0 makes them stop. */
void collector_set_start(struct collector *collector, uint64_t start_ns);

/* How many events of this kind the programs have lost for this cause since the last call. */
uint64_t collector_take_losses(struct collector *collector, enum loss_kind kind, enum loss_cause cause);
