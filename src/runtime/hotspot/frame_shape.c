#include "runtime/hotspot/frame_shape.h"

#include <string.h>

#if defined(__x86_64__)

#define MATCHES(at, text) (!memcmp(at, text, sizeof(text) - 1))

enum {
	PUSH_RBP = 0x55,
	POP_RBP = 0x5d,
	RET = 0xc3,
	LEAVE = 0xc9,
	CALL = 0xe8,
	JUMP = 0xe9
};

/* HotSpot's assembler and its C2 compiler encode `mov rbp, rsp` differently. */
static bool is_move_to_frame_pointer(const uint8_t *at)
{
	return MATCHES(at, "\x48\x8b\xec") || MATCHES(at, "\x48\x89\xe5");
}

static bool is_subtraction_from_sp(const uint8_t *at)
{
	return MATCHES(at, "\x48\x83\xec") || MATCHES(at, "\x48\x81\xec");
}

/* Whether the instruction that ends here is the `pop rbp` after `add rsp`, or the `leave` of a native wrapper. */
static bool ends_frame(const uint8_t *end)
{
	if (end[-1] == LEAVE)
		return MATCHES(end, "\x49\x81\x7f") || MATCHES(end, "\x49\x83\x7f");
	return end[-1] == POP_RBP && (MATCHES(end - 5, "\x48\x83\xc4") || MATCHES(end - 8, "\x48\x81\xc4"));
}

enum frame_shape compiled_frame_shape(const struct code_window *code)
{
	/* Between the end of the frame and the `ret` there is only a safepoint poll. */
	enum {
		POLL_LIMIT_BYTES = 16
	};
	const uint8_t *pc = code->bytes + CODE_BEFORE_BYTES;
	bool is_stack_probe = MATCHES(pc, "\x89\x84\x24") && pc[6] == 0xff;
	if (*pc == PUSH_RBP || *pc == RET || is_stack_probe)
		return SHAPE_NONE;
	if (*pc == POP_RBP || (pc[-1] == PUSH_RBP && (is_subtraction_from_sp(pc) || is_move_to_frame_pointer(pc))) ||
	    (pc[-4] == PUSH_RBP && is_move_to_frame_pointer(pc - 3)))
		return SHAPE_RECORD;
	if (MATCHES(pc - 7, "\x48\x81\xec") && (MATCHES(pc, "\x48\x89\x6c\x24") || MATCHES(pc, "\x48\x89\xac\x24")))
		return SHAPE_ALLOCATED;
	for (const uint8_t *end = pc; end > pc - POLL_LIMIT_BYTES; end--) {
		if (ends_frame(end))
			return SHAPE_NONE;
		if (end[-1] == RET || end[-1] == JUMP)
			break;
	}
	return SHAPE_COMPLETE;
}

/*
 * A method returns with `leave; pop r13; mov rsp, rbx`, and a native one with `leave; pop rdi; mov rsp, r11`. This
 * returns the `pop` if such a sequence begins here, and otherwise NULL.
 */
static const uint8_t *find_pop_after_leave(const uint8_t *at)
{
	/* Version 25 clears a byte of the thread in between. */
	const uint8_t *pop = at + (MATCHES(at + 1, "\x41\xc6\x87") ? 9 : 1);
	bool pops = MATCHES(pop, "\x41\x5d\x48\x8b\xe3") || MATCHES(pop, "\x5f\x49\x8b\xe3");
	return *at == LEAVE && pops ? pop : NULL;
}

enum frame_shape interpreted_frame_shape(const struct code_window *code)
{
	const uint8_t *pc = code->bytes + CODE_BEFORE_BYTES;
	for (size_t offset = CODE_BEFORE_BYTES; offset--;) {
		const uint8_t *at = code->bytes + offset, *pop = find_pop_after_leave(at);
		if (pop)
			return pc <= pop ? SHAPE_LEFT : SHAPE_RETURNING;
		/* It ends in `jmp r13`, `jmp rdi`, or `push r13; ret`. */
		if (MATCHES(at, "\xff\xe5") || MATCHES(at, "\xff\xe7") || MATCHES(at, "\x55\xc3"))
			if (at + 2 <= pc)
				break;
	}
	return SHAPE_COMPLETE;
}

bool window_follows_call(const struct code_window *code)
{
	const uint8_t *pc = code->bytes + CODE_BEFORE_BYTES;
	bool calls_register = pc[-2] == 0xff && (pc[-1] & 0xf8) == 0xd0;
	return pc[-5] == CALL || calls_register || MATCHES(pc - 6, "\xff\x15");
}

bool window_sets_frame_pointer(const struct code_window *code)
{
	const uint8_t *pc = code->bytes + CODE_BEFORE_BYTES;
	return *pc == PUSH_RBP && is_move_to_frame_pointer(pc + 1);
}

size_t find_interpreted_frame_start(const uint8_t *code, size_t size_bytes)
{
	/* push rax; push rbp; mov rbp, rsp */
	static const uint8_t SEQUENCE[] = { 0x50, 0x55, 0x48, 0x8b, 0xec };
	const uint8_t *found = memmem(code, size_bytes, SEQUENCE, sizeof(SEQUENCE));
	return found ? (size_t)(found - code) + sizeof(SEQUENCE) : 0;
}

#else

