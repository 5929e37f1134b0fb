#include "runtime/hotspot/sites.h"

#include "base/memory.h"
#include "runtime/hotspot/streams.h"

enum {
	INLINING_LIMIT = 256
};

#define FRAME_FROZEN_CALLERS "[frames of a virtual thread in the heap]"

static bool read_code(struct vm *vm, uint64_t pc, struct code_window *window)
{
	return runtime_read(vm->host, pc - CODE_BEFORE_BYTES, window->bytes, sizeof(window->bytes));
}

static bool holds_routines(const struct blob *blob)
{
	return strstr(blob->name, "StubRoutines");
}

/* Versions 19 and 20 keep the stubs of continuations in their third blob. */
static bool holds_continuation_stubs(const struct blob *blob)
{
	return strstr(blob->name, "ontinuation") || !strcmp(blob->name, "StubRoutines (3)");
}

bool is_return_barrier(const struct located_pc *located)
{
	return located->blob && located->is_return_address && !located->site.can_be_returned_to &&
	       holds_continuation_stubs(located->blob);
}

static void examine_interpreter(struct vm_code *code, uint64_t pc, const struct code_window *window,
                                struct code_site *site)
{
	const struct routine *codelet = routines_find_codelet(&code->routines, &code->vm, pc);
	/* The interpreter pushes the return addresses for Java methods itself, so they follow no call. */
	site->can_be_returned_to |= !codelet || !codelet->is_method_entry;
	site->activity = codelet ? routine_activity(codelet->name) : ACTIVITY_OTHER;
	site->shape = interpreted_frame_shape(window);
	site->has_frame_pointer =
		!codelet || !codelet->is_method_entry || (codelet->frame_start && pc >= codelet->frame_start);
	site->builds_frame = codelet && codelet->frame_start;
	if (!site->has_frame_pointer)
		site->shape = SHAPE_NONE;
}

static void examine_method(const struct blob *blob, uint64_t pc, struct code_site *site)
{
	const struct described_pc *described = blob_find_described_pc(blob, pc);
	bool is_return_address = site->key & 1;
	site->is_described =
		is_return_address && ((described && described->pc == pc) || is_deoptimization_handler(blob, pc));
	site->can_be_returned_to |= site->is_described;
	/* The code before the entry checks the receiver's class, and the stubs after the body lead to callees. */
	if (pc <= blob->entry || pc >= blob->stubs || !blob->frame_bytes)
		site->shape = SHAPE_NONE;
}

static void examine_stub(struct vm_code *code, const struct blob *blob, uint64_t pc, struct code_site *site)
{
	site->activity = routine_activity(blob->name);
	site->has_frame_pointer = true;
	const struct routine *stub =
		holds_routines(blob) ? routines_find_stub(&code->routines, &code->vm, &code->blobs, pc) : NULL;
	struct code_window start;
	if (stub && !holds_continuation_stubs(blob) && read_code(&code->vm, stub->start, &start))
		site->has_frame_pointer = window_sets_frame_pointer(&start);
	if (pc == blob->code)
		site->shape = SHAPE_NONE;
}

static struct code_site examine(struct vm_code *code, struct blob *blob, uint64_t pc, uint64_t key)
{
	struct code_window window;
	bool has_code = read_code(&code->vm, pc, &window);
	struct code_site site = { .key = key,
		                  .shape = compiled_frame_shape(&window),
		                  .can_be_returned_to = window_follows_call(&window) };
	if (blob->kind == BLOB_INTERPRETER)
		examine_interpreter(code, pc, &window, &site);
	else if (blob_is_method(blob))
		examine_method(blob, pc, &site);
	else
		examine_stub(code, blob, pc, &site);
	if (has_code) {
		code->vm.cached_bytes += blob->sites ? 3 * sizeof(site) : SMALLEST_MAP_BYTES;
		map_put_entry(blob->sites, site);
	}
	return site;
}

/*
 * If code was freed between the sample and the first look at a compiled method, the method may have taken the place of
 * the one that ran. That is likely for a class that can be unloaded, whose successor often has the same shape. Any
 * other method would hardly have a call at the same address, but an interrupted frame has no such evidence.
 */
