/* The functions that this file names are in the Go runtime's asm_amd64.s, asm_arm64.s and sys_linux_*.s. */
#include "unwind/go.h"

#include "base/memory.h"

/* The values of a rule's RULE_GO_ROLE bits. */
enum go_role {
	/* Calls a Go function on the system stack. */
	ROLE_SYSTEMSTACK = 1 << 5,
	/* Calls a C function on the system stack. */
	ROLE_ASMCGOCALL = 2 << 5,
	/* Is called by C code, and calls a Go function on the goroutine's stack. It has a frame on each stack. */
	ROLE_CGOCALLBACK = 3 << 5,
	/* Starts afresh on the system stack, to grow the goroutine's stack or to preempt the goroutine. */
	ROLE_MORESTACK = 4 << 5,
	/* Starts afresh on the system stack, to give up the goroutine. */
	ROLE_MCALL = 5 << 5,
	/* Chooses the next goroutine, and never returns. */
	ROLE_SCHEDULE = 6 << 5,
	/* Jumps from the system stack into a goroutine. */
	ROLE_GOGO = 7 << 5,
};

static const struct {
	const char *name;
	unsigned flags;
} RUNTIME_FUNCTIONS[] = {
	{ "runtime.systemstack", ROLE_SYSTEMSTACK },
	{ "runtime.asmcgocall", ROLE_ASMCGOCALL },
	{ "runtime.cgocallback", ROLE_CGOCALLBACK },
	/* On arm64 its caller has no frame, and keeps its return address in a register, like an interrupted function.
	 */
	{ "runtime.morestack", ROLE_MORESTACK | (HAS_LINK_REGISTER ? RULE_INTERRUPTED_CALLER : 0) },
	{ "runtime.mcall", ROLE_MCALL },
	{ "runtime.schedule", ROLE_SCHEDULE },
	{ "runtime.gogo", ROLE_GOGO },
	{ "gogo", ROLE_GOGO },
	/* Go's signal handler fakes a call to these functions from the interrupted instruction. */
	{ "runtime.asyncPreempt", RULE_INTERRUPTED_CALLER },
	{ "runtime.sigpanic", RULE_INTERRUPTED_CALLER },
	{ "runtime.sigpanic0", RULE_INTERRUPTED_CALLER },
	/* When C has called back into Go, the goroutine's stack has a fake return address in this function. */
	{ "runtime.systemstack_switch", RULE_TRAMPOLINE },
};

/*
 * Below the stack pointer, asmcgocall makes room for a `g` and the stack pointer to return to. These are the size of
 * that room, and the offsets of the two words in it. Go has changed them once on x86-64.
 */
static const struct {
	uint8_t size_bytes, g_offset, sp_offset;
} C_CALL_FRAMES[] = {
#if defined(__x86_64__)
	{ 16, 8, 0 },
	{ 64, 48, 40 },
#else
	{ 16, 0, 8 },
#endif
};

/* The largest of those frames, with the padding that aligns it. */
#define C_CALL_FRAME_LIMIT_BYTES 80

/* The size of the instructions that build a small frame, and of the last instruction that releases it. */
#define PROLOGUE_BYTES 14
#define FRAME_RELEASE_BYTES 4

static bool is_named(const struct go_frame *frame, const char *name)
{
	return !strcmp(frame->name, name);
}

/* Go also marks its signal trampolines as top frames, but the unwinder can continue through the signal frame. */
static bool is_root(const struct go_frame *frame)
{
	if (frame->flags & GO_FLAG_TOP_FRAME)
		return !is_named(frame, "runtime.sigtramp") && !is_named(frame, "runtime.cgoSigtramp");
	/* Go 1.16 has no flags. */
	return is_named(frame, "runtime.goexit") || is_named(frame, "runtime.mstart");
}

/*
 * Whether the stack pointer may have left its place in the frame, so that only the frame pointer finds the frame. The
 * functions that call the vDSO move it to the system stack, and others align it for C code. In the prologue and in the
 * epilogue it is the other way round: the frame pointer is that of the caller.
 */
