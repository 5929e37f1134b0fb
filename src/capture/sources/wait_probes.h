/* Sets up the BPF programs of bpf/waits.bpf.c. Call the functions in the order in which they appear here. */
#pragma once

#include "binary/kallsyms.h"
#include "capture/bpf/collector.h"

/* Chooses the programs for this kernel, and sizes their maps. Call this before the collector is loaded. */
void wait_probes_choose(struct collector *collector);

/* Tells the programs where the kernel's code is that they must recognize. Returns false if the addresses are hidden. */
bool wait_probes_locate_code(struct collector *collector, struct kallsyms *kallsyms);

/* Attaches all programs but the task iterators. */
struct error *wait_probes_attach(struct collector *collector);
