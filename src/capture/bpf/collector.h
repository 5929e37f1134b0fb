/* The BPF object in the kernel: which of its programs are loaded, what they are attached to, and who is a target. */
#pragma once

#include "base/array.h"
#include "bpf/records.h"
#include "bpf/sampler.h"
#include "bpf/snapshot_format.h"
#include "capture/bpf/refusal.h"
#include "capture/options.h"

/* After the types that it uses. */
#include <collector.skel.h>

struct collector;

struct error *collector_create(const struct capture_options *options, struct collector **out);
void collector_free(struct collector *collector);

/*
 * Its programs, maps and variables. A program is declared with SEC("?..."), and is loaded only if a source calls
 * bpf_program__set_autoload(). A large map is declared with one entry, and sized by the source that needs it.
 */
struct collector_bpf *collector_skeleton(const struct collector *collector);

/* Before loading: whether the kernel has a tracepoint, such as "sched_exit_tp". */
bool collector_has_tracepoint(struct collector *collector, const char *name);

struct error *collector_load(struct collector *collector);

/* If loading has failed because the kernel will not have the programs: why. Otherwise the cause is REFUSAL_NONE. */
struct bpf_refusal collector_refusal(const struct collector *collector);

/* Runs a loaded raw_tp program once on this thread. Returns its 32-bit result, or -1 with errno set. */
int64_t collector_run(const struct bpf_program *program, uint64_t argument);

/* Attaches a program to what its section names, until collector_detach(). */
struct error *collector_attach(struct collector *collector, const struct bpf_program *program);

/* The same for a kernel function, or the copy of it that the compiler made ("NAME.isra.0"). */
struct error *collector_attach_kprobe(struct collector *collector, const struct bpf_program *program,
                                      const char *function);

/*
 * For `doctor`: attaches each loaded program that takes a single uprobe to code that never runs, in a process that was
 * forked from ours.
 */
struct error *collector_try_uprobes(struct collector *collector, uint32_t pid);

/* Keeps any other link until then. */
void collector_hold(struct collector *collector, struct bpf_link *link);

void collector_detach(struct collector *collector);

/* Destroys an array of links side by side, since each can take a tenth of a second, and frees it. */
void links_destroy(ARRAY(struct bpf_link *) links);

struct error *collector_add_target(struct collector *collector, uint32_t pid, enum target_state state);
bool collector_has_target(struct collector *collector, uint32_t pid);
void collector_remove_target(struct collector *collector, uint32_t pid);

/* 0 ends it. */
void collector_set_start(struct collector *collector, uint64_t start_ns);

/* How many the programs have lost since the last call. */
uint64_t collector_take_losses(struct collector *collector, enum loss_kind kind, enum loss_cause cause);