static bool needs_frame_pointer(const struct go_table *go, uint64_t address, const struct go_frame *frame)
{
	/* Go 1.16 has no flags. */
	bool writes_sp = frame->flags & GO_FLAG_WRITES_SP || is_named(frame, "runtime.nanotime1") ||
	                 is_named(frame, "runtime.walltime1");
	struct go_frame next;
	return writes_sp && frame->sp_delta && address - frame->entry > PROLOGUE_BYTES &&
	       !(go_table_frame(go, address + FRAME_RELEASE_BYTES, &next) && next.entry == frame->entry &&
	         !next.sp_delta);
}

static unsigned flags_of(const struct go_frame *frame)
{
	for (size_t i = 0; i < COUNT_OF(RUNTIME_FUNCTIONS); i++)
		if (is_named(frame, RUNTIME_FUNCTIONS[i].name))
			return RUNTIME_FUNCTIONS[i].flags;
	return 0;
}

/*
 * The offset from the CFA of the return address, or 0 if that is in the link register. On arm64 it is the frame's
 * lowest word, with two exceptions. crosscall2 has a frame like that of a C function. And the functions that call C's
 * mmap() or sigaction() lower the stack pointer further after their first instruction has built the frame.
 */
static int64_t return_offset_of(const struct go_table *go, const struct go_frame *frame)
{
	if (!HAS_LINK_REGISTER || (frame->sp_delta && is_named(frame, "crosscall2")))
		return -WORD_BYTES;
	struct go_frame built;
	if (frame->sp_delta && strstr(frame->name, "runtime.callCgo") && go_table_frame(go, frame->entry + 4, &built))
		return -built.sp_delta;
	return -frame->sp_delta;
}

bool go_find_rule(const struct go_table *go, uint64_t address, struct rule *rule)
{
	struct go_frame frame;
	if (!go || !go_table_frame(go, address, &frame) || frame.sp_delta < 0 || frame.sp_delta > INT32_MAX / 2)
		return false;
	if (is_root(&frame)) {
		*rule = (struct rule){ .kind = RULE_ROOT };
		return true;
	}

	*rule = (struct rule){ .kind = RULE_OFFSETS,
		               .flags = flags_of(&frame),
		               .cfa_register = REGISTER_SP,
		               .cfa_offset = frame.sp_delta + CALL_PUSHES_BYTES };
	/* The saved frame pointer lies one word below the return address, and the frame pointer points at it. */
	int64_t return_offset = return_offset_of(go, &frame);
	if (frame.sp_delta)
		rule_add_saved(rule, REGISTER_FP, return_offset - WORD_BYTES);
	if (!(rule->flags & RULE_GO_ROLE) && needs_frame_pointer(go, address, &frame)) {
		rule->cfa_register = REGISTER_FP;
		rule->cfa_offset = WORD_BYTES - return_offset;
	}
	if (return_offset && !rule_add_saved(rule, REGISTER_RETURN, return_offset))
		*rule = (struct rule){ .kind = RULE_FRAME_POINTER };
	return true;
}

bool go_enter_frame(struct go_walk *walk, const struct rule *rule, bool is_return_address,
                    const struct snapshot *snapshot)
{
	if (!walk->thread && (walk->thread = snapshot_find_section(snapshot, SECTION_GO_THREAD).bytes)) {
		walk->goroutine_sp = walk->thread->goroutine.saved_sp;
		walk->system_sp = walk->thread->system_sp;
	}
	walk->is_in_call = is_return_address;
	enum go_role role = rule->flags & RULE_GO_ROLE;
	walk->is_scheduling |= role == ROLE_SCHEDULE;
	/* The scheduler works for no goroutine, so its stack really starts with the function that entered it. */
	if (role == ROLE_MORESTACK)
		return is_return_address && (walk->is_scheduling || (walk->thread && !walk->thread->goroutine.m));
	return role == ROLE_MCALL &&
	       (is_return_address ||
	        (walk->thread && walk->system_sp - snapshot->registers[REGISTER_SP] <= 2 * WORD_BYTES));
}