#define RET UINT32_C(0xd65f03c0)
#define NOP UINT32_C(0xd503201f)
/* stp x29, x30, [sp, #-16]! and ldp x29, x30, [sp], #16 */
#define PUSH_RECORD UINT32_C(0xa9bf7bfd)
#define POP_RECORD UINT32_C(0xa8c17bfd)
/* mov x29, sp */
#define SET_FRAME_POINTER UINT32_C(0x910003fd)

/* The instruction that lies `distance` instructions after the pc. */
static uint32_t instruction(const struct code_window *code, ptrdiff_t distance)
{
	uint32_t word;
	memcpy(&word, code->bytes + CODE_BEFORE_BYTES + distance * (ptrdiff_t)sizeof(word), sizeof(word));
	return word;
}

/* stp x29, x30, [sp, #offset] */
static bool stores_record(uint32_t word)
{
	return (word & 0xffc07fff) == 0xa9007bfd;
}

/* ldp x29, x30, [sp, #offset] */
static bool loads_record(uint32_t word)
{
	return (word & 0xffc07fff) == 0xa9407bfd;
}

/* ret, b or br */
static bool ends_path(uint32_t word)
{
	return word == RET || word >> 26 == 0x05 || (word & 0xfffffc1f) == 0xd61f0000;
}

/* Whether the path to the pc has removed the frame within the last few instructions. */
static bool has_removed_frame(const struct code_window *code)
{
	for (ptrdiff_t i = -1; i >= -8 && !ends_path(instruction(code, i)); i--)
		if (instruction(code, i) == POP_RECORD ||
		    (loads_record(instruction(code, i - 1)) && (instruction(code, i) & 0xff8003ff) == 0x910003ff))
			return true;
	return false;
}

enum frame_shape compiled_frame_shape(const struct code_window *code)
{
	uint32_t word = instruction(code, 0), next = instruction(code, 1);
	/* A stack probe is `sub x9, sp, #size; str xzr, [x9]`. */
	bool is_stack_probe = (word & 0xff8003ff) == 0xd10003e9 || word == 0xf900013f;
	bool starts_frame = word == PUSH_RECORD || ((word & 0xff8003ff) == 0xd10003ff && stores_record(next));
	if (word == RET || starts_frame || is_stack_probe || has_removed_frame(code))
		return SHAPE_NONE;
	if (stores_record(word))
		return SHAPE_ALLOCATED;
	bool has_pushed = instruction(code, -1) == PUSH_RECORD ||
	                  (instruction(code, -2) == PUSH_RECORD && instruction(code, -1) == SET_FRAME_POINTER);
	return word == POP_RECORD || has_pushed ? SHAPE_RECORD : SHAPE_COMPLETE;
}

/* `stp x29, x30, [sp, #offset]; add x29, sp, #offset` */
static bool links_interpreted_frame(uint32_t first, uint32_t second)
{
	return stores_record(first) && (second & 0xffc003ff) == SET_FRAME_POINTER;
}

/* `and sp, x20, #-16`, or `mov sp, x20` in a native method. Barriers pop frame records too, but do not do this. */
static bool returns_to_caller_sp(const struct code_window *code, ptrdiff_t distance)
{
	if (instruction(code, distance) != POP_RECORD)
		return false;
	/* In between, version 25 clears a byte of the thread, and moves x9 to x20. */
	distance += (instruction(code, distance + 1) & 0xffc003ff) == 0x3900039f;
	distance += instruction(code, distance + 1) == 0xaa0903f4;
	uint32_t word = instruction(code, distance + 1);
	return word == 0x927cee9f || word == 0x9100029f;
}

enum frame_shape interpreted_frame_shape(const struct code_window *code)
{
	/* The entry saves the caller's stack pointer with `stp xzr, xN, [sp, #offset]`. */
	for (ptrdiff_t i = -1; i >= -10 && (instruction(code, i) & 0xffc003ff) != 0xa90003ff; i--)
		if (links_interpreted_frame(instruction(code, i - 1), instruction(code, i)))
			return SHAPE_LINKED;
	if (returns_to_caller_sp(code, 0))
		return SHAPE_LEFT;
	for (ptrdiff_t i = -1; i >= -8 && !ends_path(instruction(code, i)); i--)
		if (returns_to_caller_sp(code, i))
			return SHAPE_RETURNING;
	return SHAPE_COMPLETE;
}

bool window_follows_call(const struct code_window *code)
{
	/* bl or blr */
	return instruction(code, -1) >> 26 == 0x25 || (instruction(code, -1) & 0xfffffc1f) == 0xd63f0000;
}

bool window_sets_frame_pointer(const struct code_window *code)
{
	/* With branch protection, an instruction that signs the return address comes first. */
	ptrdiff_t first = instruction(code, 0) != PUSH_RECORD;
	return instruction(code, first) == PUSH_RECORD && instruction(code, first + 1) == SET_FRAME_POINTER;
}

size_t find_interpreted_frame_start(const uint8_t *code, size_t size_bytes)
{
	uint32_t previous = NOP, word;
	for (size_t offset = 0; offset + sizeof(word) <= size_bytes; offset += sizeof(word), previous = word) {
		memcpy(&word, code + offset, sizeof(word));
		if (links_interpreted_frame(previous, word))
			return offset + sizeof(word);
	}
	return 0;
}

#endif
