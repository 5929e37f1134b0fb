/*
 * Disassembles the functions of one native binary, for the code that chooses where to put uprobes. A probe in the
 * middle of an instruction would kill the process. So a function is accepted only if all of it decodes, and every
 * direct jump within it lands on the start of an instruction. All addresses are ELF addresses. Not thread-safe.
 */
#pragma once

#include "base/array.h"
#include "binary/binary.h"
#include "binary/functions.h"
#include "binary/range_index.h"
#include "capture/uprobes/probe_instruction.h"

struct code_reader;

/*
 * `binary` must outlive the result. `functions` holds its function symbols, and may be empty. They give the bounds of
 * the functions that have no entry in .eh_frame.
 */
struct code_reader *code_reader_create(const struct binary *binary, ARRAY(const struct function_symbol) functions);
void code_reader_free(struct code_reader *reader);
DEFINE_CLEANUP(struct code_reader *, code_reader_free)

/*
 * From now on, code that has neither a symbol nor unwind data is read too, from the address in question up to the first
 * return or jump that no branch before it passes. That is safe only in a compiler's code, which has no data in it.
 */
void code_reader_infer_bounds(struct code_reader *reader);

/*
 * Limits the amount of code that is disassembled from now on. Once the limit is reached, every disassembly fails. Use
 * it if the file, and not the user, decides how many functions are read.
 */
void code_reader_limit_work(struct code_reader *reader);

/* The bounds of the function that holds the address, by .eh_frame or else by its symbol. Zeros if neither has them. */
struct range code_reader_function_range(const struct code_reader *reader, uint64_t address);

/* Whether `other_address` lies within code_reader_function_range() of `address`. */
bool code_reader_in_same_function(const struct code_reader *reader, uint64_t address, uint64_t other_address);

/* Whether both addresses lie within one function symbol, which may span several entries of .eh_frame. */
bool code_reader_in_same_symbol(const struct code_reader *reader, uint64_t address, uint64_t other_address);

/* The executable segments. They live as long as the reader. */
ARRAY(const struct range) code_reader_segments(const struct code_reader *reader);

/* The PLT section that holds the address, or NULL. */
const struct range *code_reader_find_plt(const struct code_reader *reader, uint64_t address);

/* Whether a USDT probe lies at the address. */
bool code_reader_is_usdt_site(const struct code_reader *reader, uint64_t address);

/* Whether .eh_frame says that the function has a stack frame at the address. */
bool code_reader_has_frame(const struct code_reader *reader, uint64_t address);

/* The bytes of a range, positioned at its start. `at` is NULL unless the whole range lies in an executable segment. */
struct code code_reader_bytes(const struct code_reader *reader, const struct range *range);

/* The first 8 bytes at an address of any segment, or 0 if the file does not have them. */
uint64_t code_reader_word_at(const struct code_reader *reader, uint64_t address);

/* The instructions of one contiguous function, or of a part that the compiler has split off, such as `f.cold`. */
struct disassembly {
	uint64_t start;
	uint64_t end;
	/* Positioned at `start`. */
	struct code code;
	/* These three have one element for each instruction. */
	ARRAY(struct probe_instruction) instructions;
	ARRAY(uint64_t) addresses;
	/* Whether execution is known to arrive at the instruction by a jump or a call. */
	bool *is_jump_target;
};

/*
 * Disassembles the whole function that holds `address`, which must be the start of an instruction. `disassembly` must
 * start as zeros, and needs disassembly_deinit() even after a failure. An error's message calls the function "it".
 */
struct error *code_reader_disassemble(const struct code_reader *reader, uint64_t address,
                                      struct disassembly *disassembly);
void disassembly_deinit(struct disassembly *disassembly);

#define AUTO_DISASSEMBLY __attribute__((cleanup(disassembly_deinit)))

bool disassembly_contains(const struct disassembly *disassembly, uint64_t address);

/* The index of the instruction that starts at the address, or -1. */
ptrdiff_t disassembly_index_of(const struct disassembly *disassembly, uint64_t address);

/* The function's bytes, positioned at the instruction with that index. */
struct code disassembly_code_at(const struct disassembly *disassembly, ptrdiff_t index);

/* Where the instruction with that index jumps to, or 0 unless it is a direct jump or branch. */
uint64_t disassembly_jump_target(const struct disassembly *disassembly, ptrdiff_t index);

/*
 * Where the call, jump or branch with that index leads. For one that goes through a slot of the GOT, this is the
 * address of the slot. It is 0 for other indirect ones, and for all other instructions.
 */
uint64_t disassembly_destination(const struct disassembly *disassembly, ptrdiff_t index);

/* Marks the instructions of `to` that `from` jumps to. Fails if a jump lands in the middle of an instruction. */
struct error *disassembly_mark_jumps(const struct disassembly *from, struct disassembly *to);

/* Fails if bytes that were decoded as a return, a jump or a call may really be data among the instructions. */
struct error *disassembly_check_for_data(const struct disassembly *disassembly);
