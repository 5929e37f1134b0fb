#include "unwind/go.h"

static bool is_runtime_function(const struct go_frame *frame, const char *name)
{
	static const char package[] = "runtime.";
	return !strncmp(frame->name, package, strlen(package)) && !strcmp(frame->name + strlen(package), name);
}

/*
 * Whether the stack ends at this function. mcall (the scheduler) and morestack (stack growth) start afresh on the
 * system stack, and never return to their callers. Go also marks its signal trampolines as top frames, but the unwinder
 * can continue through the signal frame above them.
 */
static bool is_root(const struct go_frame *frame)
{
	if (frame->flags & GO_FLAG_TOP_FRAME)
		return !is_runtime_function(frame, "sigtramp") && !is_runtime_function(frame, "cgoSigtramp");
	return is_runtime_function(frame, "goexit") || is_runtime_function(frame, "mcall") ||
	       is_runtime_function(frame, "morestack") || is_runtime_function(frame, "gogo") ||
	       !strcmp(frame->name, "gogo");
}

static uint8_t flags_of(const struct go_frame *frame)
{
	if (is_runtime_function(frame, "systemstack") || is_runtime_function(frame, "asmcgocall"))
		return RULE_ON_SUSPENDED_STACK;
	/* Go's signal handler fakes a call to these functions from the interrupted instruction. */
	if (is_runtime_function(frame, "asyncPreempt") || is_runtime_function(frame, "sigpanic") ||
	    is_runtime_function(frame, "sigpanic0"))
		return RULE_INTERRUPTED_CALLER;
	/*
	 * When C has called back into Go, a fake return address in this function marks where the goroutine switched to
	 * the system stack.
	 */
	return is_runtime_function(frame, "systemstack_switch") ? RULE_TRAMPOLINE : 0;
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
	if (is_runtime_function(&frame, "nanotime1") || is_runtime_function(&frame, "walltime") ||
	    !strcmp(frame.name, "time.now")) {
		/*
		 * These functions switch to the system stack to call the vDSO, so only the frame pointer finds their
		 * frame.
		 */
		*rule = (struct rule){ .kind = RULE_FRAME_POINTER };
		if (frame.sp_delta)
			return true;
	}

	*rule = (struct rule){ .kind = RULE_OFFSETS,
		               .flags = flags_of(&frame),
		               .cfa_register = REGISTER_SP,
		               .cfa_offset = frame.sp_delta + CALL_PUSHES_BYTES };
	/*
	 * The saved frame pointer lies one word below the return address. On x86-64 the two are at the top of the
	 * frame. On arm64 the return address is the frame's lowest word, so the saved frame pointer lies just outside
	 * it.
	 */
	int64_t return_offset = HAS_LINK_REGISTER ? -frame.sp_delta : -CALL_PUSHES_BYTES;
	if (frame.sp_delta)
		rule_add_saved(rule, REGISTER_FP, return_offset - WORD_BYTES);
	if (return_offset && !rule_add_saved(rule, REGISTER_RETURN, return_offset))
		*rule = (struct rule){ .kind = RULE_FRAME_POINTER };
	return true;
}
