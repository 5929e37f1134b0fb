/* What the kernel's uprobes make of one instruction, and how it can leave a function. */
#pragma once

#include "base/array.h"
#include "unwind/instruction.h"

enum probe_cost {
	/* The kernel emulates the instruction: a hit is one trap. */
	PROBE_EMULATED,
	/* It single-steps a copy, which in a virtual machine can cost twenty times as much. */
	PROBE_STEPPED,
	/* It refuses the instruction, or some of its versions run it wrongly. */
	PROBE_NEVER,
};

enum departure {
	DEPARTURE_NONE,
	DEPARTURE_RETURN,
	/* Through a register or memory: a switch, or a tail call. */
	DEPARTURE_INDIRECT_JUMP,
	/* Known to be a switch. */
	DEPARTURE_TABLE_JUMP,
	DEPARTURE_TRAP,
};

struct probe_instruction {
	/* Its size is 0 if the bytes are no instruction. */
	struct instruction decoded;
	enum probe_cost cost;
	enum departure departure;
	/* Known to leave the first three integer arguments, and the return address, as they are. */
	bool keeps_arguments;
	/* The same, for the first alone. */
	bool keeps_first_argument;
	bool adds_registers;
	/* Of a direct call, from the start of the instruction; or 0. */
	int64_t callee_distance_bytes;
	/* Of an indirect jump through a table at a fixed address; or 0. */
	uint64_t table_address;
};

/* `previous` is an array of the instructions that lead up to it. */
struct probe_instruction probe_instruction_decode(struct code code, ARRAY(const struct probe_instruction) previous);

/* Whether the bytes could be a direct call with that distance. They need not begin an instruction. */
bool code_may_call(struct code code, int64_t distance_bytes);