static bool is_on_goroutine_stack(const struct go_walk *walk, uint64_t sp)
{
	const struct goroutine *goroutine = &walk->thread->goroutine;
	return sp >= goroutine->stack_start && sp < goroutine->stack_end;
}

/* If asmcgocall was already on the system stack or the signal stack, returns where its own frame is. Otherwise 0. */
static uint64_t find_unswitched_c_call(struct stack_memory *memory, uint64_t sp)
{
	for (size_t i = 0; i < COUNT_OF(C_CALL_FRAMES); i++) {
		uint64_t g, old_sp;
		if (stack_read(memory, sp + C_CALL_FRAMES[i].g_offset, &g) && !g &&
		    stack_read(memory, sp + C_CALL_FRAMES[i].sp_offset, &old_sp) &&
		    old_sp - C_CALL_FRAMES[i].size_bytes - sp < 16)
			return old_sp;
	}
	return 0;
}

/* Steps out of morestack into the function whose stack check called it, and which has not built its frame yet. */
static bool resume_goroutine(const struct go_walk *walk, struct registers *registers, uint64_t *caller_pc)
{
	const struct goroutine *goroutine = &walk->thread->goroutine;
	registers->known = 0;
	register_write(registers, REGISTER_SP, goroutine->saved_sp);
	if (HAS_LINK_REGISTER)
		register_write(registers, REGISTER_RETURN,
		               goroutine->other_saved[walk->thread->has_1_25_layout ? 2 : 3]);
	*caller_pc = goroutine->saved_pc;
	return is_on_goroutine_stack(walk, goroutine->saved_sp);
}

/*
 * Returns the stack pointer to which the rule applies, or 0 if the frame cannot be found. It differs from `sp` if the
 * function has switched stacks.
 */
static uint64_t find_frame(struct go_walk *walk, const struct rule *rule, struct stack_memory *memory, uint64_t sp)
{
	enum go_role role = rule->flags & RULE_GO_ROLE;
	uint64_t unswitched_sp = role == ROLE_ASMCGOCALL ? find_unswitched_c_call(memory, sp) : 0;
	if (unswitched_sp || role == ROLE_SCHEDULE)
		return unswitched_sp ?: sp;
	/* The runtime's structures were not found, as happens while it sets up a thread. */
	if (!walk->thread)
		return walk->is_in_call || role == ROLE_GOGO ? 0 : sp;

	if (is_on_goroutine_stack(walk, sp)) {
		if (role != ROLE_CGOCALLBACK)
			return role == ROLE_GOGO ? 0 : sp;
		walk->goroutine_sp = sp + rule->cfa_offset;
		sp = walk->system_sp;
	}
	switch (role) {
	case ROLE_CGOCALLBACK:
		if (sp == walk->system_sp && !stack_read(memory, sp + GO_PREVIOUS_SYSTEM_SP_OFFSET, &walk->system_sp))
			return 0;
		return sp;
	case ROLE_SYSTEMSTACK:
	case ROLE_ASMCGOCALL:
		/* systemstack makes a tail call if it need not switch, and asmcgocall was checked for that above. */
		if (!walk->is_in_call &&
		    walk->system_sp - sp > (role == ROLE_ASMCGOCALL ? C_CALL_FRAME_LIMIT_BYTES : 0))
			return sp;
		return is_on_goroutine_stack(walk, walk->goroutine_sp) ? walk->goroutine_sp : 0;
	case ROLE_GOGO:
		return sp;
	default:
		return 0;
	}
}

bool go_step(struct go_walk *walk, const struct rule *rule, struct stack_memory *memory, struct registers *registers,
             uint64_t *caller_pc)
{
	uint64_t sp = registers->values[REGISTER_SP];
	if ((rule->flags & RULE_GO_ROLE) == ROLE_MORESTACK && walk->thread && !is_on_goroutine_stack(walk, sp))
		return resume_goroutine(walk, registers, caller_pc);
	uint64_t frame_sp = find_frame(walk, rule, memory, sp);
	if (frame_sp != sp)
		register_write(registers, REGISTER_SP, frame_sp);
	return frame_sp && rule_apply(rule, 0, memory, registers, caller_pc);
}