static bool may_have_replaced_sampled_code(struct vm_code *code, const struct blob *blob, bool is_return_address)
{
	if (!blob_is_method(blob) || code->vm.sample_ns >= blob->nothing_freed_since_ns)
		return false;
	/* Compile ids are given out in order, so a method with a low one is older than the sample. */
	if (blob->identity.compile_id <= code->blobs.settled_id)
		return false;
	if (!is_return_address)
		return true;
	const struct method *method = methods_find(&code->methods, &code->vm, blob->method);
	return !method || !method->is_permanent;
}

struct located_pc locate_pc(struct vm_code *code, uint64_t pc, bool is_return_address)
{
	struct located_pc located = { .pc = pc, .is_return_address = is_return_address };
	struct blob *blob = blobs_find(&code->blobs, &code->vm, pc);
	if (!blob || pc < blob->code || may_have_replaced_sampled_code(code, blob, is_return_address))
		return located;
	uint64_t key = pc << 1 | is_return_address;
	const struct code_site *known = map_find(blob->sites, key);
	located.site = known ? *known : examine(code, blob, pc, key);
	if (!is_return_address || located.site.can_be_returned_to || !blob_is_method(blob))
		located.blob = blob;
	return located;
}

static named_frame name_scopes(struct vm_code *code, const struct blob *blob, uint32_t scope_offset)
{
	struct vm_scope chain[INLINING_LIMIT];
	struct vm_stream stream = vm_stream_over(blob->scopes, arrlenu(blob->scopes), code->vm.layout.version);
	named_frame frame = 0;
	for (size_t i = vm_stream_read_scopes(stream, scope_offset, chain, INLINING_LIMIT); i--;) {
		size_t position = (size_t)chain[i].method_index - 1;
		if (position >= arrlenu(blob->metadata))
			return 0;
		struct method *method = methods_find(&code->methods, &code->vm, blob->metadata[position]);
		if (!method || chain[i].bytecode_index > (int32_t)method->code_size)
			return 0;
		frame = method_name_frame(method, &code->vm, chain[i].bytecode_index, frame);
	}
	return frame;
}

static named_frame name_stub(struct vm *vm, const char *name)
{
	AUTO_FREE char *text = routine_frame_name(name);
	return runtime_name_state(vm->host, text);
}

static named_frame name_method(struct vm_code *code, struct located_pc *located)
{
	const struct blob *blob = located->blob;
	if (blob->kind == BLOB_COMPILED && !located->is_return_address && located->pc >= blob->stubs)
		return name_stub(&code->vm, "call or handler");
	/* A record describes the instructions that end at its pc. Nothing is inlined in a prologue or an epilogue. */
	const struct described_pc *described = blob_find_described_pc(blob, located->pc + !located->is_return_address);
	if (described && (located->is_return_address || located->site.shape == SHAPE_COMPLETE))
		return name_scopes(code, blob, described->scope_offset);
	struct method *method = methods_find(&code->methods, &code->vm, blob->method);
	if (!method)
		return 0;
	located->site.activity = blob->kind == BLOB_NATIVE_WRAPPER ? method->activity : ACTIVITY_OTHER;
	located->site.has_frame_pointer = !strcmp(method->name, "jdk.internal.vm.Continuation.enterSpecial");
	return method_name_frame(method, &code->vm, -1, 0);
}

named_frame name_located_pc(struct vm_code *code, struct located_pc *located)
{
	struct blob *blob = located->blob;
	if (!blob || located->site.frame)
		return located->site.frame;
	if (blob_is_method(blob)) {
		located->site.frame = name_method(code, located);
	} else if (is_return_barrier(located)) {
		located->site.frame = runtime_name_state(code->vm.host, FRAME_FROZEN_CALLERS);
	} else {
		uint64_t inside = located->pc - located->is_return_address;
		const struct routine *stub =
			holds_routines(blob) ? routines_find_stub(&code->routines, &code->vm, &code->blobs, inside)
					     : NULL;
		located->site.frame = name_stub(&code->vm, stub ? stub->name : blob->name);
	}
	struct code_site *cached = map_find(blob->sites, located->site.key);
	if (cached)
		*cached = located->site;
	return located->site.frame;
}
