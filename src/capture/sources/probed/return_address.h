/* Tells a BPF program where a function has saved its return address, at a probe in the middle of that function. */
#pragma once

#include "bpf/probe_records.h"
#include "unwind/table.h"

/*
 * Returns a memory operand for the probe at this ELF address. Its `size_bytes` is 0 if the return address is still in a
 * register there, or is not at a fixed offset from the stack pointer or the frame pointer.
 */
struct probe_operand locate_return_address(struct unwind_table *table, uint64_t address);
