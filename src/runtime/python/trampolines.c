#include "runtime/python/trampolines.h"

#define TRAMPOLINE_LIMIT_BYTES 32

/* Every form of trampoline has a frame of two words. The upper one is the return address. */
#define FRAME_BYTES 16

enum frame_state {
	NOT_A_TRAMPOLINE,
	/* The frame has not been set up yet, or has been taken down. */
	WITHOUT_FRAME,
	WITH_FRAME,
	/* The lower word is the caller's frame pointer. */
	WITH_FRAME_RECORD,
};

struct known_instruction {
	uint64_t key;
	enum frame_state value;
};

struct trampoline_form {
	const char *bytes;
	uint8_t size_bytes;
	/* The offsets of the first instruction that has the frame, and of the first that no longer has it. */
	uint8_t frame_start;
	uint8_t frame_end;
	enum frame_state state;
};

/* Builds with control-flow protection add a landing pad, and on arm64 sign the return address. */
static const struct trampoline_form forms[] = {
#ifdef __x86_64__
	/* sub $8,%rsp; call *%rcx; add $8,%rsp; ret */
	{ "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", 11, 4, 10, WITH_FRAME },
	{ "\xf3\x0f\x1e\xfa\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", 15, 8, 14, WITH_FRAME },
	/* push %rbp; mov %rsp,%rbp; call *%rcx; pop %rbp; ret */
	{ "\x55\x48\x89\xe5\xff\xd1\x5d\xc3", 8, 1, 7, WITH_FRAME_RECORD },
	{ "\xf3\x0f\x1e\xfa\x55\x48\x89\xe5\xff\xd1\x5d\xc3", 12, 5, 11, WITH_FRAME_RECORD },
#else
	/* stp x29,x30,[sp,-16]!; mov x29,sp; blr x3; ldp x29,x30,[sp],16; ret */
	{ "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x60\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6", 20, 4, 16,
	  WITH_FRAME_RECORD },
	{ "\x3f\x23\x03\xd5\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x60\x00\x3f\xd6\xfd\x7b\xc1\xa8\xbf\x23\x03\xd5\xc0\x03\x5f"
	  "\xd6",
	  28, 8, 20, WITH_FRAME_RECORD },
#endif
};

/* `code` is a copy of some code, and the instruction is at the offset `at` in it. */
static enum frame_state match_forms(const uint8_t *code, size_t size_bytes, size_t at)
{
	for (const struct trampoline_form *form = forms; form < forms + COUNT_OF(forms); form++)
		for (size_t offset = 0; offset < form->size_bytes && offset <= at; offset++)
			if (at - offset + form->size_bytes <= size_bytes &&
			    memcmp(code + at - offset, form->bytes, form->size_bytes) == 0)
				return offset >= form->frame_start && offset < form->frame_end ? form->state
				                                                               : WITHOUT_FRAME;
	return NOT_A_TRAMPOLINE;
}

static enum frame_state find_state(struct trampolines *trampolines, struct runtime_host *host,
                                   const struct runtime_step *step)
{
	const struct known_instruction *known = map_find(trampolines->by_address, step->pc);
	if (known)
		return known->value;
	uint8_t code[2 * TRAMPOLINE_LIMIT_BYTES];
	uint64_t before_bytes = MIN(step->pc - step->region->start, TRAMPOLINE_LIMIT_BYTES);
	uint64_t size_bytes = before_bytes + MIN(step->region->end - step->pc, TRAMPOLINE_LIMIT_BYTES);
	if (!runtime_read(host, step->pc - before_bytes, code, size_bytes))
		return NOT_A_TRAMPOLINE;
	enum frame_state state = match_forms(code, size_bytes, before_bytes);
	map_put(trampolines->by_address, step->pc, state);
	return state;
}

static bool step_to_caller(struct runtime_step *step, enum frame_state state)
{
	struct registers *registers = &step->registers;
	uint64_t sp = registers->values[REGISTER_SP], fp;
	uint64_t caller_sp = sp + (state == WITHOUT_FRAME ? CALL_PUSHES_BYTES : FRAME_BYTES);
	if (!(caller_sp == sp ? register_read(registers, REGISTER_RETURN, &step->caller_pc)
	                      : stack_read(step->memory, caller_sp - WORD_BYTES, &step->caller_pc)))
		return false;
	step->caller_pc = strip_signature(step->caller_pc);
	if (state == WITH_FRAME_RECORD) {
		if (!stack_read(step->memory, sp, &fp))
			return false;
		register_write(registers, REGISTER_FP, fp);
	}
	register_write(registers, REGISTER_SP, caller_sp);
	registers->known &= CALLEE_SAVED_REGISTERS | REGISTER_BIT(REGISTER_SP);
	return true;
}

enum step_outcome trampolines_step(struct trampolines *trampolines, struct runtime_host *host,
                                   struct runtime_step *step)
{
	if (!step->region || step->region->table)
		return STEP_DECLINED;
	enum frame_state state = find_state(trampolines, host, step);
	if (state == NOT_A_TRAMPOLINE)
		return STEP_DECLINED;
	step->note = NOTE_TRAMPOLINE;
	/* A snapshot of only frame records does not tell the stack pointer, so the unwinder follows those. */
	if (step->memory->snapshot->has_only_frame_records)
		return STEP_DECLINED;
	return step_to_caller(step, state) ? STEP_TAKEN : STEP_FAILED;
}

size_t trampolines_memory_bytes(const struct trampolines *trampolines)
{
	/* The index takes about as much as the entries. */
	return 2 * arrcap(trampolines->by_address) * sizeof(struct known_instruction);
}

void trampolines_deinit(struct trampolines *trampolines)
{
	map_free(trampolines->by_address);
}
