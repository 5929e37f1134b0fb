/* Picks the thread that kept another from a CPU, from that CPU's log of runs. */
#pragma once

#include "bpf/wait_records.h"

/*
 * Returns a run of the thread that had the CPU for longest while the record's thread was queued for it. Returns NULL if
 * the CPU ran no thread for most of that time, as when a hypervisor had taken it away.
 */
const struct cpu_run *wait_holder_find(const struct cpu_runs_record *record);
