/*
 * Where to put probes in order to see a function begin and end, without touching its return address. A probe inside an
 * instruction would kill the process, so an address is given out only if the whole function around it reads as code,
 * and every jump in it lands on the start of an instruction.
 */
#pragma once

#include "base/array.h"
#include "binary/binary.h"

/* The most places at which one function may end. */
#define FUNCTION_EXIT_LIMIT 256

/* The code of one native binary, which must outlive it. */
struct code_reader;

/* `functions` is an array of all its symbols, for the code that has no unwind data. */
struct code_reader *code_reader_create(const struct binary *binary, ARRAY(const struct function_symbol) functions);
void code_reader_free(struct code_reader *reader);
DEFINE_CLEANUP(struct code_reader *, code_reader_free)

bool code_reader_in_same_function(const struct code_reader *reader, uint64_t address, uint64_t other_address);

/* What must still be as the caller left it, where the probe is. The return address always is. */
enum entry_need {
	NEEDS_ARGUMENTS = 1 << 0,
	NEEDS_FIRST_ARGUMENT = 1 << 1,
	NEEDS_STACK_POINTER = 1 << 2,
	/* A Go function starts over when it has grown its stack, so the probe must come after the check for that. */
	NEEDS_GROWN_STACK = 1 << 3,
};

struct function_entry {
	/* The cheapest to probe of the instructions that every call runs first. */
	uint64_t address;
	/* How far the stack pointer has moved down by then. */
	uint32_t stack_bytes;
};

/* `needs` is of enum entry_need. The messages here and below say "it" for the function. */
struct error *find_function_entry(struct code_reader *reader, uint64_t function, unsigned needs,
                                  struct function_entry *entry);

/* All are arrays. */
struct function_exits {
	/* Its return instructions, and those of the functions in this file that it jumps to. */
	ARRAY(uint64_t) returns;
	/* The jumps that leave the file, or go through a pointer, with the stack as it was at the entry. */
	ARRAY(uint64_t) departures;
	/* Where its direct jumps lead, in its own code and in other functions', and where its direct calls do. */
	ARRAY(uint64_t) jump_targets;
	ARRAY(uint64_t) callees;
};

struct error *find_function_exits(struct code_reader *reader, uint64_t function, struct function_exits *exits);
void function_exits_deinit(struct function_exits *exits);

#define AUTO_EXITS __attribute__((cleanup(function_exits_deinit)))

/* The addresses that the file's direct calls of a function return to, where they can be probed. An array. */
ARRAY(uint64_t) find_return_sites(struct code_reader *reader, uint64_t function);
